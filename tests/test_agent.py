"""The agent, through the real litellm, against a scripted server and a real program."""

import json
import os
import subprocess
import sys
import threading
import time
from dataclasses import replace

import pytest
from agent_driver import ANTHROPIC, KEY, OPENAI, RIGHT, TRY_RIGHT, UNKNOWN, WRONG, write_quiz
from agent_driver import keys as keys
from agent_driver import shared_workspace as shared_workspace
from agent_driver import start_agent as start_agent
from agent_driver import task as task
from scripted_model import Fail, Hang, Say, cases, scripted_model

import fuzzgen
from fuzzgen.errors import InputError
from fuzzgen.fuzzer.budget import CampaignBudget
from fuzzgen.fuzzer.settings import Settings
from fuzzgen.proposers.agent import Agent, client, connect, generators, setbacks
from fuzzgen.proposers.agent.tools import TOOLS
from fuzzgen.report import write_index
from fuzzgen.suite.folder import read_suite

pytestmark = pytest.mark.slow

both_formats = pytest.mark.parametrize("model", [OPENAI, ANTHROPIC])


def test_importing_the_agent_does_not_import_litellm():
    code = "import sys, fuzzgen.proposers.agent; sys.exit('litellm' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_the_model_is_told_what_each_case_gained_or_why_it_was_refused(start_agent):
    driver = start_agent(cases(WRONG, WRONG, {"args": ["x"], "files": {"../up": ""}}), Say("Done."))
    driver.steps(2)
    assert driver.kept == ["wrong answer"]
    assert driver.spent.runs == 2
    assert "capital city of France" in driver.script.request_text(0)
    answer = driver.script.requests[1]["messages"][-1]["content"]
    for words in (
        "1. kept: +",
        "exited with status 3",
        "stderr: Wrong.",
        "2. refused (no-gain)",
        "3. refused (invalid)",
    ):
        assert words in answer


def test_the_model_may_give_up_only_after_it_has_tried_cases(start_agent):
    driver = start_agent(Say("DONE"), Say("DONE"), cases(WRONG), Say("Hmm."), Say("Done."))
    assert driver.steps(10) == "done"
    assert ["word DONE" in driver.script.request_text(number) for number in range(5)] == [False] * 3 + [True] * 2


def test_the_first_request_shows_no_part_of_a_document_twice(start_agent):
    driver = start_agent(Say("Hello."))
    driver.steps(1)
    text = driver.script.request_text(0)
    assert text.count("capital city of France") == 1
    assert {text.count(f"Line {number} of a long") for number in range(500)} == {1}


@both_formats
def test_tools_are_called_and_answered_in_the_providers_format(start_agent, model):
    calls = (("gaps", {}), ("read", {"path": "main.c", "line": 4, "count": 1}), ("search", {"text": "A QUIZ"}))
    driver = start_agent(TRY_RIGHT, Say(calls=calls), Say("Done."), model=model)
    driver.steps(3)
    assert driver.kept == ["right answer"]
    assert len(driver.script.requests[0]["tools"]) == len(TOOLS)
    for words in ('>13 fputs("Wrong.', "4     while (*text)", "doc/MANUAL:3: A quiz."):
        assert words in driver.script.request_text()
    assert driver.spent.input_tokens + driver.spent.output_tokens == driver.script.tokens
    assert 0 < driver.spent.dollars == pytest.approx(sum(entry["dollars"] for entry in driver.log))
    assert ("cache_control" in json.dumps(driver.script.requests[0])) == (model == ANTHROPIC)


def test_no_tool_reads_outside_the_source_or_what_is_withheld(start_agent, task):
    paths = [str(task.parent / "outside"), "../outside", "doc/../../outside", ".env", "samples/one"]
    calls = [("read", {"path": path}) for path in paths] + [
        ("search", {"text": text}) for text in ("private", "upstream")
    ]
    driver = start_agent(Say(calls=calls), Say("Done."), model=OPENAI, examples=False)
    driver.steps(2)
    text = driver.script.request_text()
    assert (text.count("The source has no"), text.count("No line holds")) == (5, 2)
    assert "private words" not in text and "upstream sample" not in text


