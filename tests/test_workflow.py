"""What the GitHub workflow must do, as nothing else runs it."""

import re
from pathlib import Path

import yaml

ROOT = Path(__file__).parent.parent
JOBS = yaml.safe_load((ROOT / ".github/workflows/ci.yml").read_text())["jobs"]


def test_it_installs_rusts_coverage_tools_before_the_tests():
    commands = [step.get("run") for step in JOBS["ci"]["steps"]]
    assert commands.index("rustup component add llvm-tools") < commands.index("bash .ci/run")


def test_it_tries_the_oldest_and_the_newest_versions():
    targets = re.findall(r"^([\w-]+):.*\n(?:\t.*\n)*?\t.*scripts/smoke-test", (ROOT / "Makefile").read_text(), re.M)
    assert JOBS["versions"]["strategy"]["matrix"]["target"] == targets == ["test-floors", "test-newest"]
