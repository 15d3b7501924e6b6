"""All the ways in which a run can be cut short."""

import json
import os
import re
import shlex
import signal
import subprocess
from contextlib import suppress

import pytest
from conftest import (
    BUILD_CACHE,
    FUZZGEN,
    VERBS,
    invoke,
    processes_naming,
    running,
    stored,
    until,
    write_cases,
    write_task,
    write_tasks,
)

import fuzzgen
from fuzzgen.demo import DEMO
from fuzzgen.suite.folder import read_suite

pytestmark = pytest.mark.slow

TALLY = DEMO / "tally.toml"


@pytest.mark.usefixtures("no_build_cache")
def test_a_run_killed_at_any_moment_loses_nothing_and_leaves_nothing_running(tmp_path):
    folder = tmp_path / "tally"
    moments = [
        ("300", lambda: any(folder.glob("build/*/"))),  # building
        ("400", lambda: len(stored(tmp_path)) > len(before) + 2),  # exploring
        ("400", lambda: len(stored(tmp_path)) > len(before)),  # exploring again
        ("400", lambda: (folder / "draft-suite").exists()),  # freezing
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
    result = fuzzgen.run(TALLY, runs=400, out=tmp_path)
    assert (result.executions, stored(tmp_path)) == (400, kept)
    assert fuzzgen.check(result.suite, result.gold).resolved


def test_a_hanging_case_does_not_outlive_a_killed_run(tmp_path):
    source = {"tool.c": "#include <unistd.h>\nint main(int n, char **a) { while (n > 1 && a[1][0] == 'z') pause(); }"}
    task = write_task(tmp_path, source, more="[program]\ntimeout = 600\n")
    cases = write_cases(tmp_path / "cases.jsonl", {"args": ["zzz-for-ever"]})
    with running("add", task, cases, "--out", tmp_path / "out"):
        until(lambda: processes_naming("zzz-for-ever"))
    assert until(lambda: not processes_naming("zzz-for-ever"), seconds=15)


def test_a_full_disk_is_named_and_loses_nothing(tmp_path):
    """The disk is a small tmpfs in a mount namespace of the test's own."""
    run = shlex.join([*FUZZGEN, "run", str(TALLY), "--json", "--out", "disk"])
    script = f"""
        {run} --runs 32 && cp -r disk/tally/suite first && mkdir -p early/tally && cp disk/tally/corpus.db* early/tally
        for spare in 0 100k 300k; do
            head -c $spare /dev/zero >disk/spare; cat /dev/zero >disk/filler; rm disk/spare
            {run} --runs 300 2>errors-$spare; echo $? >status-$spare
            rm disk/filler; diff -r first disk/tally/suite || exit
        done
        {run} --runs 300 && mkdir tally && cp disk/tally/corpus.db* tally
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
        added = invoke("add", TALLY, cases, "--json", "--out", tmp_path)
        gaps = invoke("gaps", TALLY, "--json", "--out", tmp_path)
        second = invoke("run", TALLY, "--out", tmp_path)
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
    env, shown = (
        {"PATH": os.environ["PATH"], BUILD_CACHE: os.environ[BUILD_CACHE], "TERM": "xterm", "COLUMNS": "100"},
        bytearray(),
    )
    with subprocess.Popen([*command, "--time", "5m"], stdout=subprocess.PIPE, stderr=theirs, env=env) as process:
        os.close(theirs)
        while not re.search(rb"verbs\S* exploring .* [1-9] cases", shown):
            shown += os.read(ours, 4096)
        process.terminate()
        with suppress(OSError), open(ours, "rb") as terminal:
            terminal.read()
        assert json.load(process.stdout)["stop_reason"] == "interrupted"
    assert b"verbs: exploring" not in shown
