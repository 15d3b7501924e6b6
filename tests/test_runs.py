"""Budgets, resuming, and all the ways in which a run can be cut short."""

import json
import os
import re
import shlex
import signal
import subprocess
from contextlib import suppress

import pytest
from conftest import FUZZGEN, VERBS, cli, processes_naming, running, stored, until, write_cases, write_task, write_tasks

import fuzzgen
from fuzzgen.campaign.demo import DEMO
from fuzzgen.suite.folder import read_suite

TALLY = DEMO / "tally.toml"


def outputs(result):
    return {test.id: test.expected[0].stdout for test in read_suite(result.suite).tests}


@pytest.fixture
def verbs(tmp_path):
    cases = write_cases(tmp_path / "cases.jsonl", {"args": ["one"]}, {"args": ["two"]}, {})
    task = write_task(tmp_path, {"tool.c": VERBS})
    return task, fuzzgen.run(task, corpus=[cases], time=0, out=tmp_path / "out")


def test_a_run_killed_at_any_moment_loses_nothing_and_leaves_nothing_running(tmp_path):
    folder = tmp_path / "tally"
    moments = [
        ("300", lambda: any(folder.glob("build/*/"))),  # building
        ("1500", lambda: len(stored(tmp_path)) > len(before) + 2),  # exploring
        ("1500", lambda: len(stored(tmp_path)) > len(before)),  # exploring again
        ("1500", lambda: (folder / "draft-suite").exists()),  # freezing
    ]
    for runs, moment in moments:
        before, old = stored(tmp_path), (folder / "suite").exists() and read_suite(folder / "suite")
        with running("run", TALLY, "--runs", runs, "--out", tmp_path):
            until(moment)
            seen = stored(tmp_path)
        until(lambda: not processes_naming(str(tmp_path)), seconds=15)
        assert stored(tmp_path) >= seen >= before
        if old:
            assert read_suite(folder / "suite") == old
        else:
            fuzzgen.run(TALLY, runs=16, out=tmp_path)
    kept = stored(tmp_path)
    result = fuzzgen.run(TALLY, runs=1500, out=tmp_path)
    assert (result.executions, stored(tmp_path)) == (1500, kept)
    assert fuzzgen.check(result.suite, result.gold).resolved


def test_a_hanging_case_does_not_outlive_a_killed_run(tmp_path):
    source = {"tool.c": "#include <unistd.h>\nint main(int n, char **a) { while (n > 1 && a[1][0] == 'z') pause(); }"}
    task = write_task(tmp_path, source, more="[program]\ntimeout = 600\n")
    cases = write_cases(tmp_path / "cases.jsonl", {"args": ["zzz-for-ever"]})
    with running("add", task, cases, "--out", tmp_path / "out"):
        until(lambda: processes_naming("zzz-for-ever"))
    assert until(lambda: not processes_naming("zzz-for-ever"), seconds=15)


def test_a_suite_that_was_caught_between_two_renames_comes_back(verbs):
    task, first = verbs
    first.suite.rename(first.suite.with_name("previous-suite"))
    first.suite.with_name("draft-suite").mkdir()
    assert fuzzgen.run(task, time=0, out=task.parent / "out").tests == 3
    assert not first.suite.with_name("draft-suite").exists()


