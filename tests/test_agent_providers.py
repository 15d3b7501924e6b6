"""What is particular to each provider's requests, errors and prices, through litellm and in that provider's format."""

import json
import os
import subprocess
import sys
from importlib.metadata import distributions

import pytest
from agent_driver import ANTHROPIC, AZURE, GEMINI, OLLAMA, OPENAI, OPENROUTER, RESPONSES, RIGHT, TRY_RIGHT, UNKNOWN
from agent_driver import keys as keys
from agent_driver import loopback_only as loopback_only
from agent_driver import shared_workspace as shared_workspace
from agent_driver import start_agent as start_agent
from agent_driver import task as task
from scripted_model import Fail, Say, cases, scripted_model
from wire_formats import output_limit

from fuzzgen.errors import InputError
from fuzzgen.fuzzer.settings import parse_settings
from fuzzgen.proposers.agent import client, connect, setbacks

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("loopback_only")]

PRICE = (3.0, 15.0)
LOOK = ("read", {"path": "main.c"})


def anthropic_error(message):
    return Fail(400, body={"type": "error", "error": {"type": "invalid_request_error", "message": message}})


def gemini_quota_error(quota):
    details = [
        {"@type": "type.googleapis.com/google.rpc.QuotaFailure", "violations": [{"quotaId": quota}]},
        {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "37s"},
    ]
    message = "You exceeded your current quota, please check your plan and billing details."
    error = {"code": 429, "message": message, "status": "RESOURCE_EXHAUSTED", "details": details}
    return Fail(429, retry_after=None, body={"error": error})


OPENAI_QUOTA = {"message": "You exceeded your quota.", "type": "insufficient_quota", "code": "insufficient_quota"}
out_of_credit = pytest.mark.parametrize(
    ("model", "failure"),
    [
        (ANTHROPIC, anthropic_error("Your credit balance is too low to access the Anthropic API.")),
        (OPENAI, Fail(429, body={"error": OPENAI_QUOTA})),
        (RESPONSES, Fail(429, body={"error": OPENAI_QUOTA})),
        (GEMINI, gemini_quota_error("GenerateRequestsPerDayPerProjectPerModel-FreeTier")),
        (OPENROUTER, Fail(402, body={"error": {"code": 402, "message": "Insufficient credits."}})),
    ],
)


@out_of_credit
def test_no_credit_fails_the_key_check(keys, model, failure):
    with scripted_model(greeting=failure) as script, pytest.raises(InputError, match="out of credit"):
        connect(model, script.url)


@out_of_credit
def test_no_credit_during_a_run_is_not_retried(start_agent, model, failure):
    driver = start_agent(failure, model=model)
    assert driver.steps(10) == "provider-no-credit"
    assert len(driver.script.requests) == 1
    assert "out of credit" in driver.messages[-1]


def test_geminis_retry_delay_is_taken_from_the_body(start_agent, monkeypatch):
    waits = []
    monkeypatch.setattr(client.ModelClient, "_sleep", lambda _, seconds: waits.append(seconds))
    driver = start_agent(gemini_quota_error("GenerateRequestsPerMinutePerProjectPerModel"), TRY_RIGHT, model=GEMINI)
    driver.step()
    assert (waits, driver.kept) == ([37], ["right answer"])


@pytest.mark.parametrize(
    ("model", "effort", "sent"),
    [
        (ANTHROPIC, None, '"effort": "medium"'),
        (ANTHROPIC, "high", '"effort": "high"'),
        (RESPONSES, "low", '"effort": "low"'),
        (GEMINI, "high", '"thinkingBudget": 4096'),
        (OPENROUTER, "high", '"reasoning_effort": "high"'),
        (OLLAMA, "none", '"think": false'),
    ],
)
def test_the_effort_is_sent(start_agent, model, effort, sent):
    driver = start_agent(TRY_RIGHT, model=model, effort=effort)
    driver.step()
    assert sent in json.dumps(driver.script.requests[0])


def test_an_effort_that_cannot_be_sent_is_reported(start_agent):
    assert "--effort is ignored" in start_agent(model=OPENAI, effort="high").messages[0]


def test_an_effort_that_the_server_refuses_is_left_out(start_agent):
    refused = Fail(400, body={"error": '"scripted" does not support thinking'})
    driver = start_agent(lambda sent: refused if "think" in sent else TRY_RIGHT, model=OLLAMA, effort="high")
    driver.steps(2)
    assert driver.kept == ["right answer"] and "tools" in driver.script.requests[1]


def test_an_output_limit_that_the_server_refuses_is_lowered(start_agent):
    refused = Fail(400, "max_tokens is too large: this model supports at most 4096 completion tokens")
    driver = start_agent(lambda sent: refused if output_limit(sent) > 4096 else cases(RIGHT))
    driver.steps(3)
    assert driver.kept == ["right answer"]


