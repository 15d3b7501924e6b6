"""Triage refuses a result that depends on the moment or the machine, and keeps a case that only asks."""

import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest
from conftest import cli, write_task
from needs import need

from fuzzgen.case import parse_case
from fuzzgen.fuzzer.progress import Watcher
from fuzzgen.fuzzer.settings import Settings
from fuzzgen.fuzzer.workspace import open_workspace
from fuzzgen.proposers import policies
from fuzzgen.task import load_task

pytestmark = pytest.mark.slow

ASKS = {"asks.c": (Path(__file__).parent / "programs/asks.c").read_text()}
GO = {
    "go.mod": "module example.test/asks\ngo 1.20\n",
    "main.go": """package main

import (
	"os"
	"strconv"
	"syscall"
	"time"
)

func ask(question string) int64 {
	start := time.Now()
	switch question {
	case "week":
		return start.Unix() / (7 * 86400)
	case "elapsed":
		return int64(time.Since(start).Seconds())
	case "memory":
		var machine syscall.Sysinfo_t
		syscall.Sysinfo(&machine)
		return int64(machine.Totalram)
	case "timeout":
		select {
		case <-time.After(time.Millisecond):
		case <-time.After(5 * time.Second):
			return 1
		}
	case "map":
		for key := range map[int64]bool{1: true, 2: true} {
			return key
		}
	}
	return 0
}

func main() {
	os.Stdout.WriteString("answer: " + strconv.FormatInt(ask(os.Args[1]), 10) + ".\\n")
}
""",
}


@contextmanager
def opened(folder, files, **task):
    loaded = load_task(write_task(folder, files, **task))
    with open_workspace(loaded, Settings(out=folder / "out"), Watcher(), exclusive=True) as workspace:
        yield workspace


@pytest.fixture(scope="module")
def dynamic(tmp_path_factory):
    with opened(tmp_path_factory.mktemp("dynamic"), ASKS, more="[program]\ntimeout = 2\n") as workspace:
        yield workspace


@pytest.fixture(scope="module")
def static(tmp_path_factory):
    with opened(tmp_path_factory.mktemp("static"), ASKS, command="cc -static -DSTATIC -o tool asks.c") as workspace:
        yield workspace


@pytest.fixture(scope="module")
def go(tmp_path_factory):
    need(bool(shutil.which("go")), "Go")
    with opened(tmp_path_factory.mktemp("go"), GO, command="go build -o tool .", language="go") as workspace:
        yield workspace


def ask(workspace, *args, **rest):
    """An inherited case takes every check, but needs no gain."""
    return workspace.evaluator.evaluate_one(policies.single(parse_case({"args": list(args), **rest}), "inherited"))


@pytest.mark.parametrize(
    ("program", "question", "reason", "cause"),
    [
        ("dynamic", "new-file", "date", "a file was made"),
        ("dynamic", "open-file", "date", "a file was made"),
        ("dynamic", "changed", "date", "a file was made or changed"),
        ("dynamic", "uptime", "machine", "uptime"),
        ("dynamic", "boot-clock", "machine", "uptime"),
        ("dynamic", "boot-time", "host-file", "/proc/stat"),
        ("dynamic", "busy", "machine", "load"),
        ("dynamic", "memory", "machine", "amount of memory"),
        ("dynamic", "enough-memory", "machine", "amount of memory"),
        ("dynamic", "kernel", "machine", "kernel"),
        ("dynamic", "disk", "machine", "disk space"),
        ("dynamic", "data-limit", "machine", "resource limits"),
        ("dynamic", "open-limit", "machine", "resource limits"),
        ("dynamic", "wide-pid", "machine", "process ids"),
        ("dynamic", "shell", "user", "/etc/passwd"),
        ("dynamic", "cpu-time", "machine", "elapsed time"),
        ("dynamic", "elapsed", "machine", "elapsed time"),
        ("dynamic", "listing", "file-order", "lists its files"),
        ("dynamic", "root-writes", "escapes", "/tmp/asks.log"),
        ("dynamic", "close-tmp", "escapes", "/tmp"),
        ("dynamic", "kill-parent", "escapes", "its parent"),
        ("dynamic", "unset", "slow", "timed out"),
        ("static", "week", "date", "the date"),
        ("static", "new-file", "date", "a file was made"),
        ("static", "elapsed", "machine", "elapsed time"),
        ("static", "memory", "machine", "amount of memory"),
        ("go", "week", "date", "the date"),
        ("go", "elapsed", "machine", "elapsed time"),
        ("go", "memory", "machine", "amount of memory"),
    ],
)
def test_a_dependence_is_refused_with_its_cause(request, program, question, reason, cause):
    verdict = ask(request.getfixturevalue(program), question)
    assert verdict.reason == reason, verdict
    assert cause in verdict.detail


