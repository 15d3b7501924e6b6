"""Which cases become tests: selection, --tests, --minimal, add --keep, and what the model is told is untested."""

import json
from dataclasses import replace

import pytest
from conftest import invoke, write_cases, write_task
from pyroaring import BitMap

import fuzzgen
from fuzzgen.corpus import CorpusEntry
from fuzzgen.feedback.behaviour import Behaviour, BehaviourKind
from fuzzgen.fuzzer.budget import CampaignBudget
from fuzzgen.fuzzer.mcp_service import open_service
from fuzzgen.fuzzer.settings import Settings
from fuzzgen.fuzzer.workspace import open_workspace
from fuzzgen.harness import Case, Outcome, Step
from fuzzgen.proposers.agent.conversation import Conversation
from fuzzgen.proposers.agent.model import Model
from fuzzgen.proposers.agent.tools import ToolContext
from fuzzgen.suite.folder import read_suite
from fuzzgen.suite.select import MAX_SAME_EXPECTATION, MAX_SAME_FOR_STUB, MIN_STUB_PASSES, select_tests
from fuzzgen.task import load_task

# Its options change the output, but not which lines run.
SCALER = r"""
#include <stdio.h>
int main(int argc, char **argv) {
    static const int extra[256] = {['d'] = 7, ['t'] = 14};
    printf("%d\n", 7 + extra[(unsigned char)argv[argc - 1][2]]);
    return 0;
}
"""
MANUAL = "usage: tool [OPTION]\n\n  --double   multiply by two\n  --triple   multiply by three\n"
PLAIN = {"name": "plain"}
DOUBLE = {"name": "double", "args": ["--double"]}
TRIPLE = {"name": "triple", "args": ["--triple"]}
IDLE = {"name": "idle", "args": ["ignored"], "stdin": "never read\n" * 50}


def entry(id, points, kind=None, reason="coverage", stdout=None):
    behaviours = frozenset([Behaviour(kind, "", id)] if kind else [])
    observation = (Outcome(0, stdout or id.encode()),)
    return CorpusEntry(
        id, Case((Step(args=(id.encode(),)),)), reason, BitMap(points), observation, behaviours=behaviours
    )


def selected(entries, size):
    return [each.id for each in select_tests(entries, size)]


def test_no_line_is_lost_to_reach_the_size():
    assert selected([entry("a", [1]), entry("b", [2]), entry("c", [3])], 1) == ["a", "b", "c"]


def test_options_come_before_other_behaviours_and_a_minimal_suite_has_neither():
    entries = [entry("all", [1, 2]), entry("pair", [1], BehaviourKind.PAIR), entry("-a", [1], BehaviourKind.OPTION)]
    assert selected(entries, None) == ["all"]
    assert selected(entries, 2) == ["all", "-a"]
    assert selected(entries, 800) == ["all", "pair", "-a"]


def test_options_are_tested_even_if_coverage_alone_needs_more_than_the_size():
    needed = [entry(f"line {number}", [number]) for number in range(30)]
    pairs = [entry(f"pair {number}", [1], BehaviourKind.PAIR) for number in range(5)]
    chosen = selected([*needed, *pairs, entry("-a", [1], BehaviourKind.OPTION)], 20)
    assert "-a" in chosen and len(chosen) == 30 + 2


def test_only_a_few_tests_may_expect_the_same():
    entries = [entry(f"input {number}", [1], BehaviourKind.INPUT, stdout=b"same") for number in range(10)]
    assert len(selected(entries, 800)) == MAX_SAME_EXPECTATION


def test_fewer_still_may_expect_the_same_for_one_first_argument():
    entries = [entry(f"input {number}", [1], BehaviourKind.INPUT, stdout=b"same") for number in range(10)]
    entries = [replace(each, case=Case((Step((b"list", each.id.encode())),))) for each in entries]
    assert len(selected(entries, 800)) == MAX_SAME_FOR_STUB


def test_a_repeated_expectation_is_passed_over_once_a_stub_passes_enough():
    entries = [entry(f"{n} {copy}", [1], BehaviourKind.INPUT, stdout=b"%d" % n) for n in range(100) for copy in "ab"]
    assert len(selected(entries, 800)) == 100 + MIN_STUB_PASSES // 2
    assert len(selected(entries[:80], 800)) == 40 + 2  # a stub passes 4 of these, which is under a tenth


@pytest.mark.parametrize("size", [None, 1])
def test_a_pinned_case_is_always_selected(size):
    assert selected([entry("all", [1, 2]), entry("mine", [1], reason="pinned")], size) == ["all", "mine"]