def spend_until_stopped(start_agent, monkeypatch, model, reply_fields, **settings):
    """Runs a model that writes much and never gains, with ten cents."""
    monkeypatch.setattr(setbacks, "MAX_SETBACKS", 100)
    server = {"greeting": Say("Hi", **reply_fields), **settings.pop("server", {})}
    driver = start_agent(Say("words " * 1000, **reply_fields), model=model, server=server, cost=0.1, **settings)
    assert driver.steps(100) == "cost"
    assert not any("cannot hold" in message for message in driver.messages)
    return driver


@pytest.mark.parametrize("listed", [{}, {"pricing": {"prompt": "0.000003", "completion": "0.000015"}}])
def test_the_cost_that_openrouter_reports_is_booked_and_limited(start_agent, monkeypatch, listed):
    driver = spend_until_stopped(start_agent, monkeypatch, OPENROUTER, {"price": PRICE}, server={"listed": listed})
    assert driver.spent.dollars == pytest.approx(driver.script.dollars)
    assert 0.05 < driver.script.dollars <= 0.1


def test_an_azure_deployment_is_priced_as_the_model_that_answers(start_agent, monkeypatch):
    driver = spend_until_stopped(start_agent, monkeypatch, AZURE, {"model": "gpt-4o-2024-08-06"})
    spent = driver.spent
    assert 0.05 < spent.dollars <= 0.1
    assert spent.dollars == pytest.approx((spent.input_tokens * 2.5 + spent.output_tokens * 10) / 1e6)


@pytest.mark.parametrize("model", [UNKNOWN, AZURE, ANTHROPIC])
def test_a_given_price_is_used(start_agent, monkeypatch, model):
    spent = spend_until_stopped(start_agent, monkeypatch, model, {}, price="2,20").spent
    assert 0.05 < spent.dollars <= 0.1
    assert spent.dollars == pytest.approx((spent.input_tokens * 2 + spent.output_tokens * 20) / 1e6)


@pytest.mark.parametrize("model", [UNKNOWN, AZURE, OPENROUTER])
def test_an_unknown_price_is_reported_before_the_first_request(start_agent, model):
    driver = start_agent(model=model)
    assert "--cost cannot hold: give --price" in driver.messages[0]
    assert driver.script.requests == []


@pytest.mark.parametrize("given", [{"price": text} for text in ("3", "3,x", "-1,2", "nan,1")] + [{"effort": "most"}])
def test_a_bad_price_or_effort_is_refused(given):
    with pytest.raises(InputError, match=next(iter(given))):
        parse_settings(**given)


@pytest.mark.parametrize(
    ("model", "body"),
    [
        (ANTHROPIC, {"type": "message", "usage": {"input_tokens": 900, "output_tokens": 700}}),
        (OPENAI, {"choices": None, "usage": {"prompt_tokens": 900, "completion_tokens": 700}}),
        (GEMINI, {"candidates": [{"content": 7}], "usageMetadata": {"promptTokenCount": 900, "totalTokenCount": 1600}}),
    ],
)
def test_a_billed_reply_that_litellm_cannot_read_is_booked(start_agent, model, body):
    driver = start_agent(Fail(200, body=body), model=model)
    assert driver.steps(10) == "unusable"
    assert [(entry["input_tokens"], entry["output_tokens"]) for entry in driver.log[1:]] == [(900, 700)] * 3
    assert all(entry["dollars"] > 0 for entry in driver.log)
    assert "could not be read" in driver.messages[-1]


def test_an_output_limit_that_is_reported_as_an_error_is_booked_in_full(start_agent):
    message = "Could not finish the message because max_tokens or model output limit was reached."
    driver = start_agent(Fail(400, message), model=OPENAI)
    assert driver.steps(10) == "only-thinking"
    assert [entry["output_tokens"] for entry in driver.log[1:]] == list(map(output_limit, driver.script.requests))


def test_a_gateway_that_times_out_while_the_model_works_is_booked(start_agent, monkeypatch):
    monkeypatch.setattr("fuzzgen.proposers.agent.provider_errors.WORKING_SECONDS", 0)
    driver = start_agent(Fail(504), model=ANTHROPIC)
    assert driver.steps(10) == "provider-down"
    assert [entry["dollars"] > 0 and entry["estimated"] for entry in driver.log[1:]] == [True] * 3