@both_formats
def test_unusable_replies_are_answered_and_the_run_goes_on(start_agent, model):
    wrong_calls = Say(calls=(("shell", {}), ("read", {"line": "x"})))
    driver = start_agent(Say(), Say(calls=(("gaps", {}),)), wrong_calls, TRY_RIGHT, model=model)
    assert driver.steps(4) is None
    assert driver.kept == ["right answer"]
    for words in ("held no case", "There is no tool 'shell'", "path: is missing"):
        assert words in driver.script.request_text(3)


@both_formats
def test_a_cut_off_reply_gives_its_whole_cases_and_the_model_is_told(start_agent, model):
    cut = json.dumps({"cases": [RIGHT, WRONG]})[:-9]
    reply = Say(calls=(("try_cases", cut),), cut_off=True) if model == OPENAI else Say(cut, cut_off=True)
    driver = start_agent(reply, Say("Done."), model=model)
    driver.steps(2)
    assert driver.kept == ["right answer"]
    assert "was cut off" in driver.script.request_text()


def test_malformed_arguments_go_back_as_valid_json(start_agent):
    driver = start_agent(Say(calls=(("read", '{"path": "main'),)), Say("Done."), model=OPENAI)
    driver.steps(2)
    assert json.loads(driver.script.requests[1]["messages"][2]["tool_calls"][0]["function"]["arguments"]) == {}


def generate_call(code, **more):
    return Say(calls=(("generate", {"code": code, **more}),))


@both_formats
def test_a_generator_is_drawn_from_many_times_and_the_best_cases_are_kept(start_agent, model):
    words = 'st.tuples(st.sampled_from(["Pa", "Ly"]), st.sampled_from(["ris", "on"])).map("".join)'
    code = f'cases = st.fixed_dictionaries({{"args": st.tuples({words}), "stdin": st.binary()}})'
    driver = start_agent(generate_call(code, draws=400), Say("Done."), model=model)
    driver.steps(2)
    assert driver.context.corpus.coverage.lines.percent == 100
    assert driver.spent.runs > 200 and len(driver.kept) == 2


YIELD_ONE_CASE = 'def cases():\n    yield {"name": "right answer", "args": ["Paris"]}\n    '


@pytest.mark.parametrize(
    ("bad_code", "text"),
    [
        ("while True: pass", "stopped after 3 seconds"),
        ("while True: print('x' * 99999)", "stopped after writing"),
        ("yield {'stdin': 'x' * (1 << 31)}", "MemoryError"),
        ("yield {'args': [open(OUTSIDE).read()]}", "FileNotFoundError"),
        ("open(OUTSIDE + '.new', 'w')", "FileNotFoundError"),
        ("import socket; socket.create_connection(('127.0.0.1', PORT))", "ConnectionRefusedError"),
        ("import os; yield {'args': [os.environ['OPENAI_API_KEY']]}", "KeyError"),
    ],
)
def test_a_generator_that_loops_floods_or_tries_to_leave_is_stopped(start_agent, task, monkeypatch, bad_code, text):
    monkeypatch.setattr(generators, "SECONDS", 3.0 if "seconds" in text else 60.0)

    def reply(_):
        places = f"OUTSIDE, PORT = {str(task.parent / 'outside')!r}, {driver.script.url.rpartition(':')[2]}\n"
        return generate_call(places + YIELD_ONE_CASE + bad_code)

    driver = start_agent(reply, Say("Done."), model=OPENAI)
    driver.steps(2)
    assert driver.kept == ["right answer"]
    assert text in driver.script.request_text()
    assert not (task.parent / "outside.new").exists()


@both_formats
def test_a_server_that_rejects_tools_and_schemas_is_asked_in_plain_text(start_agent, model):
    forms = {"tools", "response_format", "output_format", "output_config"}
    driver = start_agent(lambda sent: Fail(400) if forms & set(sent) else cases(RIGHT), model=model)
    driver.steps(4)
    assert driver.kept == ["right answer"]


def test_context_is_bounded_and_its_prefix_never_changes(start_agent, monkeypatch):
    monkeypatch.setattr(setbacks, "MAX_LOOKUPS", 20)
    reads = [
        Say(json.dumps({"tool": "read", "arguments": {"path": "doc/HISTORY", "line": n, "count": 20}}))
        for n in range(1, 30)
    ]
    driver = start_agent(*reads, window=8192)
    assert driver.steps(100) == "only-reading"
    requests = driver.script.requests
    assert all(len(json.dumps(sent["messages"])) / 3 + sent["max_tokens"] <= 8192 for sent in requests)
    assert all(sent["messages"][0] == requests[0]["messages"][0] for sent in requests)
    assert requests[2]["messages"][:4] == requests[1]["messages"]
    assert "capital city of France" in driver.script.request_text()


