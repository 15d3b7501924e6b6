"""One run after another on the same task."""

import json
import shutil
from dataclasses import replace

import pytest
from conftest import VERBS, cli, invoke, write_cases, write_task

import fuzzgen
from fuzzgen.suite.folder import read_suite

pytestmark = pytest.mark.slow


def outputs(result):
    return {test.id: test.expected[0].stdout for test in read_suite(result.suite).tests}


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("verbs")
    cases = write_cases(folder / "cases.jsonl", {"args": ["one"]}, {"args": ["two"]}, {})
    return fuzzgen.run(write_task(folder, {"tool.c": VERBS}), corpus=[cases], time=0, out=folder / "out")


@pytest.fixture
def verbs(first_run, tmp_path):
    """A task, and the result of its first run with `suite` in the test's own copy of the output folder."""
    shutil.copytree(first_run.suite.parent, tmp_path / "out/tool", symlinks=True)
    return write_task(tmp_path, {"tool.c": VERBS}), replace(first_run, suite=tmp_path / "out/tool/suite")


def test_a_suite_that_was_caught_between_two_renames_comes_back(verbs):
    task, first = verbs
    first.suite.rename(first.suite.with_name("previous-suite"))
    first.suite.with_name("draft-suite").mkdir()
    assert fuzzgen.run(task, time=0, out=task.parent / "out").tests == 3
    assert not first.suite.with_name("draft-suite").exists()


def test_a_changed_source_is_rebuilt_and_its_cases_recorded_again(verbs):
    task, first = verbs
    before = outputs(first)
    (task.parent / "source/tool.c").write_text(VERBS.replace("second", "2nd"))
    after = outputs(fuzzgen.run(task, time=0, out=task.parent / "out"))
    assert after == {id: text.replace(b"second", b"2nd") for id, text in before.items()}


def test_a_suite_is_never_replaced_by_an_empty_one(verbs):
    task, first = verbs
    with pytest.raises(fuzzgen.FuzzgenError, match="stays as it was"):
        fuzzgen.run(task, time=0, fresh=True, out=task.parent / "out")
    assert len(outputs(first)) == 3


def test_a_report_on_a_changed_task_is_refused_and_forgets_nothing(verbs):
    task, _ = verbs
    out, original = task.parent / "out", task.read_text()
    spent = fuzzgen.run(task, runs=20, out=out).executions
    task.write_text(original.replace("-O2", "-O1"))
    assert "the task has changed" in invoke("report", task, "--out", out).stderr
    task.write_text(original)
    assert fuzzgen.run(task, time=0, out=out).executions == spent


def test_a_misspelt_tag_is_refused(verbs):
    with pytest.raises(fuzzgen.InputError, match="did you mean 'opaque'"):
        fuzzgen.check(verbs[1].suite, verbs[1].gold, without=["opaqe"])


def test_an_earlier_suite_is_inherited_whole(verbs):
    task, first = verbs
    inherited = fuzzgen.run(task, corpus=[first.suite], time=0, out=task.parent / "elsewhere")
    assert outputs(inherited) == outputs(first)
    assert {test.reason for test in read_suite(inherited.suite).tests} == {"inherited"}


def test_a_retired_test_stays_out_and_is_not_found_again_under_a_new_id(verbs):
    task, first = verbs
    out, original = task.parent / "out", task.read_text()
    (id,) = (id for id, text in outputs(first).items() if text == b"second\n")
    task.write_text(f'{original}[retired]\n{id} = "unfair"\n')
    equivalent = write_cases(task.parent / "equivalent.jsonl", {"args": ["two", "again"]})

    for options in (
        {"corpus": [equivalent]},
        {"corpus": [first.suite, equivalent], "out": task.parent / "new"},
        {"fresh": True},
    ):
        result = fuzzgen.run(task, **{"out": out, "runs": 150, **options})
        assert b"second\n" not in outputs(result).values()
        assert read_suite(result.suite).manifest["retired"] == {id: "unfair"}
    task.write_text(original)
    assert id in outputs(fuzzgen.run(task, time=0, out=out))


def test_add_says_what_each_case_gained_and_freeze_writes_the_suite(tmp_path):
    task, out = write_task(tmp_path, {"tool.c": VERBS}), ("--out", tmp_path / "out")
    assert "no case to freeze" in invoke("freeze", task, *out).stderr
    added = cli("add", task, "-", *out, input='{"name": "one", "args": ["one"]}\n{"args": ["one", "more"]}\n')
    assert added.stdout.splitlines() == [
        "one: kept: +4 lines, +2 branches",
        "case 2: refused (no-gain): it reaches no new line or branch, and shows no new behaviour. "
        "Use --keep to make it a test anyway",
    ]
    assert json.loads(invoke("freeze", task, "--json", *out).stdout)["lines"] == {"covered": 4, "total": 7}


def test_the_demo_covers_its_program_and_catches_the_lookalike(tmp_path):
    done = cli("demo", "--runs", 1000, "--seed", 1, "--jobs", 1, cwd=tmp_path)
    result = json.loads(done.stdout)
    assert done.returncode == 0
    assert result["lines"]["covered"] >= 0.85 * result["lines"]["total"]
    assert 0 < result["check"]["failed"] < result["check"]["passed"]
    assert [path.name for path in tmp_path.iterdir()] == ["fuzzgen-out"]