@pytest.mark.parametrize(
    ("window", "variable", "size"), [(131_072, "", 32_768), (8192, "", 8192), (9999, "6000", 6000)]
)
def test_ollama_is_sent_a_context_size_that_holds_the_request(start_agent, monkeypatch, window, variable, size):
    monkeypatch.setenv("OLLAMA_CONTEXT_LENGTH", variable)
    driver = start_agent(TRY_RIGHT, model=f"ollama/scripted-{window}", window=window)
    driver.step()
    (request,) = driver.script.requests
    assert (driver.script.paths[-1], request["options"]["num_ctx"]) == ("/api/chat", size)
    assert driver.log[-1]["input_tokens"] + output_limit(request) <= size
    assert driver.kept == ["right answer"]


def test_gemini_is_told_the_fields_of_files_and_variables(start_agent):
    files = [{"name": "notes.txt", "text": "words"}, {"name": "empty/"}]
    draft = {**RIGHT, "files": files, "env": [{"name": "MODE", "value": "quiz"}]}
    driver = start_agent(Say(calls=(("try_cases", {"cases": [draft]}),)), model=GEMINI)
    driver.step()
    (tools,) = driver.script.requests[0]["tools"]
    case = tools["function_declarations"][0]["parameters"]["properties"]["cases"]["items"]["properties"]
    assert {"name", "text", "base64"} <= case["files"]["items"]["properties"].keys()
    assert case["env"]["items"]["properties"].keys() == {"name", "value"}
    assert driver.kept == ["right answer"]


def test_openrouters_reasoning_details_go_back_at_the_top_level(start_agent):
    driver = start_agent(Say(calls=(LOOK,), thinking="Let me see.", price=PRICE), TRY_RIGHT, model=OPENROUTER)
    driver.steps(2)
    turn = driver.script.requests[1]["messages"][2]
    assert turn["reasoning_details"] == [{"type": "reasoning.text", "text": "Let me see.", "signature": "signed"}]
    assert json.dumps(turn).count("reasoning_details") == 1


@pytest.mark.parametrize(("model", "signature"), [(ANTHROPIC, '"signature": "signed"'), (GEMINI, '"c2ln"')])
def test_signed_thinking_goes_back(start_agent, model, signature):
    driver = start_agent(Say(calls=(LOOK,), thinking="Let me see."), TRY_RIGHT, model=model)
    driver.steps(2)
    assert signature in json.dumps(driver.script.requests[1])


@pytest.mark.parametrize("model", [OPENAI, RESPONSES, AZURE, OPENROUTER])
def test_tools_are_not_strict(start_agent, model):
    driver = start_agent(TRY_RIGHT, model=model)
    driver.step()
    assert {tool.get("function", tool)["strict"] for tool in driver.script.requests[0]["tools"]} == {False}


@pytest.mark.parametrize("model", [ANTHROPIC, GEMINI])
def test_the_note_is_an_argument_and_comes_back_in_the_next_briefing(start_agent, model):
    call = ("try_cases", {"cases": [{"name": "wrong", "args": ["Lyon"]}], "note": "Next, the capital."})
    driver = start_agent(Say(calls=(call,), thinking="Let me see."), TRY_RIGHT, model=model)
    driver.steps(2)
    assert "Your note to yourself: Next, the capital." in driver.script.request_text()


# The hook stops any lookup before it is made.
CALL_AND_PRINT_OTHER_HOSTS = """
import sys
def allow_only_the_server(event, arguments):
    if event == "socket.getaddrinfo" and f"http://{arguments[0]}:{arguments[1]}" != sys.argv[2]:
        print(arguments[0])
        raise OSError("not the test's server")
sys.addaudithook(allow_only_the_server)
from fuzzgen.proposers.agent import connect
from fuzzgen.proposers.agent.model import Request
schema = {"type": "json_schema", "json_schema": {"name": "reply", "schema": {"type": "object"}}}
request = Request([{"role": "user", "content": "Hi"}], 5000, {"response_format": schema}, "low")
connect(sys.argv[1], sys.argv[2]).complete(request, 60)
"""


def test_litellm_fetches_neither_beta_headers_nor_prices(keys):
    env = {name: value for name, value in os.environ.items() if not name.startswith("LITELLM_")}
    with scripted_model(Say("{}")) as script:
        command = [sys.executable, "-c", CALL_AND_PRINT_OTHER_HOSTS, ANTHROPIC, script.url]
        done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert (done.returncode, done.stdout, len(script.requests)) == (0, "", 1), done.stderr


@pytest.mark.skipif(any(distributions(name="google-auth")), reason="Google's library would look for credentials")
def test_the_extra_that_vertex_needs_is_named(monkeypatch):
    monkeypatch.setenv("VERTEXAI_PROJECT", "scripted")
    with scripted_model() as script, pytest.raises(InputError, match=r"installed: pip install 'litellm\[google\]'"):
        connect("vertex_ai/gemini-2.5-pro", script.url)