@both_formats
def test_a_request_that_is_too_long_is_sent_again_shorter(start_agent, model):
    driver = start_agent(
        lambda sent: Fail(400, "prompt is too long") if len(str(sent)) > 15_000 else TRY_RIGHT, model=model
    )
    driver.steps(5)
    assert driver.kept == ["right answer"]
    assert "too-long" in driver.log[1]["error"]


@both_formats
def test_rate_limits_and_overload_are_waited_out_at_no_cost(start_agent, model):
    driver = start_agent(Fail(429, retry_after=0.3), Fail(529), Fail(500), TRY_RIGHT, model=model)
    started = time.monotonic()
    assert driver.step() is None
    assert time.monotonic() - started > 0.3
    assert driver.kept == ["right answer"]
    assert driver.spent.input_tokens + driver.spent.output_tokens == driver.script.tokens


@both_formats
def test_a_call_that_times_out_is_tried_again_and_is_still_charged(start_agent, monkeypatch, model):
    driver = start_agent(Hang(), cases(RIGHT), model=model)
    monkeypatch.setattr(client, "CALL_SECONDS", 1.0)
    driver.steps(2)
    assert driver.kept == ["right answer"]
    assert driver.log[1]["estimated"] and driver.spent.output_tokens > driver.script.requests[0]["max_tokens"]


@pytest.mark.parametrize(
    ("status", "stop_reason"), [(503, "provider-down"), (401, "provider-refused"), (400, "provider-refused")]
)
@both_formats
def test_the_agent_gives_up_on_a_failing_provider_and_never_repeats_the_key(start_agent, status, stop_reason, model):
    driver = start_agent(Fail(status, f"no service for {KEY}"), model=model)
    assert driver.steps(10) == stop_reason
    assert len(driver.script.requests) <= client.ATTEMPTS
    assert "no service" in driver.messages[-1] and "no service" in driver.log[-1]["error"]
    assert KEY not in str([driver.messages, driver.log])


@both_formats
@pytest.mark.parametrize(("flags", "stop_reason"), [({"tokens": 20_000}, "tokens"), ({"cost": 0.1}, "cost")])
def test_budgets_are_used_and_never_passed_even_when_a_run_is_resumed(
    start_agent, monkeypatch, model, flags, stop_reason
):
    monkeypatch.setattr(setbacks, "MAX_LOOKUPS", 100)
    driver = start_agent(
        *(Say(calls=(("read", {"path": "doc/HISTORY", "line": n}),)) for n in range(1, 30)), model=model, **flags
    )
    assert driver.steps(100) == stop_reason
    assert 0.5 < (driver.script.tokens if stop_reason == "tokens" else driver.spent.dollars) / flags[stop_reason] <= 1

    calls = len(driver.script.requests)
    budget = CampaignBudget(Settings(**flags), driver.context.corpus.metadata)
    resumed = Agent(replace(driver.context, budget=budget), connect(model, driver.script.url))
    assert next(filter(None, (driver.step(resumed) for _ in range(20)))) == stop_reason
    assert len(driver.script.requests) == calls


def test_a_reply_without_a_count_is_never_free(start_agent):
    driver = start_agent(Say("Done.", counted=False))
    driver.step()
    assert driver.spent.input_tokens + driver.spent.output_tokens > driver.script.tokens
    assert driver.log[-1]["dollars"] is None


def test_a_model_of_unknown_price_has_a_million_tokens(start_agent):
    driver = start_agent()
    assert (
        CampaignBudget(Settings(), driver.context.corpus.metadata, priced=False).tokens_left() + driver.script.tokens
        == 1_000_000
    )


def test_no_more_cases_are_tried_than_runs_are_left(start_agent):
    driver = start_agent(cases(WRONG, RIGHT), runs=1)
    driver.step()
    assert driver.kept == ["wrong answer"]


