"""What a user made with an earlier release, and the scripts that they wrote around it, must go on working.

The release is installed from git history. What it accepts and prints is read from it, and is not listed here.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import stored, write_cases
from needs import need

import fuzzgen

pytestmark = pytest.mark.slow

RELEASE = "32fb3dc"
ROOT = Path(__file__).parent.parent
RUNS = 4
ADDED = {"name": "by month", "args": ["--group", "month"], "stdin": "2024-01-05 food 10.01\n"}
NO_JSON = {"", "mcp"}  # the program itself, and a server
# The keys of these objects are data, such as reasons for refusal, and not part of the interface.
MAPS = {"origins", "refusals", "findings", "operators", "uncounted", "lost_lines", "case"}


def command_lines(runs):
    """One for each command that prints JSON. They share one build, except that `init` has a program of one line."""
    return [
        f"run tally.toml --runs {runs} --jobs 1 --out out --json",
        "add tally.toml cases.jsonl --out out --json",
        "adopt tally.toml --command './tally --version' --out out --json",
        "freeze tally.toml --jobs 1 --out out --json",
        "gaps tally.toml --limit 1 --out out --json",
        "cases tally.toml --out out",
        "mutate tally.toml --mutants 1 --seed 1 --jobs 1 --out out --json",
        "report tally.toml --out out --json",
        "check out/tally/suite /bin/true --jobs 1 --json",
        "diff out/tally/previous-suite out/tally/suite --json",
        "leaderboard out submissions --json",
        "export tally.toml --to tasks --repository example/tally --commit 0123abc --out out --json",
        "init tiny -o tiny.toml --force --out other --json",
        "demo --runs 1 --jobs 1 --out out",
    ]


def call(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def probe(package_folder, folder, runs):
    env = {**os.environ, "PYTHONPATH": str(package_folder)}
    found = json.loads(call(sys.executable, ROOT / "tests/release_probe.py", *command_lines(runs), cwd=folder, env=env))
    assert Path(found["file"]).is_relative_to(package_folder)
    return found


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    found = subprocess.run(["git", "cat-file", "-e", f"{RELEASE}^{{commit}}"], cwd=ROOT, capture_output=True)
    need(found.returncode == 0, f"release {RELEASE} in git history (git fetch --unshallow)")
    folder = tmp_path_factory.mktemp("release")
    call("git", "archive", "--prefix=source/", "--output", folder / "source.tar", RELEASE, cwd=ROOT)
    call("tar", "-xf", "source.tar", cwd=folder)
    install = [sys.executable, "-m", "uv", "pip", "install", "--quiet", "--python", sys.executable, "--no-deps"]
    call(*install, "--target", folder / "packages", folder / "source")
    return folder / "packages"


@pytest.fixture(scope="module")
def folder(installed, tmp_path_factory):
    """Both releases work here in turn, on the old release's demo program."""
    folder = tmp_path_factory.mktemp("work")
    shutil.copytree(installed / "fuzzgen/demo/tally", folder / "tally")
    shutil.copy(installed / "fuzzgen/demo/tally.toml", folder)
    write_cases(folder / "cases.jsonl", ADDED)
    (folder / "submissions/solver").mkdir(parents=True)
    (folder / "tiny").mkdir()
    (folder / "tiny/tiny.c").write_text("int main(void) { return 0; }\n")
    (folder / "tiny/Makefile").write_text("tiny: tiny.c\n")
    return folder


@pytest.fixture(scope="module")
def old(installed, folder):
    """Leaves a copy of the old release's output in `old-out`."""
    found = probe(installed, folder, RUNS)
    shutil.copytree(folder / "out", folder / "old-out", symlinks=True)
    return found


@pytest.fixture(scope="module")
def new(old, folder):
    return probe(Path(fuzzgen.__file__).parent.parent, folder, 2 * RUNS)


def printed(release, command):
    return release["results"][command]["lines"][0]


def missing_keys(old, new, path):
    if isinstance(old, list) and isinstance(new, list):
        return missing_keys(old[0], new[0], f"{path}[]") if old and new else []
    if not isinstance(old, dict) or new is None:
        return []
    nested = (missing_keys(old[key], new[key], f"{path}.{key}") for key in old if key in new and key not in MAPS)
    return [f"{path}.{key}" for key in old if key not in new] + [key for keys in nested for key in keys]


def test_its_suite_passes_its_gold_binary_and_fails_a_dummy(old, folder):
    frozen = printed(old, "freeze")
    gold = folder / "old-out" / Path(frozen["gold"]).relative_to(folder / "out")
    grade = fuzzgen.check(folder / "old-out/tally/suite", gold)
    assert grade.passed == grade.total == frozen["tests"] > 3
    assert fuzzgen.check(folder / "old-out/tally/suite", "/bin/true").passed == 0


def test_its_corpus_resumes_with_every_case_and_what_was_spent(old, new, folder):
    assert printed(old, "add")["id"] in stored(folder / "old-out")
    assert stored(folder / "out") >= stored(folder / "old-out")
    assert printed(new, "add")["reason"] == "no-gain"
    assert [printed(release, "run")["executions"] for release in (old, new)] == [RUNS, 2 * RUNS]
    assert printed(new, "run")["lines"]["covered"] >= printed(old, "freeze")["lines"]["covered"]


def test_every_command_takes_its_flags_and_arguments(old, new):
    assert "--runs" in old["commands"]["run"]["flags"]
    for name, before in old["commands"].items():
        now = new["commands"][name]
        assert {flag: now["flags"].get(flag) for flag in before["flags"]} == before["flags"], name
        assert set(now["required_flags"]) <= set(before["required_flags"]), name
        count = len(before["arguments"])
        assert now["arguments"][:count] == before["arguments"], name
        assert not any(argument["required"] for argument in now["arguments"][count:]), name


def test_every_command_prints_its_json_keys_and_exits_with_its_status(old, new):
    assert old["results"].keys() == old["commands"].keys() - NO_JSON
    for name, before in old["results"].items():
        assert new["results"][name]["status"] == before["status"], name
        if name != "cases":  # each key of a case is optional
            assert missing_keys(printed(old, name), printed(new, name), name) == []


def test_its_public_names_keep_their_fields_and_arguments(old, new):
    assert "run" in old["names"]
    for name, before in old["names"].items():
        now = new["names"][name]
        assert set(now["attributes"]) >= set(before["attributes"]), name
        assert set(now["bases"]) >= set(before["bases"]), name
        for method, parameters in before["calls"].items():
            current = now["calls"][method]
            assert [each for each in current if each in parameters] == parameters, (name, method)
            assert not any(each["required"] for each in current if each not in parameters), (name, method)
            positional = [each for each in parameters if each["kind"].startswith("POSITIONAL")]
            assert current[: len(positional)] == positional, (name, method)
