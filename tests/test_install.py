"""fuzzgen as a user installs it, away from the checkout and without the tools for developing it."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parent.parent
UV = [sys.executable, "-m", "uv", "--quiet"]


def call(*command, **options):
    return subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The package as it stands, whether or not it has been committed."""
    folder = tmp_path_factory.mktemp("repository")
    shutil.copytree(ROOT / "fuzzgen", folder / "fuzzgen")
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for action in (["init", "--quiet"], ["add", "."], ["commit", "--quiet", "--message", "all"]):
        call(*git, *action, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    """Shared, so that the dependencies are compiled to bytecode only once."""
    folder = tmp_path_factory.mktemp("install") / "env"
    call(*UV, "venv", "--python", sys.executable, folder)
    return folder


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_it_installs_and_runs_the_demo(way, repository, venv, tmp_path):
    package = f"fuzzgen @ git+{repository.as_uri()}"
    if way == "wheel":
        call(*UV, "build", "--wheel", "--python", sys.executable, "--out-dir", tmp_path, repository)
        (package,) = tmp_path.glob("*.whl")
    only_this = ("--exact", "--reinstall-package", "fuzzgen")  # removes whatever the package does not ask for
    call(*UV, "pip", "install", *only_this, "--python", venv, "--constraint", ROOT / "constraints.txt", package)
    result = json.loads(call(venv / "bin/fuzzgen", "demo", "--runs", 100, cwd=tmp_path))
    assert result["check"]["total"] == result["tests"] > 5
    assert Path(result["report"]).is_relative_to(tmp_path)
    assert "Lines over time" in Path(result["report"]).read_text()
