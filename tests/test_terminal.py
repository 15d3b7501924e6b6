"""Programs at a terminal: recording, triage, search, grading and export."""

import json
import re
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest
import tally
from conftest import bare_pytest, invoke, once_per_run, write_cases, write_task
from scripted_model import Say, cases, scripted_model

import fuzzgen
from fuzzgen.case import case_id, parse_case
from fuzzgen.harness import encode_case
from fuzzgen.suite.folder import read_suite

PROGRAMS = Path(__file__).parent / "programs"
PICKER = PROGRAMS / "picker"
MISTAKES = ["resize", "scroll", "bold", "cursor", "numbers", "colour", "arrows", "wrap", "restore", "status"]
SIZE = [80, 24]


def at_terminal(name, *args, actions=()):
    return {"name": name, "args": list(args), "terminal": SIZE, "actions": list(actions), "origin": "agent"}


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        ({"actions": [{"keys": "q"}]}, "need a terminal"),
        ({"terminal": [80]}, "columns and rows"),
        ({"terminal": SIZE, "tty": ["stdout"]}, "remove tty"),
        ({"terminal": SIZE, "actions": [{"keys": "<Return>"}]}, "<Return> is not a key"),
        ({"terminal": SIZE, "actions": [{"keys": "a", "paste": "b"}]}, "exactly one of"),
        ({"terminal": SIZE, "actions": ["q"]}, "action 1"),
        ({"terminal": SIZE, "actions": [{"signal": "KILL"}]}, "one of INT"),
        ({"terminal": SIZE, "actions": [{"mouse": ["left", 1]}]}, "a column and a row"),
    ],
)
def test_a_bad_case_is_refused_with_the_cause(case, cause):
    with pytest.raises(ValueError, match=re.escape(cause)):
        parse_case(case)


def test_each_kind_of_action_survives_json_and_changes_the_id():
    actions = [
        {"keys": "a<lt><C-c>"},
        {"paste": "x\n"},
        {"mouse": ["left", 1, 2]},
        {"resize": [9, 9]},
        {"signal": "INT"},
    ]
    written = [{"terminal": SIZE, "actions": [action]} for action in actions]
    assert [encode_case(parse_case(each)) for each in written] == written
    assert len({case_id(parse_case(each)) for each in [{}, {"terminal": SIZE}, *written]}) == 7


SCREENS_CASES = [
    at_terminal(
        "prompt", "ask", actions=[{"keys": "Ada<Enter>"}, {"keys": "Bx<Backspace>o<Enter>"}, {"keys": "<C-d>"}]
    ),
    at_terminal("interrupted", "ask", actions=[{"keys": "<C-c>"}]),
    at_terminal("left running", "ask", actions=[{"keys": "A"}]),
    *(at_terminal(mode, mode) for mode in ("rain", "noise", "clock", "folder", "silent")),
    {**at_terminal("piped rain", "rain"), "stdin": "input\n"},
    at_terminal("shell", "shell", actions=[{"keys": "<Enter>"}]),
    {"name": "codes", "args": ["codes"]},
]


def add_screens_cases(folder):
    task = write_task(folder, {"tool.c": (PROGRAMS / "screens.c").read_text()})
    given = write_cases(folder / "cases.jsonl", *SCREENS_CASES[:-1])
    out = ("--out", folder / "out", "--json")
    printed = invoke("add", task, given, "--keep", *out).stdout
    printed += invoke("add", task, write_cases(folder / "codes.jsonl", SCREENS_CASES[-1]), *out).stdout
    invoke("freeze", task, *out)
    return folder, {verdict["name"]: verdict for verdict in map(json.loads, printed.splitlines())}


@pytest.fixture(scope="module")
def screens():
    folder, verdicts = once_per_run("screens", add_screens_cases)
    suite = folder / "out/tool/suite"
    return suite, {test.case.name: test for test in read_suite(suite).tests}, verdicts