@pytest.mark.parametrize("command", ["run", "freeze"])
@pytest.mark.parametrize(
    ("flags", "message"),
    [(["--tests", 0], "tests: should be greater than or equal to 1"), (["--tests", 5, "--minimal"], "not both")],
)
def test_a_bad_size_is_a_usage_error(command, flags, message, tmp_path):
    done = invoke(command, "tool.toml", *flags, cwd=tmp_path)
    assert done.returncode == 2
    assert message in done.stderr


@pytest.fixture
def task(tmp_path):
    return write_task(tmp_path, {"tool.c": SCALER, "MANUAL": MANUAL}, more='[program]\ndocs = ["MANUAL"]\n')


def add(task, *cases, flags=()):
    """Returns the line that is printed for each case."""
    cases_file = write_cases(task.with_name("cases.jsonl"), *cases)
    return invoke("add", task, cases_file, *flags, cwd=task.parent).stdout.splitlines()


def freeze(task, *flags):
    result = json.loads(invoke("freeze", task, "--json", "--jobs", 1, *flags, cwd=task.parent).stdout)
    return read_suite(task.parent / result["suite"])


@pytest.mark.slow
def test_the_size_holds_until_another_is_given(task):
    assert add(task, PLAIN, DOUBLE, TRIPLE)[1] == "double: kept: no new line, but 1 new behaviour"
    for flags, size, tests in [((), 800, 3), (("--tests", 2), 2, 2), ((), 2, 2), (("--minimal",), None, 1)]:
        suite = freeze(task, *flags)
        assert (suite.manifest["size"], len(suite.tests)) == (size, tests)
    settings = {"time": 0, "jobs": 1, "out": task.with_name("fuzzgen-out")}
    assert fuzzgen.run(task, **settings).tests == 1
    assert fuzzgen.run(task, tests=3, **settings).tests == 3


@pytest.mark.slow
def test_keep_makes_a_test_of_a_case_with_no_gain(task):
    refusal = add(task, PLAIN, IDLE)[1]
    assert "no-gain" in refusal
    assert "--keep" in refusal
    assert add(task, IDLE, flags=["--keep"]) == ["idle: kept: no new line (pinned)"]
    (test,) = (test for test in freeze(task, "--minimal").tests if test.reason == "pinned")
    assert test.case.steps[0].stdin == IDLE["stdin"].encode()


@pytest.mark.slow
def test_an_authored_case_on_known_code_is_kept_if_its_arguments_and_result_are_new(task):
    lines = add(task, PLAIN, {"name": "other result", "args": ["out"]}, {"name": "same result", "args": ["put"]})
    assert ["no-gain" in line for line in lines[:3]] == [False, False, True]


@pytest.mark.slow
def test_a_run_counts_the_given_cases_that_it_passed_over(task):
    corpus = write_cases(task.with_name("cases.jsonl"), PLAIN, IDLE, DOUBLE)
    command = ("run", task, "--corpus", corpus, "--time", 0, "--jobs", 1)
    assert "passed over 1 of its cases" in invoke(*command, cwd=task.parent).stdout
    assert json.loads(invoke(*command, "--json", cwd=task.parent).stdout)["passed_over"] == 1


@pytest.mark.slow
def test_the_agent_is_briefed_on_the_options_that_have_no_test(task):
    add(task, PLAIN, DOUBLE)
    settings = Settings(out=task.with_name("fuzzgen-out"))
    model = Model("any", supports_tools=True)
    with open_workspace(load_task(task), settings, fuzzgen.Watcher(), exclusive=False) as workspace:
        context = workspace.proposer_context(CampaignBudget(settings, workspace.corpus.metadata), seed=0, examples=True)
        instructions, briefing = Conversation(ToolContext.of(context), context.manual, model).request().messages
    assert "catch a hurried rewrite" in instructions["content"]
    assert "change the result:\n<data>\n--triple\n</data>" in briefing["content"]


@pytest.mark.slow
def test_an_mcp_client_is_shown_the_options_that_have_no_test(task):
    with open_service(load_task(task), Settings(out=task.with_name("out")), fuzzgen.Watcher()) as service:
        assert "catch a hurried rewrite" in service.instructions
        assert "--double, --triple" in service.call("gaps", {}).result().text
        assert "1 new behaviour [double]" in service.call("try_cases", {"cases": [PLAIN, DOUBLE]}).result().text
        untested = service.call("gaps", {}).result().text.partition("with no test")[2]
        assert "--triple" in untested
        assert "--double" not in untested
