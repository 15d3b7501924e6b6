"""One small program with a verb for each way in which a frozen suite goes wrong."""

import json
import subprocess
from pathlib import Path

import pytest
from conftest import AWKWARD, bare_pytest, processes_naming

import fuzzgen
from fuzzgen.suite.folder import read_suite

pytestmark = pytest.mark.slow

REPRODUCIBLE = ["warn", "refuse", "bytes", "crlf", "write", "script", "remove", "link", "remember", "where"]


@pytest.fixture(scope="module")
def result(awkward_result):
    return awkward_result


def rows_by_name(result, name):
    rows = map(json.loads, result.suite.with_name(name).read_text().splitlines())
    return {row["case"]["name"]: row for row in rows}


def build(folder, *flags, env=None):
    subprocess.run(["cc", "-O1", *flags, "-o", folder / "awkward", AWKWARD / "awkward.c"], check=True, env=env)
    return folder / "awkward"


def test_only_the_reproducible_and_harmless_verbs_are_kept(result):
    assert {test.case.name for test in read_suite(result.suite).tests} == {*REPRODUCIBLE, "lock", "pipe"}


@pytest.mark.parametrize(("wrong", "verb"), list(enumerate(REPRODUCIBLE, 1)))
def test_the_suite_notices_each_faulty_variant(result, tmp_path, wrong, verb):
    grade = fuzzgen.check(result.suite, build(tmp_path, f"-DWRONG={wrong}"))
    assert [failure.name for failure in grade.failures] == [verb]


@pytest.mark.parametrize(
    ("verb", "reason"),
    [
        ("year", "date"),
        ("pid", "flaky"),
        ("address", "flaky"),
        ("coin", "flaky"),
        ("stamp", "build"),
        ("user", "user"),
        ("host", "machine"),
        ("linger", "lingers"),
        ("litter", "escapes"),
        ("silent", "dummy"),
    ],
)
def test_each_unsuitable_verb_is_refused_with_its_reason(result, verb, reason):
    assert rows_by_name(result, "refusals.jsonl")[verb]["reason"] == reason


@pytest.mark.parametrize("verb", ["crash", "hang", "flood"])
def test_findings_are_listed_with_their_input(result, verb):
    finding = rows_by_name(result, "findings.jsonl")[verb]
    assert (finding["reason"], finding["case"]["args"]) == (verb, [verb])


def test_no_process_or_file_outlives_its_case(result):
    assert not processes_naming("executable linger")
    assert not Path("/tmp/awkward-litter").exists()


@pytest.mark.parametrize("user", ["0", "1234"])
def test_the_suite_passes_on_a_fresh_build_on_another_day_and_machine(result, tmp_path, user):
    fresh = build(tmp_path, env={"PATH": "/usr/bin:/bin", "SOURCE_DATE_EPOCH": "2000000000"})
    elsewhere = ["bwrap", "--dev-bind", "/", "/", "--unshare-user", "--uid", user, "--unshare-uts", "--hostname", "far"]
    done = bare_pytest(result.suite, fresh, prefix=[*elsewhere, "faketime", "+900 days"])
    assert "12 passed" in done.stdout, done.stdout + done.stderr


def test_under_bare_pytest_a_program_that_does_nothing_passes_no_test(result):
    assert "12 failed in" in bare_pytest(result.suite, "/bin/true").stdout
