"""Triage's rules are general: here they meet other faults than those of awkward.c."""

import socket
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pytest
from conftest import VERBS, cli, write_task

from fuzzgen.case import parse_case
from fuzzgen.executor.conditions import DEFLAKE_RUNS, VARIATIONS
from fuzzgen.fuzzer.progress import Watcher
from fuzzgen.fuzzer.settings import Settings
from fuzzgen.fuzzer.verify_selection import select_verified_tests
from fuzzgen.fuzzer.workspace import open_workspace
from fuzzgen.proposers import policies
from fuzzgen.task import load_task
from fuzzgen.triage.checks import Screening
from fuzzgen.triage.minimize import REALISTIC_INPUT

PUPPET = {"puppet.c": (Path(__file__).parent / "programs/puppet.c").read_text()}


@contextmanager
def puppet_workspace(folder, **task):
    loaded = load_task(write_task(folder, PUPPET, **task))
    with open_workspace(loaded, Settings(out=folder / "out"), Watcher(), exclusive=True) as workspace:
        yield workspace


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    more = '[program]\ntimeout = 2\nreads = ["/usr/include/stdlib.h"]\n'
    with puppet_workspace(tmp_path_factory.mktemp("puppet"), more=more) as workspace:
        yield workspace


def evaluate(workspace, case, *args, **options):
    return workspace.evaluator.evaluate_one(policies.single(case, *args, **options))


def evaluate_command(workspace, command, **rest):
    """An inherited case takes every check, but needs no gain, so these tests do not depend on their order."""
    return evaluate(workspace, parse_case({"args": command.split("|"), **rest}), "inherited")


@pytest.mark.parametrize(
    "command",
    [
        "greet|you",
        "write|new",
        "write|/dev/null",
        "remove|missing",
        "read|/nonexistent/file",
        "read|/usr/include/stdlib.h",
        "peek|/usr/include/stdio.h",
        "probe|self",
        "lookup",
        "allocate|10",
        "shell|echo hi; cat </dev/null",
        "link|.|write|link/inside",
    ],
)
def test_fair_cases_are_kept(workspace, command):
    verdict = evaluate_command(workspace, command)
    assert verdict.kept, verdict


@pytest.mark.parametrize(
    ("command", "reason", "cause"),
    [
        ("cpus", "machine", "number of CPUs"),
        ("folder-length", "place", "working folder"),
        ("exe-folder", "place", "executable"),
        ("parent", "flaky", "process ids"),
        ("login", "user", "the user"),
        ("now|%A", "date", "the date"),
        ("allocate|100000", "machine", "memory"),
        ("nap|600", "slow", "busy grader"),
        ("echo|this", "dummy", "prints its arguments"),
        ("read|/usr/include/stdio.h", "host-file", "program.reads"),
        ("read|/etc/hostname", "host-file", "/etc/hostname"),
        ("read|/proc/version", "host-file", "/proc/version"),
        ("list|/usr/include/arpa", "host-file", "/usr/include/arpa"),
        ("shell|sed --version", "host-file", "it starts"),
        ("shell|cat missing", "host-file", "wording differs"),
    ],
)
def test_cases_that_a_grader_could_see_differently_are_refused(workspace, command, reason, cause):
    verdict = evaluate_command(workspace, command)
    assert verdict.reason == reason, verdict
    assert cause in verdict.detail


def test_the_order_in_which_files_were_made_must_not_matter(workspace):
    (listing,) = evaluate_command(workspace, "list|d", files={"d/a": "", "d/b": ""}).observation
    assert listing.rules.unordered == ("stdout",) and listing.stdout == b".\n..\na\nb\n"


def test_the_date_of_a_new_file_is_masked(workspace):
    (outcome,) = evaluate_command(workspace, "write|new|modified|new").observation
    assert outcome.stdout.endswith(b"{{fuzzgen:date NNNN-N-N}}\n")


def test_a_mode_that_root_would_ignore_must_not_matter(workspace):
    assert evaluate_command(workspace, "read|a", files={"a": {"text": "x", "mode": "000"}}).reason == "user"


def test_fixtures_have_a_time_that_tests_may_pin(workspace):
    assert evaluate_command(workspace, "modified|a", files={"a": ""}).observation[0].stdout == b"2020-01-01\n"


@pytest.mark.parametrize(
    "command",
    [
        "remove|{scratch}",
        "write|{scratch}",
        "chmod|{scratch}",
        "cd|/|remove|{relative}",
        "link|{scratch}|write|link",
        "link|..|write|link/beside",
        "write|../beside",
        "shell|rm -f {scratch}",
        "connect|{port}",
        "probe|{pid}",
    ],
)
def test_the_mere_attempt_to_reach_outside_is_refused(workspace, tmp_path, command):
    (scratch := tmp_path / "scratch").write_text("untouched")
    with socket.create_server(("127.0.0.1", 0)) as server:
        places = {"scratch": scratch, "relative": scratch.relative_to("/"), "port": server.getsockname()[1], "pid": 1}
        verdict = evaluate_command(workspace, command.format(**places))
    assert verdict.reason == "escapes", verdict
    assert scratch.read_text() == "untouched"


def test_there_are_enough_runs_to_catch_one_flake_in_four():
    assert len(VARIATIONS) + 1 == DEFLAKE_RUNS
    assert 0.75**DEFLAKE_RUNS + 0.25**DEFLAKE_RUNS < 1 / 1000


