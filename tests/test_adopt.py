import json

import pytest
import tally
from conftest import invoke

import fuzzgen
from fuzzgen.suite.folder import read_suite

pytestmark = pytest.mark.slow

RUN_SH = """#!/bin/bash
pip install --quiet pytest pytest-timeout
cd "$(dirname "$0")/.."
python3 -m pytest eval/tests --junitxml=eval/results.xml --timeout=30 -n 2
"""
TESTS = """
import os, subprocess
from pathlib import Path

BOOK = Path(__file__).parent.parent / "resources/book.ledger"

def tally(*args, **options):
    return subprocess.run(["/workspace/executable", *args], capture_output=True, text=True, **options)

def test_sums_stdin():
    assert "food" in tally(input="2024-01-05 food 3\\n").stdout

def test_reads_a_resource():
    assert "2024-02" in tally("--group", "month", str(BOOK)).stdout

def test_replaces_a_report(tmp_path):
    (tmp_path / "sums").write_text("old")
    tally("--csv", "-o", "sums", str(BOOK), cwd=tmp_path)
    assert "rent" in (tmp_path / "sums").read_text()

def test_currency():
    assert "$" in tally("--bars", str(BOOK), env={**os.environ, "TALLY_CURRENCY": "$"}).stdout

def test_writes_outside():
    assert tally("--average", "-o", "/nonexistent/sums", str(BOOK)).returncode == 4
"""
ARCHIVE = {"eval/run.sh": RUN_SH, "eval/tests/test_tally.py": TESTS, "eval/resources/book.ledger": tally.LEDGER}


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    return tally.copy_task(tmp_path_factory.mktemp("adopt"))


def adopt(task, *args):
    return invoke("adopt", task, *args, "--out", task.with_name("out"))


def test_a_programbench_archive_is_measured_and_its_invocations_become_tests(task, tmp_path):
    found = json.loads(
        adopt(task, tally.write_submission(tmp_path / "tests.tar.gz", ARCHIVE), "--all", "--json").stdout
    )
    assert (found["status"], found["invocations"], found["kept"]) == (0, 5, 4)
    assert [(each["name"], each["reason"]) for each in found["untaken"]] == [("writes outside", "escapes")]
    lost = found["original_lines"]["covered"] - found["adopted_lines"]["covered"]
    assert found["lost_lines"] == {"escapes": lost}

    suite = read_suite(fuzzgen.run(task, out=task.with_name("out"), time=0).suite)
    tests = {test.case.name: test for test in suite.tests}
    assert tests["sums stdin"].case.steps[0].stdin == b"2024-01-05 food 3\n"
    assert b"2024-02" in tests["reads a resource"].expected[0].stdout
    assert tests["replaces a report"].case.files[b"sums"].data == b"old"
    assert tests["currency"].case.steps[0].env == {b"TALLY_CURRENCY": b"$"}


def test_any_command_can_be_adopted(task):
    command = "./tally --top 1 examples/home.ledger && ./tally --sort total < examples/trip.ledger"
    found = json.loads(adopt(task, "--command", command, "--json").stdout)
    assert (found["status"], found["kept"], found["lost_lines"]) == (0, 2, {})
    assert found["adopted_lines"] == found["original_lines"]


def test_tests_that_never_start_the_program_are_reported_with_their_output(task):
    done = adopt(task, "--command", "./missing-script")
    assert done.returncode == 1
    assert "missing-script: No such file" in done.stderr


def test_an_archive_in_another_layout_is_refused_with_advice(task, tmp_path):
    done = adopt(task, tally.write_submission(tmp_path / "tests", {"run.sh": "true"}))
    assert done.returncode == 2
    assert "--command" in done.stderr
