"""A model that is paid for and gains nothing is asked differently, and then stopped with the cause."""

import json
import re

import pytest
from agent_driver import ANTHROPIC, AZURE, GEMINI, OLLAMA, OPENAI, OPENROUTER, RESPONSES, RIGHT, TRY_RIGHT, WRONG
from agent_driver import keys as keys
from agent_driver import loopback_only as loopback_only
from agent_driver import shared_workspace as shared_workspace
from agent_driver import start_agent as start_agent
from agent_driver import task as task
from conftest import cli
from scripted_model import Fail, Hang, Say, cases, scripted_model
from wire_formats import output_limit

from fuzzgen.proposers.agent import client

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("loopback_only")]

every_format = pytest.mark.parametrize("model", [ANTHROPIC, OPENAI, RESPONSES, GEMINI, OPENROUTER, AZURE, OLLAMA])

ONLY_THINKING = Say(thinking="Let me see.", cut_off=True)
CUT_CALL = Say(calls=(("try_cases", '{"cases": [{"name": "unfini'),), cut_off=True)


def batch_size(request):
    return int(re.search(r"(?:try about|list of up to) (\d+) cases", json.dumps(request))[1])


def assert_stops(driver, reason, words):
    """The agent makes three different calls, is charged for them, and then says why it stops."""
    assert driver.steps(20) == reason
    assert len(driver.script.requests) == 3
    assert driver.script.requests[0] != driver.script.requests[1]
    assert driver.spent.input_tokens + driver.spent.output_tokens >= driver.script.tokens
    assert "nothing was gained in 3 calls" in driver.messages[-1] and words in driver.messages[-1]


@every_format
def test_a_model_has_room_to_think_beside_its_cases(start_agent, model):
    driver = start_agent(lambda sent: TRY_RIGHT if output_limit(sent) >= 12_000 else ONLY_THINKING, model=model)
    driver.step()
    assert driver.kept == ["right answer"]


@every_format
def test_replies_that_hold_only_thinking_end_after_three_calls(start_agent, model):
    driver = start_agent(ONLY_THINKING, model=model)
    assert_stops(driver, "only-thinking", "only thinking: give a lower --effort")
    sizes = [batch_size(request) for request in driver.script.requests]
    assert sizes[0] > sizes[1] > sizes[2]
    assert "Think briefly" in driver.script.request_text(1)


@pytest.mark.parametrize(
    ("model", "less_thinking"),
    [
        (ANTHROPIC, '"effort": "low"'),
        (RESPONSES, '"effort": "low"'),
        (GEMINI, '"thinkingBudget": 1024'),
        (OPENROUTER, '"reasoning_effort": "low"'),
        (OLLAMA, '"think": false'),
    ],
)
def test_the_effort_is_lowered_after_the_first_reply_that_only_thinks(start_agent, model, less_thinking):
    driver = start_agent(lambda sent: TRY_RIGHT if less_thinking in json.dumps(sent) else ONLY_THINKING, model=model)
    driver.steps(2)
    assert (driver.kept, len(driver.script.requests)) == (["right answer"], 2)


def test_a_model_that_takes_no_effort_gets_more_room(start_agent):
    driver = start_agent(lambda sent: cases(RIGHT) if output_limit(sent) > 20_000 else ONLY_THINKING)
    driver.steps(2)
    assert (driver.kept, len(driver.script.requests)) == (["right answer"], 2)


@every_format
def test_calls_that_are_always_cut_off_end_after_three(start_agent, model):
    driver = start_agent(CUT_CALL, model=model)
    assert_stops(driver, "cut-off", "cut off at the output limit")


def test_a_cut_off_anthropic_call_makes_the_batch_smaller_and_the_warning_outlasts_a_new_briefing(start_agent):
    partly_cut = Say(calls=(("try_cases", {"cases": [WRONG]}), *CUT_CALL.calls), cut_off=True)
    driver = start_agent(CUT_CALL, partly_cut, TRY_RIGHT, model=ANTHROPIC)
    assert driver.steps(3) is None
    assert driver.kept == ["wrong answer", "right answer"]
    assert [batch_size(request) for request in driver.script.requests] == [75, 37, 18]
    assert len(driver.script.requests[2]["messages"]) == 1
    assert ["was cut off" in driver.script.request_text(number) for number in range(3)] == [False, True, True]


