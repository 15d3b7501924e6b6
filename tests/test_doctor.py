"""`fuzzgen doctor`, with the real sandbox and compilers, and a scripted model."""

import json
import re
from dataclasses import replace

import pytest
from conftest import invoke
from needs import need
from scripted_model import Fail, Hang, Say, scripted_model

from fuzzgen.coverage import TOOLCHAINS
from fuzzgen.doctor import exchange
from fuzzgen.doctor.samples import SAMPLES

CLAUDE = "anthropic/claude-sonnet-4-6"
READ = Say(calls=(("read", {"path": exchange.FILE}),), thinking="I should read it.")
CASE = {"name": "check", "args": [exchange.WORD]}
TRY = Say(calls=(("try_cases", {"cases": [CASE]}),))
READ_AS_TEXT = Say(json.dumps({"cases": [], "calls": [{"tool": "read", "arguments": {"path": exchange.FILE}}]}))
TRY_AS_TEXT = Say(json.dumps({"cases": [CASE]}))


@pytest.fixture(autouse=True)
def no_configured_model(monkeypatch):
    for name in ("FUZZGEN_MODEL", "FUZZGEN_API_BASE"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def only_gcc(monkeypatch, tmp_path):
    monkeypatch.setenv("FUZZGEN_GO", str(tmp_path / "no-go"))
    monkeypatch.setenv("FUZZGEN_LLVM", str(tmp_path))


def doctor(*flags, sandbox="bwrap"):
    """Returns the JSON result, with its checks by name."""
    done = invoke("doctor", "--sandbox", sandbox, "--json", *flags)
    result = json.loads(done.stdout)
    assert done.returncode == (0 if result["ok"] else 1)
    return result | {check["name"]: check for check in result["checks"]}


@pytest.fixture
def no_machine_checks(monkeypatch):
    """Saves each test of a model the seconds of a build."""
    monkeypatch.setattr("fuzzgen.doctor.machine.check_machine", lambda *_: [])


def ask(script, *flags, model=CLAUDE):
    return doctor("--model", model, "--api-base", script.url, *flags)


def statuses(result):
    return {check["name"]: check["status"] for check in result["checks"]}


def test_every_toolchain_has_a_sample():
    assert SAMPLES.keys() == TOOLCHAINS.keys()


def test_a_toolchain_that_is_not_installed_is_only_a_warning(only_gcc, tmp_path):
    (folder := tmp_path / "working").mkdir()
    done = invoke("doctor", "--sandbox", "bwrap", cwd=folder)
    rows = {line.split()[0]: line.split(maxsplit=2)[1:] for line in done.stdout.splitlines() if line}
    assert done.returncode == 0 and done.stdout.endswith("fuzzgen is ready to run.\n")
    assert [rows[name][0] for name in ("sandbox", "triage", *SAMPLES)] == ["ok"] * 3 + ["warning"] * 3
    assert "gcovr" in rows["gcc"][1] and "apt-get install" in rows["clang"][1]
    assert not list(folder.iterdir())


@pytest.mark.slow
@pytest.mark.parametrize("name", ["clang", "rust", "go"])
def test_a_toolchain_builds_and_measures_its_sample(name):
    result = doctor("--toolchain", name)
    need("not installed" not in result[name]["detail"], name)
    assert statuses(result) == {"sandbox": "ok", "triage": "ok", name: "ok"}
    assert result["cost"] == result["input_tokens"] == 0


def test_a_toolchain_that_is_asked_for_must_be_installed(only_gcc):
    result = doctor("--toolchain", "clang")
    assert result["clang"]["status"] == "failed" and "apt-get install" in result["clang"]["detail"]


def test_one_toolchain_must_be_installed(only_gcc, monkeypatch):
    monkeypatch.delitem(SAMPLES, "gcc")
    assert statuses(doctor()) == {"sandbox": "ok", "triage": "ok"} | dict.fromkeys(SAMPLES, "failed")


def test_a_toolchain_that_is_installed_but_cannot_build_fails(only_gcc, monkeypatch):
    monkeypatch.setitem(SAMPLES, "gcc", replace(SAMPLES["gcc"], files={"main.c": "#include <absent.h>\n"}))
    gcc = doctor()["gcc"]
    assert gcc["status"] == "failed" and "is installed, but" in gcc["detail"] and "absent.h" in gcc["detail"]


def test_a_missing_triage_tool_is_named_with_its_package(only_gcc, monkeypatch):
    monkeypatch.setattr("fuzzgen.target._FIND_FAKETIME", "true")
    triage = doctor("--toolchain", "go")["triage"]
    assert triage["status"] == "failed" and "apt-get install faketime" in triage["detail"]


def test_without_a_sandbox_it_says_what_to_install_and_builds_nothing(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    done = invoke("doctor", "--sandbox", "bwrap")
    assert done.returncode == 1 and done.stdout.endswith("To fix: sandbox.\n")
    assert "apt-get install bubblewrap" in done.stdout and done.stdout.count("skipped") == 1 + len(SAMPLES)


def test_a_docker_engine_that_does_not_answer_is_reported(monkeypatch, tmp_path):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/absent")
    sandbox = doctor(sandbox="docker")["sandbox"]
    assert sandbox["status"] == "failed" and "Start Docker" in sandbox["detail"]


@pytest.mark.parametrize("flag", ["--toolchain", "--sandbox"])
def test_an_unknown_name_is_bad_usage(flag):
    done = invoke("doctor", flag, "zig")
    assert done.returncode == 2 and "'zig': choose from" in done.stderr


def test_it_checks_the_machine_and_a_model_and_prints_the_cost():
    with scripted_model(READ, TRY) as script:
        done = invoke("doctor", "--sandbox", "bwrap", "--toolchain", "gcc", "--model", CLAUDE, "--api-base", script.url)
    assert done.returncode == 0
    assert re.findall(r"^(\w+) +ok ", done.stdout, re.MULTILINE) == ["sandbox", "triage", "gcc", "model"]
    read, written, dollars = re.search(r"read ([\d,]+) tokens and wrote (\d+), for \$([\d.]+)\.", done.stdout).groups()
    assert int(read.replace(",", "")) + int(written) == script.tokens
    assert 0 < float(dollars) < 0.05


@pytest.mark.parametrize(
    "model", [CLAUDE, "openai/gpt-5", "gemini/gemini-2.5-pro", "openrouter/anthropic/claude-sonnet-4"]
)
def test_the_second_turn_carries_the_result_of_the_tool(no_machine_checks, monkeypatch, model):
    monkeypatch.setenv("GEMINI_API_KEY", "scripted")
    with scripted_model(READ, TRY) as script:
        result = ask(script, "--price", "1,1", model=model)
    assert result["model"]["status"] == "ok" and "native tool calls" in result["model"]["detail"]
    assert [exchange.WORD in json.dumps(request) for request in script.requests] == [False, True]
    assert all("try_cases" in json.dumps(request["tools"]) for request in script.requests)
    assert result["input_tokens"] + result["output_tokens"] == script.tokens and not result["estimated"]
    assert result["cost"] == pytest.approx(script.tokens / 1e6)


def test_an_unknown_price_is_a_warning_that_names_the_flag(no_machine_checks):
    with scripted_model(READ_AS_TEXT, TRY_AS_TEXT) as script:
        result = ask(script, model="openai/scripted")
    assert result["ok"] and result["cost"] is None
    assert result["model"]["status"] == "warning" and "--price IN,OUT" in result["model"]["detail"]


@pytest.mark.parametrize(
    ("replies", "words"),
    [
        (
            (*[Fail(400, "this model does not support tools")] * 2, READ_AS_TEXT, TRY_AS_TEXT),
            "refused native tool calls",
        ),
        ((Fail(400, "effort is not supported"), READ, TRY), "refused a setting"),
    ],
)
def test_a_refusal_that_a_run_recovers_from_is_a_warning(no_machine_checks, replies, words):
    with scripted_model(*replies) as script:
        model = ask(script)["model"]
    assert model["status"] == "warning" and words in model["detail"]


@pytest.mark.parametrize(
    ("replies", "calls", "words"),
    [
        ([Say("Hello \x1b[2J there")], 1, ["first turn", "Hello", "another --model"]),
        ([Say(thinking="Hmm.", cut_off=True)], 1, ["first turn", "only thinking", "lower --effort"]),
        ([Say(refusal="No.")], 1, ["first turn", "declined"]),
        ([Fail(529, "overloaded")], 1, ["first turn", "overloaded", "--api-base"]),
        ([Fail(400, "nothing is accepted")], 4, ["first turn", "nothing is accepted"]),
        ([READ, Fail(400, "invalid signature")], 2, ["second turn", "invalid signature"]),
        ([READ, Fail(400, "Your credit balance is too low")], 2, ["second turn", "out of credit"]),
        ([READ, Say(calls=(("try_cases", {"cases": [{"args": ["guess"]}]}),))], 2, ["second turn", "no case had"]),
    ],
)
def test_a_failed_exchange_names_the_turn_the_cause_and_the_cost(no_machine_checks, replies, calls, words):
    with scripted_model(*replies) as script:
        result = ask(script)
    detail = result["model"]["detail"]
    assert not result["ok"] and len(script.requests) == calls
    assert [word for word in words if word not in detail] == [] and detail.isprintable()
    assert result["input_tokens"] + result["output_tokens"] == script.tokens and result["cost"] > 0


def test_a_call_that_times_out_is_counted_at_its_worst_case(no_machine_checks, monkeypatch):
    monkeypatch.setattr(exchange, "CALL_SECONDS", 1)
    with scripted_model(Hang()) as script:
        result = ask(script)
    assert "did not answer" in result["model"]["detail"]
    assert result["estimated"] and result["output_tokens"] >= exchange.MAX_OUTPUT_TOKENS


def test_a_refused_key_ends_the_check_and_is_never_printed(no_machine_checks, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", key := "scripted-wrong-key")
    with scripted_model(READ, greeting=Fail(401, f"invalid x-api-key {key}")) as script:
        done = invoke("doctor", "--model", CLAUDE, "--api-base", script.url)
    assert done.returncode == 1 and not script.requests
    assert "refuses the API key" in done.stdout and key not in done.stdout + done.stderr


def test_a_missing_key_is_named(no_machine_checks, monkeypatch):
    for name in ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    with scripted_model(READ) as script:
        monkeypatch.setenv("ANTHROPIC_API_BASE", script.url)  # so that a call, if one were made, stays on loopback
        result = doctor("--model", CLAUDE)
    assert "set ANTHROPIC_API_KEY" in result["model"]["detail"] and not script.paths