@pytest.mark.slow
def test_a_prompt_has_line_discipline_and_ctrl_c_is_a_signal(screens):
    _, tests, _ = screens
    (prompt,), (interrupted,), (running,) = (tests[name].expected for name in ("prompt", "interrupted", "left running"))
    assert prompt.screens[-1].lines == ("name? Ada", "hello, Ada", "name? Bo", "hello, Bo", "name?")
    assert (prompt.running, prompt.status, prompt.left) == (False, 0, ())
    assert (interrupted.status, interrupted.screens[-1].lines) == (130, ("name? ^C",))
    assert running.running and running.screens[-1].cursor == (7, 0)


@pytest.mark.slow
def test_what_varies_is_masked_and_the_rest_is_kept(screens):
    _, tests, _ = screens
    clock, rain, folder = (tests[name].expected[0].screens[0] for name in ("clock", "rain", "folder"))
    assert clock.lines[0].startswith("The departures of the day, as of") and clock.lines[1] == "and a second line"
    assert not re.search(r"\d", clock.text)
    assert rain.moving and dict(rain.traits)["colours"] == ("green",)
    assert folder.lines == ("in [/tmp/fuzzgen-test-00000000/work]",)
    assert {"terminal", "colour", "masked"} <= set(tests["clock"].case.tags)
    assert not {"colour", "masked"} & set(tests["prompt"].case.tags)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "reason"),
    [("noise", "flaky"), ("piped rain", "flaky"), ("silent", "dummy"), ("codes", "screen-codes"), ("shell", "escapes")],
)
def test_an_unfair_case_is_refused(screens, name, reason):
    assert screens[2][name]["reason"] == reason


@pytest.mark.slow
def test_a_wrong_colour_fails_unless_text_alone_is_graded(screens, tmp_path):
    suite, _, _ = screens
    subprocess.run(["cc", "-DCOLOUR=31", "-o", tmp_path / "red", PROGRAMS / "screens.c"], check=True)
    failures = {each.name: each.failure for each in fuzzgen.check(suite, tmp_path / "red").failures}
    assert failures.keys() == {"rain", "clock"}
    assert "colours should be green, not red" in failures["rain"] and "should be green, not red" in failures["clock"]
    assert fuzzgen.check(suite, tmp_path / "red", text_only=True).resolved


@pytest.mark.slow
@pytest.mark.parametrize("script", ["exit 0", "exec cat", "exec sleep 100"])
def test_a_program_that_only_exits_or_stays_alive_passes_nothing(screens, tmp_path, script):
    (tmp_path / "dummy").write_text(f"#!/bin/sh\n{script}\n")
    (tmp_path / "dummy").chmod(0o755)
    assert fuzzgen.check(screens[0], tmp_path / "dummy", jobs=8).passed == 0


@pytest.mark.slow
def test_exported_tests_hold_no_screen_and_still_grade(screens, tmp_path):
    folder = screens[0].parents[2]
    options = ("--out", folder / "out", "--to", tmp_path, "--repository", "a/b", "--commit", "1234567")
    assert invoke("export", folder / "tool.toml", *options).returncode == 0
    with tarfile.open(next(tmp_path.glob("a__b*/tests/*.tar.gz"))) as archive:
        archive.extractall(tmp_path / "workspace", filter="data")
    (tests,) = (path for path in (tmp_path / "workspace/eval").iterdir() if path.is_dir())
    assert not any(b"departures" in path.read_bytes() for path in tests.rglob("*") if path.is_file())
    for colour, summary in ((32, f"{len(screens[1])} passed"), (31, "2 failed")):
        program = tmp_path / "workspace/executable"
        subprocess.run(["cc", f"-DCOLOUR={colour}", "-o", program, PROGRAMS / "screens.c"], check=True)
        assert summary in bare_pytest(tests, program).stdout


