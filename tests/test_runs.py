"""One run after another on the same task."""

import json
import re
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


def test_any_command_finishes_installing_a_suite(verbs):
    task, first = verbs
    first.suite.rename(first.suite.with_name("accepted-suite"))
    assert invoke("report", task, "--out", task.parent / "out").returncode == 0
    assert len(outputs(first)) == 3


def test_undoing_an_edit_that_made_cases_unfair_brings_them_back(verbs):
    task, first = verbs
    out = task.parent / "out"
    before = outputs(first)
    (task.parent / "source/tool.c").write_text(re.sub(r'puts\("(first|second)"\)', 'printf("%p", argv)', VERBS))
    said = invoke("freeze", task, "--out", out).stderr
    assert "set aside 2 of the stored cases" in said
    assert "the new suite is much worse than the one that it replaces: tests fall from 3 to 1" in said
    (task.parent / "source/tool.c").write_text(VERBS)
    assert "worse" not in invoke("freeze", task, "--out", out).stderr
    assert outputs(first) == before


@pytest.mark.parametrize("content", [b"", b"not a database" * 100, None], ids=["empty", "overwritten", "deleted"])
def test_a_lost_corpus_is_made_again_from_the_suite(verbs, content):
    task, first = verbs
    before = outputs(first)
    corpus = first.suite.with_name("corpus.db")
    corpus.unlink()
    if content is not None:
        corpus.write_bytes(content)
    done = invoke("run", task, "--time", 0, "--out", task.parent / "out")
    assert done.returncode == 0
    assert "took 3 of the suite's tests back" in done.stderr
    assert outputs(first) == before
    kept = [path.read_bytes() for path in first.suite.parent.glob("corpus.damaged-*.db")]
    assert kept == ([] if content is None else [content])


def test_a_damaged_corpus_does_not_stop_a_fresh_run(verbs):
    task, first = verbs
    corpus = first.suite.with_name("corpus.db")
    corpus.write_bytes(corpus.read_bytes().replace(b'"args"', b'"args!'))
    cases = write_cases(task.parent / "cases.jsonl", {"args": ["one"]})
    assert fuzzgen.run(task, time=0, corpus=[cases], fresh=True, out=task.parent / "out").tests == 1
    assert corpus.with_name("corpus.damaged-1.db").exists()


@pytest.mark.parametrize(
    ("pattern", "command"),
    [("build/*/gold", "freeze"), ("build/*/meter/survey.json", "report"), ("source/*/tree/*", "gaps")],
)
def test_a_damaged_cache_is_made_again(verbs, pattern, command):
    task, first = verbs
    (path,) = first.suite.parent.glob(pattern)
    content = path.read_bytes()
    path.write_bytes(b"")
    done = invoke(command, task, "--out", task.parent / "out")
    assert done.returncode == 0
    assert f"{path.name} is damaged or missing" in done.stderr
    assert path.read_bytes() == content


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
    (challenged,) = result["challenge"]["rewrites"]
    assert any({"--csv", "-x"} & set(each["case"]["args"]) for each in challenged["differences"])
    assert [path.name for path in tmp_path.iterdir()] == ["fuzzgen-out"]