def test_a_full_disk_is_named_and_loses_nothing(tmp_path):
    """The disk is a small tmpfs in a mount namespace of the test's own."""
    run = shlex.join([*FUZZGEN, "run", str(TALLY), "--json", "--out", "disk"])
    script = f"""
        {run} --runs 32 && cp -r disk/tally/suite first && mkdir -p early/tally && cp disk/tally/corpus.db* early/tally
        for spare in 0 100k 300k; do
            head -c $spare /dev/zero >disk/spare; cat /dev/zero >disk/filler; rm disk/spare
            {run} --runs 1000 2>errors-$spare; echo $? >status-$spare
            rm disk/filler; diff -r first disk/tally/suite || exit
        done
        {run} --runs 1000 && mkdir tally && cp disk/tally/corpus.db* tally
    """
    (tmp_path / "disk").mkdir()
    small_disk = ["bwrap", "--dev-bind", "/", "/", "--size", str(20 << 20), "--tmpfs", tmp_path / "disk"]
    done = subprocess.run([*small_disk, "sh", "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    for spare in ("0", "100k", "300k"):
        errors = (tmp_path / f"errors-{spare}").read_text()
        assert (tmp_path / f"status-{spare}").read_text() == "1\n"
        assert "free some space" in errors.lower()
        assert "Traceback" not in errors
    first, last = map(json.loads, done.stdout.splitlines())
    assert last["lines"]["covered"] > first["lines"]["covered"]
    assert stored(tmp_path) > stored(tmp_path / "early") > set()


def test_during_a_run_add_and_gaps_work_a_second_run_is_refused_and_ctrl_c_freezes(tmp_path):
    rare = {"name": "too many groups", "stdin": "".join(f"2024-01-01 c{n} 1.00\n" for n in range(2000))}
    cases = write_cases(tmp_path / "cases.jsonl", rare, {"args": ["--help"]})
    with running("run", TALLY, "--time", "10m", "--jobs", "1", "--json", "--out", tmp_path) as process:
        until(lambda: len(stored(tmp_path)) > 3)
        added = cli("add", TALLY, cases, "--json", "--out", tmp_path)
        gaps = cli("gaps", TALLY, "--json", "--out", tmp_path)
        second = cli("run", TALLY, "--out", tmp_path)
        process.send_signal(signal.SIGINT)
        stdout, stderr = process.communicate(timeout=120)
    new, known = map(json.loads, added.stdout.splitlines())
    assert (new["kept"], known["reason"]) == (True, "no-gain")
    assert json.loads(gaps.stdout)["lines"]["covered"] > 0
    assert second.returncode == 2
    assert "another fuzzgen run" in second.stderr
    assert process.returncode == 0, stderr
    assert "tally: exploring: lines" in stderr
    assert json.loads(stdout)["stop_reason"] == "interrupted"
    assert new["id"] in stored(tmp_path)
    assert read_suite(tmp_path / "tally/suite").tests


def test_a_terminal_shows_a_live_table_and_sigterm_freezes(tmp_path):
    ours, theirs = os.openpty()
    command = [*FUZZGEN, "run", write_tasks(tmp_path / "tasks", verbs=VERBS), "--json", "--out", tmp_path / "out"]
    env, shown = {"PATH": os.environ["PATH"], "TERM": "xterm", "COLUMNS": "100"}, bytearray()
    with subprocess.Popen([*command, "--time", "5m"], stdout=subprocess.PIPE, stderr=theirs, env=env) as process:
        os.close(theirs)
        while not re.search(rb"verbs\S* exploring .* [1-9] cases", shown):
            shown += os.read(ours, 4096)
        process.terminate()
        with suppress(OSError), open(ours, "rb") as terminal:
            terminal.read()
        assert json.load(process.stdout)["stop_reason"] == "interrupted"
    assert b"verbs: exploring" not in shown


def test_a_seed_and_a_count_of_runs_fix_the_suite(tmp_path):
    for name, hash_seed in (("a", "1"), ("b", "2")):
        flags = ("--seed", 7, "--runs", 500, "--jobs", 1, "--out", tmp_path / name)
        assert cli("run", TALLY, *flags, prefix=["env", f"PYTHONHASHSEED={hash_seed}"]).returncode == 0
    one, other = ((tmp_path / name / "tally/suite/manifest.json").read_text() for name in "ab")
    assert one == other
    assert len(json.loads(one)["tests"]) > 10


def test_budgets_add_up_over_runs(tmp_path):
    first = fuzzgen.run(TALLY, runs=40, out=tmp_path)
    frozen = (first.suite / "manifest.json").stat().st_mtime_ns
    again = fuzzgen.run(TALLY, runs=40, out=tmp_path)
    assert (again.executions, again.stop_reason) == (40, "runs")
    assert (first.suite / "manifest.json").stat().st_mtime_ns == frozen
    further = fuzzgen.run(TALLY, runs=400, out=tmp_path)
    assert (further.executions, len(read_suite(first.suite.with_name("previous-suite")).tests)) == (400, first.tests)
    assert further.lines.covered > first.lines.covered
    fresh = fuzzgen.run(TALLY, target=10, fresh=True, out=tmp_path)
    assert fresh.stop_reason == "target"
    assert fresh.executions < 400


def test_with_no_budget_a_run_stops_on_a_plateau(verbs, monkeypatch):
    monkeypatch.setattr("fuzzgen.campaign.budget.PLATEAU_RUNS", 300)
    task, _ = verbs
    first, again = (fuzzgen.run(task, out=task.parent / "out") for _ in range(2))
    assert (first.stop_reason, again.stop_reason, again.executions) == ("plateau", "plateau", first.executions)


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
    assert "the task has changed" in cli("report", task, "--out", out).stderr
    task.write_text(original)
    assert fuzzgen.run(task, time=0, out=out).executions == spent


def test_a_misspelt_tag_is_refused(verbs):
    with pytest.raises(fuzzgen.InputError, match="did you mean 'opaque'"):
        fuzzgen.check(verbs[1].suite, verbs[1].gold, without=["opaqe"])


def test_an_earlier_suite_is_inherited_whole(verbs):
    task, first = verbs
    heir = fuzzgen.run(task, corpus=[first.suite], time=0, out=task.parent / "elsewhere")
    assert outputs(heir) == outputs(first)
    assert {test.reason for test in read_suite(heir.suite).tests} == {"inherited"}


def test_a_retired_test_stays_out_and_is_not_found_again_under_a_new_id(verbs):
    task, first = verbs
    out, original = task.parent / "out", task.read_text()
    (id,) = (id for id, text in outputs(first).items() if text == b"second\n")
    task.write_text(f'{original}[retired]\n{id} = "unfair"\n')
    twin = write_cases(task.parent / "twin.jsonl", {"args": ["two", "again"]})

    for options in ({"corpus": [twin]}, {"corpus": [first.suite, twin], "out": task.parent / "new"}, {"fresh": True}):
        result = fuzzgen.run(task, **{"out": out, "runs": 300, **options})
        assert b"second\n" not in outputs(result).values()
        assert read_suite(result.suite).manifest["retired"] == {id: "unfair"}
    task.write_text(original)
    assert id in outputs(fuzzgen.run(task, time=0, out=out))


def test_add_says_what_each_case_gained_and_freeze_writes_the_suite(tmp_path):
    task, out = write_task(tmp_path, {"tool.c": VERBS}), ("--out", tmp_path / "out")
    assert "no case to freeze" in cli("freeze", task, *out).stderr
    added = cli("add", task, "-", *out, input='{"name": "one", "args": ["one"]}\n{"args": ["one", "more"]}\n')
    assert added.stdout.splitlines() == [
        "one: kept: +4 lines, +2 branches",
        "case 2: refused (no-gain): it reaches no new line or branch",
    ]
    assert json.loads(cli("freeze", task, "--json", *out).stdout)["lines"] == {"covered": 4, "total": 7}


def test_the_demo_covers_its_program_and_catches_the_lookalike(tmp_path):
    done = cli("demo", "--runs", 4000, "--seed", 1, "--jobs", 1, cwd=tmp_path)
    result = json.loads(done.stdout)
    assert done.returncode == 0
    assert result["lines"]["covered"] >= 0.85 * result["lines"]["total"]
    assert 0 < result["check"]["failed"] < result["check"]["passed"]
    assert [path.name for path in tmp_path.iterdir()] == ["fuzzgen-out"]