@pytest.mark.parametrize("reply", [Hang(), Fail(429, retry_after=60)], ids=["calling", "backing off"])
def test_stopping_ends_a_wait_at_once(start_agent, reply):
    driver = start_agent(reply)
    threading.Timer(0.5, driver.context.budget.stopping.set).start()
    started = time.monotonic()
    assert driver.step() is None
    assert time.monotonic() - started < 5


def test_nothing_is_proposed_once_the_run_is_stopping(start_agent):
    driver = start_agent(lambda _: driver.context.budget.stopping.set() or cases(RIGHT))
    driver.step()
    assert (len(driver.script.requests), driver.kept) == (1, [])


@both_formats
@pytest.mark.parametrize(("status", "advice"), [(401, "API key"), (404, "no such model")])
def test_a_bad_key_or_name_fails_before_the_build(task, tmp_path, keys, model, status, advice):
    with scripted_model(greeting=Fail(status, f"not for {KEY}")) as script, pytest.raises(InputError) as error:
        fuzzgen.run(task, out=tmp_path / "out", model=model, api_base=script.url)
    assert advice in str(error.value) and KEY not in str(error.value)
    assert not (tmp_path / "out").exists()


def test_a_missing_key_is_named_unless_the_server_is_the_users_own(monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    with scripted_model() as script:
        monkeypatch.setenv("OPENAI_BASE_URL", script.url)
        with pytest.raises(InputError, match="OPENAI_API_KEY"):
            connect(OPENAI, None)
        assert connect(UNKNOWN, script.url).probe_usage.output_tokens == 1


def test_a_name_without_a_provider_is_refused():
    with scripted_model() as script, pytest.raises(InputError, match="PROVIDER/MODEL"):
        connect("nonesuch", script.url)


@pytest.mark.parametrize(("model", "priced"), [(OPENAI, True), (UNKNOWN, False), ("anthropic/scripted", False)])
def test_a_provider_that_is_down_connects_and_an_unknown_price_is_not_zero(keys, model, priced):
    with scripted_model(greeting=Fail(503)) as script:
        assert connect(model, script.url).priced == priced


def test_a_run_freezes_the_models_case_beside_those_of_search(task, tmp_path, keys):
    with scripted_model(cases(RIGHT, WRONG)) as script:
        result = fuzzgen.run(task, out=tmp_path, model=UNKNOWN, api_base=script.url, target=100, time=60, jobs=1)
    assert ("right answer", "agent") in [(test.case.name, test.case.origin) for test in read_suite(result.suite).tests]
    assert (result.lines.percent, result.cost) == (100, None)
    assert json.loads(result.report.with_name("summary.json").read_text())["cost"] is None
    assert "Lines over tokens" in result.report.read_text()
    assert "<b>unknown</b>" in write_index(tmp_path).read_text()


@both_formats
def test_search_finishes_the_run_when_the_provider_stays_down(task, keys, model):
    with scripted_model(Fail(503), greeting=Fail(503)) as script:
        result = fuzzgen.run(
            task, out=task.parent / "out", fresh=True, model=model, api_base=script.url, time=3, jobs=1
        )
    assert result.tests > 0
    assert (result.model_stop_reason, result.input_tokens) == ("provider-down", 0)


@both_formats
def test_the_time_budget_ends_a_call_that_never_returns(task, keys, model):
    with scripted_model(Hang()) as script:
        result = fuzzgen.run(
            task, out=task.parent / "out", fresh=True, model=model, api_base=script.url, time=2, jobs=1
        )
    assert (result.stop_reason, result.model_stop_reason, len(script.requests)) == ("time", "time", 1)
    resumed = fuzzgen.run(task, out=task.parent / "out", time=1, jobs=1)
    assert (resumed.seconds, resumed.executions) == (result.seconds, result.executions)


@pytest.mark.skipif("FUZZGEN_TEST_API_BASE" not in os.environ, reason="needs a real model: see docs/agent.md")
def test_a_real_model_has_a_case_of_its_own_kept(tmp_path):
    model, address = os.environ.get("FUZZGEN_TEST_MODEL", "openai/local"), os.environ["FUZZGEN_TEST_API_BASE"]
    out, budget = tmp_path / "out", {"tokens": 15_000, "cost": 0.25, "target": 100, "jobs": 1}
    assert fuzzgen.run(write_quiz(tmp_path), model=model, api_base=address, out=out, **budget).origins.get("agent")