def test_a_static_binary_ignores_the_shifted_clock_and_is_still_caught(tmp_path):
    with puppet_workspace(tmp_path, command="cc -static -o tool puppet.c") as workspace:
        assert [evaluate_command(workspace, f"now|{form}").reason for form in ("%Y", "%B", "%s")] == ["date"] * 3
        assert evaluate_command(workspace, "now|%s|nap|1000").reason == "date"  # no two runs fall in the same second
        assert evaluate_command(workspace, "greet|you").kept


def test_a_case_that_fails_deflaking_is_replaced_by_the_next_best(tmp_path):
    flaky, steady = (parse_case({"args": ["now", form], "origin": "search"}) for form in ("%Y", "%%"))
    with puppet_workspace(tmp_path) as workspace, pytest.MonkeyPatch.context() as patch:
        patch.setattr(workspace.triage, "screen", lambda _: Screening())  # as when a rare flake slips through
        assert [
            verdict.kept for verdict in workspace.evaluator.evaluate(list(map(policies.bulk, [flaky, steady])))
        ] == [True, False]
        patch.undo()
        reached = workspace.corpus.coverage.lines
        assert [kept.case for kept in select_verified_tests(workspace.evaluator, workspace.triage, 2)] == [steady]
        assert workspace.corpus.coverage.lines == reached
        assert [row.reason for row in workspace.corpus.refusals()] == ["date"]


def test_a_case_that_ignores_generated_cases_replaces_what_search_found(tmp_path):
    found, proposed = (parse_case({"args": ["greet", who], "origin": who}) for who in ("search", "agent"))
    with puppet_workspace(tmp_path) as workspace:
        assert workspace.evaluator.evaluate(list(map(policies.bulk, [found])))[0].kept
        assert evaluate(workspace, replace(proposed, origin="search")).reason == "no-gain"
        assert evaluate(workspace, proposed, ignore_search_coverage=True).lines
        assert [kept.case.origin for kept in select_verified_tests(workspace.evaluator, workspace.triage, 1)] == [
            "agent"
        ]


def test_a_case_that_ignores_generated_cases_survives_a_change_of_the_task(tmp_path):
    task, out = write_task(tmp_path, {"tool.c": VERBS}), tmp_path / "out"
    found, proposed = (parse_case({"args": ["one", who], "origin": who}) for who in ("search", "agent"))
    with open_workspace(load_task(task), Settings(out=out), Watcher(), exclusive=True) as workspace:
        assert evaluate(workspace, found).kept and evaluate(workspace, proposed, ignore_search_coverage=True).kept
    task.write_text(task.read_text() + "[program]\ntimeout = 7\n")
    with open_workspace(load_task(task), Settings(out=out), Watcher(), exclusive=True) as workspace:
        assert [kept.case.origin for kept in workspace.corpus.entries] == ["search", "agent"]


def test_a_kept_case_is_minimized_and_named(tmp_path):
    padding = {"stdin": "unread\n" * 50, "env": {"UNUSED": "1"}}
    files = {"a": "first line\n" + "more lines\n" * 40, "unused": "x"}
    with puppet_workspace(tmp_path) as workspace:
        assert evaluate(workspace, parse_case({"args": ["greet", "you"]})).kept
        verdict = evaluate(workspace, parse_case({"args": ["greet", "me", "read", "a"], "files": files, **padding}))
    assert verdict.case.steps == parse_case({"args": ["read", "a"]}).steps
    assert list(verdict.case.files) == [b"a"]
    assert REALISTIC_INPUT <= len(verdict.case.files[b"a"].data) < 2 * REALISTIC_INPUT
    assert verdict.case.name == "tool reads a file"


def test_a_models_case_keeps_the_arguments_that_its_name_describes(tmp_path):
    named = {"name": "greets, then reads", "origin": "agent", "args": ["greet", "me", "read", "a"]}
    short = "first line\n" + "more lines\n" * 4
    with puppet_workspace(tmp_path) as workspace:
        assert evaluate(workspace, parse_case({"args": ["greet", "you"]})).kept
        verdict = evaluate(workspace, parse_case({**named, "files": {"a": short, "unused": "x"}}))
    assert verdict.case == parse_case({**named, "files": {"a": short}})


def test_a_missing_checker_stops_the_run_with_the_install_command(tmp_path):
    """Hides libfaketime in a mount namespace of the test's own."""
    (library,) = Path("/usr/lib").glob("*/faketime")
    hide = ["bwrap", "--dev-bind", "/", "/", "--tmpfs", library]
    done = cli("run", write_task(tmp_path, PUPPET), "--out", tmp_path / "out", "--sandbox", "bwrap", prefix=hide)
    assert done.returncode == 2
    assert "apt-get install faketime" in done.stderr


UNSET = """#include <stdio.h>
#include <stdlib.h>
static int parse(const char *text) {
    volatile int unset[4096];
    sscanf(text, "%d", (int *)unset);
    return unset[0];
}
int main(int argc, char **argv) {
    volatile char *fresh = malloc(4096);
    printf("%s\\n", (argv[1][0] == 'h' ? fresh[2000] != 0 : parse(argv[1]) == (int)0xfefefefe) ? "odd" : "even");
}
"""


def test_a_result_that_depends_on_uninitialized_memory_is_refused(tmp_path):
    task = load_task(write_task(tmp_path, {"main.c": UNSET}))
    with open_workspace(task, Settings(out=tmp_path / "out"), Watcher(), exclusive=True) as workspace:
        assert evaluate_command(workspace, "7").kept
        for command in ("stack", "heap"):
            assert "memory that the program never set" in evaluate_command(workspace, command).detail
