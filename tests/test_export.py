import gzip
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
from functools import partial

import pytest
import tally
import yaml
from conftest import VERBS, cli, invoke, write_cases, write_task
from needs import need

import fuzzgen
from fuzzgen.export.archives import read_folder, tar_gz
from fuzzgen.export.leaks import find_leaks
from fuzzgen.fuzzer.progress import Watcher
from fuzzgen.fuzzer.settings import Settings
from fuzzgen.fuzzer.workspace import open_workspace
from fuzzgen.harness import Entry
from fuzzgen.suite.folder import read_suite
from fuzzgen.task import load_task

pytestmark = pytest.mark.slow

NAMING = ("--repository", "Some-One/tally", "--commit", "0123abcdef")
INSTANCE = "some-one__tally.0123abc"


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    return tally.copy_frozen_task(tmp_path_factory.mktemp("export"))


def export(task, to, *flags, run=invoke):
    return run("export", task, "--out", task.with_name("out"), "--to", to, *flags)


@pytest.fixture(scope="module")
def exported(task):
    assert export(task, task.with_name("tasks"), *NAMING).returncode == 0
    return task.with_name("tasks") / INSTANCE


def test_the_task_is_described_and_the_cleanroom_holds_only_what_a_solver_needs(task, exported):
    suite = read_suite(task.with_name("out") / "tally/suite")
    facts = {"repository": "Some-One/tally", "commit": "0123abcdef", "language": "c"}
    facts["eval_clean_hashes"] = [suite.manifest["gold_sha256"]]
    assert yaml.safe_load((exported / "task.yaml").read_text()) == facts
    assert sorted(os.listdir(exported / "cleanroom/workspace")) == ["MANUAL.md", "executable"]


def test_exporting_twice_gives_the_same_bytes(task, exported, tmp_path):
    assert export(task, tmp_path, *NAMING, run=partial(cli, umask=0o077)).returncode == 0
    assert read_folder(tmp_path / INSTANCE) == read_folder(exported)


def test_the_test_archive_runs_wherever_it_is_unpacked(exported, tmp_path):
    ((branch, listing),) = json.loads((exported / "tests.json").read_text())["branches"].items()
    with tarfile.open(exported / f"tests/{branch}.tar.gz") as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)  # Python 3.11.2 has no filters
        archive.extractall(folder := tmp_path / "some where")
    shutil.copy(exported / "cleanroom/workspace/executable", folder)
    path = f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"
    subprocess.run([folder / "eval/run.sh"], cwd="/", env={"PATH": path}, check=True)
    assert (folder / "eval/results.xml").read_text().count("<testcase ") == len(listing["tests"]) == len(tally.CASES)


def test_the_test_archive_holds_no_line_that_a_test_expects(exported):
    (path,) = exported.glob("tests/*.tar.gz")
    unpacked = gzip.decompress(path.read_bytes())
    outcomes = [outcome for test in read_suite(exported / "suite").tests for outcome in test.expected]
    outputs = [data for outcome in outcomes for data in (outcome.stdout, outcome.stderr)]
    outputs += [entry.data for outcome in outcomes for entry in outcome.effects.values()]
    lines = {line for data in outputs for line in data.splitlines() if len(line) > 8}
    assert len(lines) > len(tally.CASES)
    assert [line for line in lines if line in unpacked] == []


def test_the_cleanroom_gets_the_packages_that_the_binary_links_and_the_build_uses(tmp_path):
    need(os.path.exists("/usr/include/yaml.h") and shutil.which("m4"), "libyaml-dev and m4")
    files = {"tool.c": f"#include <yaml.h>\n{VERBS}", "generate": "#!/usr/bin/m4\n"}
    command = "chmod +x generate; ./generate; cc -o tool tool.c -Wl,--no-as-needed -lyaml"
    task = write_task(tmp_path, files, command)
    fuzzgen.run(task, out=tmp_path / "out", corpus=[write_cases(tmp_path / "cases.jsonl", {"args": ["one"]})], time=0)
    assert export(task, tmp_path / "tasks", *NAMING).returncode == 0
    assert found_packages(tmp_path / "tasks" / INSTANCE) == {"RUN": "libyaml-0-2", "BUILD": "libyaml-dev m4"}


def test_a_build_that_needs_only_the_compiler_adds_no_package(exported):
    assert found_packages(exported) == {"RUN": "libc6", "BUILD": ""}


def found_packages(exported):
    return dict(re.findall(r'ARG (\w+)_PACKAGES="(.*)"', (exported / "cleanroom/Dockerfile").read_text()))


def test_tagged_tests_can_be_listed_as_ignored(task, tmp_path):
    done = export(task, tmp_path, *NAMING, "--without", "given", "--json")
    assert json.loads(done.stdout)["ignored"] == len(tally.CASES)


def test_a_source_with_no_repository_must_be_named(task, tmp_path):
    done = export(task, tmp_path)
    assert done.returncode == 2
    assert "--repository OWNER/NAME and --commit SHA" in done.stderr


def test_a_folder_that_fuzzgen_did_not_write_is_never_replaced(task, tmp_path):
    tally.write_submission(tmp_path / INSTANCE, {"notes.txt": "mine"})
    assert export(task, tmp_path, *NAMING).returncode == 2
    assert os.listdir(tmp_path / INSTANCE) == ["notes.txt"]


def test_a_leak_fails_the_export_by_name_and_nothing_is_written(task, tmp_path):
    leaky = task.with_name("leaky.toml")
    leaky.write_text(task.read_text().replace('["MANUAL.md"]', '["MANUAL.md", "tally.c"]'))
    done = export(leaky, tmp_path, *NAMING)
    assert done.returncode == 1
    assert "tally.c: source" in done.stderr
    assert os.listdir(tmp_path) == []


def test_each_kind_of_leak_is_found_whatever_the_file_is_called(task):
    suite, source = read_suite(task.with_name("out") / "tally/suite"), task.with_name("tally") / "tally.c"
    subprocess.run(["cc", "-g", "-o", task.with_name("unstripped"), source], check=True)
    (totals,) = (test.expected[0].stdout for test in suite.tests if test.case.name == "totals")
    with open_workspace(load_task(task), Settings(out=task.with_name("out")), Watcher(), exclusive=False) as workspace:
        target = workspace.target
        files = {
            "MANUAL.md": task.with_name("tally").joinpath("MANUAL.md").read_bytes(),
            "executable": target.build.gold.read_bytes(),
            "notes.txt": source.read_bytes(),
            "notes.gz": gzip.compress(source.read_bytes()),
            "samples": tar_gz({b".git/HEAD": Entry(data=b"ref: refs/heads/main\n")}),
            "helper": task.with_name("unstripped").read_bytes(),
            "other": target.build.instrumented.read_bytes(),
            "result": totals,
        }
        leaks = find_leaks({name.encode(): Entry(data=data) for name, data in files.items()}, target, suite)
    assert {name: leak.partition(",")[0] for name, leak in leaks.items()} == {
        "notes.txt": "source",
        "notes.gz": "source",
        "samples": "git history",
        "helper": "debug information",
        "other": "coverage instrumentation",
        "result": "expected outputs",
    }