@pytest.mark.slow
def test_a_suite_that_needs_no_terminal_is_format_1(screens):
    assert read_suite(tally.shared_result().suite).harness.format == 1
    assert read_suite(screens[0]).harness.format == 2


@pytest.fixture(scope="module")
def picker():
    """The suite that search alone makes for the picker."""
    return once_per_run("picker", lambda out: fuzzgen.run(PICKER / "picker.toml", out=out, runs=700, seed=1, tests=150))


def picker_rewrite(folder, mistake=""):
    text = (PICKER / "rewrite.py").read_text()
    folder.mkdir(exist_ok=True)
    (folder / "executable").write_text(text.replace('MISTAKE = ""', f'MISTAKE = "{mistake}"'))
    (folder / "executable").chmod(0o755)
    return folder / "executable"


@pytest.mark.slow
def test_search_finds_the_keys_of_a_full_screen_program(picker):
    assert picker.lines.percent > 90


@pytest.mark.slow
def test_a_faithful_rewrite_with_its_own_escape_codes_passes(picker, tmp_path):
    assert [each.failure for each in fuzzgen.check(picker.suite, picker_rewrite(tmp_path)).failures] == []


@pytest.mark.slow
@pytest.mark.parametrize("mistake", MISTAKES)
def test_each_wrong_rewrite_fails(picker, tmp_path, mistake):
    done = bare_pytest(picker.suite, picker_rewrite(tmp_path, mistake), "-x", "-m", "terminal")
    assert "1 failed" in done.stdout
    if mistake == "numbers":  # the two screens are side by side
        assert re.search(r"! \[ \] 1\. .* \| \[ \] 0\. ", done.stdout)


@pytest.mark.slow
def test_a_rewrite_that_is_slow_to_start_and_to_draw_passes(picker, tmp_path):
    program = picker_rewrite(tmp_path)
    slow = "        import time; time.sleep(0.15)\n        os.write(1, text.encode())"
    program.write_text(program.read_text().replace("        os.write(1, text.encode())", slow))
    done = bare_pytest(picker.suite, program, "-k", "Down or resize", "--maxfail", "1")
    assert done.returncode == 0, done.stdout


@pytest.mark.slow
def test_the_suite_stops_at_its_deadline_with_results(picker):
    done = bare_pytest(picker.suite, picker.gold, prefix=("env", "FUZZGEN_DEADLINE=0"))
    assert f"{picker.tests} failed" in done.stdout and "time was up" in done.stdout


@pytest.mark.slow
def test_challenge_and_mutate_work_on_screens(picker, tmp_path):
    out = shutil.copytree(picker.suite.parents[1], tmp_path / "out", symlinks=True)
    task = PICKER / "picker.toml"
    fuzzgen.run(task, out=out, time=0, minimal=True)
    assert fuzzgen.mutate(task, out=out, mutants=12).score > 0.5
    result = fuzzgen.challenge(
        task, picker_rewrite(tmp_path / "wrong", "numbers"), out=out, runs=400, jobs=1, dry_run=True
    )
    assert any("-n" in each.case["args"] and " | " in each.diff for each in result.rewrites[0].differences)


@pytest.mark.slow
def test_a_model_is_told_of_terminals_and_sees_a_screen_as_text(tmp_path, stops_with_the_model):
    case = {
        "name": "last",
        "args": ["a"],
        "files": {"a": "<b>\nlime\n"},
        "terminal": [30, 6],
        "actions": [{"keys": "G"}],
    }
    with scripted_model(cases(case), Say("DONE")) as script:
        result = fuzzgen.run(
            PICKER / "picker.toml", out=tmp_path, time=120, model="openai/scripted", api_base=script.url
        )
    assert "<PageDown>" in script.request_text(0)
    assert "[ ] lime | 2 of 2, 0 marked" in script.request_text(1)
    assert "last" in {test.case.name for test in read_suite(result.suite).tests}
    assert "<b>" not in result.report.read_text().partition('id="data-tests"')[2]