def test_after_two_cut_off_anthropic_calls_cases_are_asked_for_as_text_and_the_whole_ones_are_kept(start_agent):
    cut_text = Say(json.dumps({"cases": [RIGHT, WRONG]})[:-9], cut_off=True)
    driver = start_agent(lambda sent: CUT_CALL if "tools" in sent else cut_text, model=ANTHROPIC)
    assert driver.steps(3) is None
    assert driver.kept == ["right answer"]


@pytest.mark.parametrize("model", [ANTHROPIC, OPENAI, RESPONSES, GEMINI, OPENROUTER])
def test_a_refusal_is_quoted(start_agent, model):
    driver = start_agent(Say(refusal="I will not fuzz."), model=model)
    assert_stops(driver, "declined", "SAFETY" if model == GEMINI else "I will not fuzz.")
    assert "ordinary regression testing" in driver.script.request_text(1)


def test_azures_content_filter_is_a_refusal(start_agent):
    message = "The response was filtered due to the prompt triggering Azure OpenAI's content management policy."
    driver = start_agent(Fail(400, body={"error": {"code": "content_filter", "message": message}}), model=AZURE)
    assert_stops(driver, "declined", "content management policy")


@pytest.mark.parametrize(
    ("model", "reply", "words"),
    [
        (ANTHROPIC, Say(), "the reply was empty"),
        (OPENAI, Say("What \x1b[2Jshould I do?"), "should I do?"),
        (OPENAI, Say(calls=(("shell", {}),)), "There is no tool 'shell'"),
        (OPENAI, cases({"args": ["x"], "files": {"../up": ""}}), "none of its cases was valid"),
        (GEMINI, Say(calls=(("try_cases", "{broken"),)), "MALFORMED_FUNCTION_CALL"),
    ],
)
def test_unusable_replies_are_described(start_agent, model, reply, words):
    driver = start_agent(reply, model=model)
    assert_stops(driver, "unusable", words)
    assert "\x1b" not in driver.messages[-1]


def test_a_model_that_cannot_call_tools_is_asked_for_text(start_agent):
    driver = start_agent(lambda sent: Say("Hmm.") if "tools" in sent else cases(RIGHT), model=OPENAI)
    assert driver.steps(3) is None
    assert driver.kept == ["right answer"]


def test_cases_that_gain_nothing_end_after_three_calls_and_a_gain_starts_the_count_again(start_agent):
    driver = start_agent(Say("Hmm."), Say("Hmm."), cases(WRONG))
    assert driver.steps(20) == "stalled"
    assert (driver.kept, len(driver.script.requests)) == (["wrong answer"], 6)
    assert "Change your approach" in driver.script.request_text()
    assert "reached nothing new" in driver.messages[-1]


def test_a_model_that_only_reads_is_told_in_the_third_call_to_try_cases(start_agent):
    reads = [Say(calls=(("read", {"path": "main.c", "line": line}),)) for line in range(1, 20)]
    driver = start_agent(*reads, model=ANTHROPIC)
    assert driver.steps(20) == "only-reading"
    told = ["Try cases in your next reply" in json.dumps(request) for request in driver.script.requests]
    assert told == [False] * 2 + [True] * 4
    assert "only looked things up" in driver.messages[-1]


def test_calls_that_time_out_end_after_three(start_agent, monkeypatch):
    driver = start_agent(Hang(), model=ANTHROPIC)
    monkeypatch.setattr(client, "CALL_SECONDS", 1.0)
    assert_stops(driver, "provider-down", "timed out")
    assert all(entry["estimated"] and entry["dollars"] > 0 for entry in driver.log[1:])


def test_the_summary_names_the_cause_and_a_run_with_another_effort_goes_on(task, tmp_path, keys):
    def reply(sent):
        return TRY_RIGHT if "thinking" not in sent else ONLY_THINKING

    with scripted_model(reply) as script:
        command = ("run", task, "--model", ANTHROPIC, "--api-base", script.url, "--minimal", "--jobs", 1)
        first = cli(*command, "--target", 100, "--out", tmp_path)
        calls = len(script.requests)
        second = cli(*command, "--target", 100, "--out", tmp_path, "--effort", "none", "--json")
    assert calls == 3
    assert "(stopped: only-thinking)" in first.stdout and "give a lower --effort" in first.stdout
    result = json.loads(second.stdout)
    assert (result["stop_reason"], result["model_stop_detail"]) == ("target", None)
