"""Whether a suite is fit to grade: the measures, and every place that shows them."""

import json
import shutil
from dataclasses import replace

import pytest
from conftest import cli, invoke, once_per_run, write_cases, write_task

from fuzzgen.feedback.behaviour import Behaviour, BehaviourKind
from fuzzgen.harness import Case, Outcome, Step
from fuzzgen.interface import Interface
from fuzzgen.manual import Manual
from fuzzgen.suite.folder import Test, read_suite
from fuzzgen.suite.freeze import frozen_health
from fuzzgen.suite.health import Evidence, Health, assess, stub_score

ERROR = Outcome(1, stderr=b"no input\n")
INTERFACE = Interface(Manual({}), ["tool"], {"": "  -a, --all  every one\n  -b  briefly\n  -c  count them\n"})
NAMING = ("--repository", "example/tool", "--commit", "0123abc")

DOUBLER = r"""
#include <stdio.h>
#include <stdlib.h>
int main(int argc, char **argv) {
    int number = argc > 1 ? atoi(argv[1]) : 0;
    if (!number) {
        fputs("<b>not a number</b>\n", stderr);
        return 3;
    }
    printf("twice that is %d\n", 2 * number);
    return 0;
}
"""


def make_test(command, outcome=None):
    """Unless an outcome is given, it expects an output of its own."""
    case = Case((Step(args=tuple(command.encode().split())),))
    return Test(command, case, (outcome or Outcome(0, f"the result of {command}\n".encode()),))


def distinct(count):
    return [make_test(f"run {number}") for number in range(count)]


def evidence(*options, **more):
    behaviours = [Behaviour(BehaviourKind.OPTION, "", option) for option in options]
    return replace(Evidence(INTERFACE, behaviours, blocked_lines={}, reached_lines=100), **more)


def test_an_answer_that_one_test_expects_gives_a_stub_nothing():
    assert stub_score(distinct(4)) == 0


def test_a_stub_has_one_answer_for_each_first_argument():
    other = Outcome(2, stderr=b"no such file\n")
    tests = [make_test(f"{verb} {n}", outcome) for verb, outcome in (("a", ERROR), ("b", other)) for n in range(3)]
    assert stub_score([*tests, make_test("a 3", other), make_test("c")]) == 6 / 8


def test_a_suite_that_mostly_expects_one_error_is_not_fit():
    health = assess([*distinct(2), *(make_test(f"x {number}", ERROR) for number in range(8))])
    assert (health.fit, health.stub_score, health.success_share) == (False, 0.8, 0.2)
    assert "status 1 with 'no input'" in health.problems[0]
    assert "Only 20%" in health.problems[1]


def test_usage_text_is_not_real_output():
    assert assess([make_test("-h", Outcome(0, b"Usage: tool FILE\n")), *distinct(1)]).success_share == 0.5


def test_an_empty_suite_is_not_fit():
    assert not assess([]).fit


def test_one_spelling_tests_a_documented_option():
    health = assess(distinct(5), evidence("--all", "-b"))
    assert (health.fit, health.documented, health.untested) == (True, 3, ["-c"])
    assert Health.from_json(health.as_json()) == health


@pytest.mark.parametrize(
    ("known", "remedy"),
    [
        (evidence("-b"), "--all, -c"),
        (evidence("-a", "-b", blocked_lines={"host-file": 11}), "program.reads"),
        (evidence("-a", "-b", grading_seconds=601), "lower --tests"),
    ],
)
def test_each_problem_says_what_to_do(known, remedy):
    (problem,) = assess(distinct(5), known).problems
    assert remedy in problem


def freeze_doubler(folder, words):
    """Returns the task file, its --out, and what `freeze` printed."""
    task = write_task(folder, {"tool.c": DOUBLER})
    out = folder / "out"
    cases = write_cases(folder / "cases.jsonl", *({"args": [word]} for word in words))
    assert invoke("add", task, cases, "--keep", "--out", out).returncode == 0
    return task, out, invoke("freeze", task, "--out", out, "--jobs", 1).stdout


@pytest.fixture
def unfit():
    return once_per_run("unfit", lambda folder: freeze_doubler(folder, ["21", "a", "b", "c"]))


@pytest.mark.slow
def test_a_freeze_ends_with_why_the_suite_is_not_fit(unfit):
    _, _, printed = unfit
    ending = printed.rpartition("\n\n")[2]
    assert ending.startswith("tool is not fit to grade: a stub passes 75%")
    assert "`fuzzgen add` a few valid cases" in ending


@pytest.mark.slow
def test_health_is_in_the_report_the_index_and_the_json(unfit, tmp_path):
    task, out, _ = unfit
    out = shutil.copytree(out, tmp_path / "out", symlinks=True)
    health = read_suite(out / "tool/suite").manifest["health"]
    assert not health["fit"]
    assert json.loads(invoke("run", task, "--time", 0, "--out", out, "--json").stdout)["health"] == health
    assert json.loads(invoke("report", "--out", out, "--json").stdout)["health"] == health
    assert "Not fit to grade" in (out / "tool/report/summary.md").read_text()
    for page in (out / "tool/report/index.html", out / "index.html"):
        text = page.read_text()
        assert "Not fit to grade" in text
        assert "&lt;b&gt;not a number" in text
        assert "<b>not a number" not in text


@pytest.mark.slow
def test_a_batch_says_which_suites_are_not_fit_and_takes_a_size(unfit, tmp_path):
    task, out, _ = unfit
    out = shutil.copytree(out, tmp_path / "out", symlinks=True)
    done = cli("run", task.parent, "--time", 0, "--tests", 7, "--jobs", 1, "--out", out)
    assert "tool is not fit to grade" in done.stdout
    assert read_suite(out / "tool/suite").manifest["size"] == 7


@pytest.mark.slow
def test_export_warns_of_an_unfit_suite_and_strict_refuses_it(unfit, tmp_path):
    task, out, _ = unfit
    command = ("export", task, "--out", out, "--to", tmp_path / "tasks", *NAMING)
    refused = invoke(*command, "--strict")
    assert refused.returncode == 1
    assert "not fit to grade" in refused.stderr
    assert not (tmp_path / "tasks").exists()
    warned = invoke(*command, "--json")
    assert warned.returncode == 0
    assert "warning: tool is not fit to grade" in warned.stderr
    assert json.loads(warned.stdout)["health"]["fit"] is False


@pytest.mark.slow
def test_strict_exports_a_fit_suite(tmp_path):
    task, out, printed = freeze_doubler(tmp_path, ["21", "4"])
    assert "tool is fit to grade" in printed
    done = invoke("export", task, "--out", out, "--to", tmp_path / "tasks", *NAMING, "--strict")
    assert done.returncode == 0
    assert "warning" not in done.stderr


@pytest.mark.slow
def test_the_results_of_an_earlier_release_are_judged_by_their_tests(unfit, tmp_path):
    _, out, _ = unfit
    suite = read_suite(out / "tool/suite")
    earlier = replace(suite, manifest={key: value for key, value in suite.manifest.items() if key != "health"})
    assert frozen_health(earlier) == assess(suite.tests)

    out = shutil.copytree(out, tmp_path / "out", symlinks=True)
    summary = out / "tool/report/summary.json"
    summary.write_text(json.dumps(json.loads(summary.read_text()) | {"health": None}))
    assert json.loads(invoke("report", "--out", out, "--json").stdout)["health"]["stub_score"] == 0.75
    shutil.rmtree(out / "tool/suite")
    assert json.loads(invoke("report", "--out", out, "--json").stdout)["health"] is None