@pytest.mark.parametrize(
    "question", ["new-file", "memory", "kernel", "disk", "data-limit", "wide-pid", "shell", "elapsed", "boot-time"]
)
def test_a_case_that_does_not_use_the_answer_is_kept(dynamic, question):
    verdict = ask(dynamic, question, "unused")
    assert verdict.kept, verdict


@pytest.mark.parametrize(
    ("program", "question"),
    [
        ("dynamic", "fixture"),
        ("dynamic", "raise-limit"),
        ("dynamic", "signal-self"),
        ("static", "age"),
        ("static", "deadline"),
        ("go", "timeout"),
    ],
)
def test_altered_answers_agree_with_each_other(request, program, question):
    verdict = ask(request.getfixturevalue(program), question)
    assert verdict.kept, verdict


def test_a_progress_meter_that_waits_for_cpu_time_is_kept(dynamic):
    verdict = ask(dynamic, "progress")
    assert verdict.kept, verdict


def test_an_account_that_only_the_sandbox_lacks_is_refused(dynamic):
    """Where libc goes on to ask systemd, the trace shows that first."""
    assert ask(dynamic, "account").reason in ("user", "host-file")


def test_a_program_has_a_parent_other_than_init(dynamic):
    verdict = ask(dynamic, "orphan")
    assert verdict.kept and verdict.observation[0].stdout == b"answer: 0.\n"


def test_a_program_may_pin_itself_to_the_last_cpu_that_it_is_shown(dynamic):
    verdict = ask(dynamic, "pin")
    assert verdict.kept and verdict.observation[0].stdout == b"answer: 0.\n"


def test_a_parent_that_ends_by__exit_is_kept_with_its_own_lines(dynamic):
    verdict = ask(dynamic, "fork")
    assert verdict.kept, verdict
    (line,) = (number for number, text in enumerate(ASKS["asks.c"].splitlines(), 1) if "the parent went on" in text)
    case = parse_case({"args": ["fork"]})
    assert line in {dynamic.target.build.points[number].line for number in dynamic.executor.run(case).coverage.points}
    assert dynamic.executor.official_coverage([case]).hits["asks.c"][line] == 1


def test_a_locale_that_the_machine_lacks_is_kept(dynamic):
    verdict = ask(dynamic, "locale", env={"LC_ALL": "xx_YY.UTF-8"})
    assert verdict.kept and verdict.observation[0].stderr == b""


def test_only_a_case_that_asks_pays_for_further_runs(dynamic):
    def screening_runs(*args):
        execution = dynamic.executor.run(parse_case({"args": list(args)}))
        before = dynamic.executor.runs
        dynamic.triage.screen(execution)
        return dynamic.executor.runs - before

    assert screening_runs("kernel", "unused") == screening_runs("elapsed", "unused") + 2


def test_the_order_of_a_small_go_map_is_refused(go):
    """The first may pass, one time in a thousand. Once one has flaked, the code gets twice the runs."""
    reasons = [ask(go, "map", str(number)).reason for number in range(4)]
    assert reasons.count("flaky") >= 3, reasons


def test_an_strace_that_cannot_start_is_not_called_missing(tmp_path):
    """Replaces strace in a mount namespace of the test's own."""
    broken = tmp_path / "strace"
    broken.write_text("#!/bin/sh\necho 'libunwind.so: cannot open shared object file' >&2\nexit 127\n")
    broken.chmod(0o755)
    prefix = ["bwrap", "--dev-bind", "/", "/", "--ro-bind", broken, shutil.which("strace")]
    done = cli("run", write_task(tmp_path, ASKS), "--out", tmp_path / "out", "--sandbox", "bwrap", prefix=prefix)
    assert done.returncode == 2
    assert "installed but cannot start" in done.stderr and "libunwind.so" in done.stderr
    assert "apt-get" not in done.stderr
