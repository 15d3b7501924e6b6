"""`challenge`, on real rewrites in the sandbox."""

import json
import shutil

import numpy as np
import pytest
import tally
from conftest import invoke, once_per_run, write_cases, write_task
from scripted_model import Say, cases, scripted_model

import fuzzgen
from fuzzgen.coverage.model import Coverage
from fuzzgen.differential.profile import Profiler
from fuzzgen.differential.symptom import Kind, find_symptom
from fuzzgen.executor import Execution
from fuzzgen.harness import Case, Outcome, Step
from fuzzgen.interface import Interface
from fuzzgen.manual import Manual
from fuzzgen.suite.folder import read_suite

SOURCE = r"""#include <stdio.h>
#include <string.h>
int main(int argc, char **argv) {
    int upper = 0, twice = 0, c;
    unsigned sum = 0;
    for (int i = 1; i < argc; i++) {
        upper |= !strcmp(argv[i], "--upper");
        twice |= !strcmp(argv[i], "--twice");
        if (strcmp(argv[i], "--upper") && strcmp(argv[i], "--twice"))
            return fprintf(stderr, "no such word\n"), 2;
    }
    while ((c = getchar()) != EOF) {
        sum = sum * 31 + c;
        for (int n = 0; n <= twice; n++)
            putchar(c - 32 * (upper & (c >= 'a') & (c <= 'z')));
    }
    printf("[%d]\n", sum == 106437003);
}
"""
MANUAL = "usage: tool [OPTION]... < TEXT\n\n  --upper   use capitals\n  --twice   print each byte twice\n"
GIVEN = [{"stdin": "some text\n"}, {"args": ["--upper"], "stdin": "abc\n"}, {"args": ["--twice"], "stdin": "abc\n"}]
BOTH_OPTIONS = ("    while ((c", "    upper &= !twice;\n    while ((c")
WORDING = ("no such word", "unknown word")


def make_task(folder):
    task = write_task(folder, {"tool.c": SOURCE, "MANUAL": MANUAL}, more='[program]\ndocs = ["MANUAL"]\ntimeout = 1\n')
    given = write_cases(folder / "cases.jsonl", *({**case, "origin": "agent"} for case in GIVEN))
    fuzzgen.run(task, out=folder / "out", corpus=[given], time=0, minimal=True)
    return folder


@pytest.fixture
def task(tmp_path):
    shutil.copytree(once_per_run("challenged", make_task), tmp_path / "task", symlinks=True)
    return tmp_path / "task/tool.toml"


def rewrite(folder, *changes):
    source = "#include <stdlib.h>\n#include <unistd.h>\n" + SOURCE
    for old, new in changes:
        assert old in source
        source = source.replace(old, new)
    return tally.write_submission(folder, {"compile.sh": "#!/bin/sh\ncc -o executable tool.c\n", "tool.c": source})


def challenge(task, *programs, **options):
    return fuzzgen.challenge(
        task, programs, **{"out": task.parent / "out", "runs": 600, "jobs": 1, "seed": 1, **options}
    )


def suite_of(task):
    return read_suite(task.parent / "out/tool/suite").tests


def test_the_spellings_of_an_option_are_one_term():
    interface = Interface(Manual({}), ["tool"], {"": "usage: tool\n  -u, --upper   use capitals\n  -t   twice\n"})

    def terms(option):
        execution = Execution(Case((Step((option,)),)), (Outcome(0),), Coverage(np.zeros(1, np.intp), work=0))
        return Profiler(points=1).profile(execution, interface).terms

    assert terms(b"-u") == terms(b"--upper") != terms(b"-t")


def test_a_message_is_one_symptom_whatever_it_quotes():
    def symptom(word):
        case = Case((Step((word,)),))
        return find_symptom(
            case, (Outcome(2, stderr=b"bad size %s at line 3\n" % word),), (Outcome(2, stderr=b"no\n"),)
        )

    assert symptom(b"apple") == symptom(b"pear")
    assert (symptom(b"apple").kind, symptom(b"apple").message) == (Kind.WORDING, "bad size at line")


@pytest.mark.slow
def test_a_passing_rewrite_gets_tests_that_it_fails_and_that_can_be_left_out(task, tmp_path):
    wrong = rewrite(tmp_path / "wrong", BOTH_OPTIONS, WORDING)
    before = {test.id for test in suite_of(task)}
    result = challenge(task, wrong)
    (found,) = result.rewrites
    assert str(found) == f"passed {len(before)} of {len(before)}; differs in 2 ways"
    first, last = found.differences
    assert {"--upper", "--twice"} == set(first.case["args"]) and first.cases > 1 and "stdout differs" in first.diff
    assert last.kind == Kind.WORDING
    added = {test.id for test in suite_of(task) if "challenge" in test.case.tags}
    assert added == {*first.tests, *last.tests} and len(added) == result.added <= 4
    suite = task.parent / "out/tool/suite"
    assert {each.id for each in fuzzgen.check(suite, wrong).failures} == added
    assert fuzzgen.check(suite, wrong, without=["challenge"]).passed == len(before)
    assert first.title in (task.parent / "out/tool/report/index.html").read_text()
    regenerated = fuzzgen.run(task, out=tmp_path / "new", corpus=[suite], time=0)
    assert added == {test.id for test in read_suite(regenerated.suite).tests if "challenge" in test.case.tags}


@pytest.mark.slow
def test_a_dry_run_changes_no_test_and_a_faithful_rewrite_has_no_difference(task, tmp_path):
    before = suite_of(task)
    programs = [rewrite(tmp_path / "faithful"), rewrite(tmp_path / "wrong", BOTH_OPTIONS)]
    done = invoke("challenge", task, *programs, "--time", "12s", "--dry-run", "--json", "--out", task.parent / "out")
    result = json.loads(done.stdout)
    assert [len(each["differences"]) for each in result["rewrites"]] == [0, 1]
    assert (result["added"], suite_of(task)) == (0, before)
    assert {tuple(test["passed_by"]) for test in result["distinguishing"]} == {(str(programs[0]),)}


@pytest.mark.slow
def test_the_text_names_the_tests_that_no_rewrite_passes(task, tmp_path):
    programs = [rewrite(tmp_path / "one", WORDING), rewrite(tmp_path / "two", WORDING)]
    printed = invoke("challenge", task, *programs, "--time", "12s", "--out", task.parent / "out").stdout
    assert printed.count("differs in 1 way") == 2
    assert "- no such word\n" in printed and "are passed by no rewrite" in printed


@pytest.mark.slow
@pytest.mark.parametrize(
    ("misbehaviour", "kind", "gets_a_test"),
    [
        ("for (;;) pause();", Kind.HANG, True),
        ('for (;;) puts("more and more and more and more");', Kind.FLOOD, True),
        ("abort();", Kind.CRASH, True),
        ('printf("%d", getpid());', Kind.FLAKY, False),
    ],
)
def test_a_rewrite_that_misbehaves_is_one_finding_and_spoils_nothing(task, tmp_path, misbehaviour, kind, gets_a_test):
    wrong = rewrite(
        tmp_path / "wrong", ("    while ((c", f"    if (upper && twice) {{ {misbehaviour} }}\n    while ((c")
    )
    result = challenge(task, wrong)
    assert [each.kind for each in result.rewrites[0].differences] == [kind]
    assert bool(result.added) == gets_a_test
    assert fuzzgen.check(task.parent / "out/tool/suite", rewrite(tmp_path / "faithful")).resolved


@pytest.mark.slow
def test_a_model_reads_the_rewrite_and_finds_what_search_cannot(task, tmp_path, stops_with_the_model):
    wrong = rewrite(tmp_path / "wrong", ("106437003", "106437004"))
    read = Say(calls=(("read", {"path": "rewrite-1/tool.c"}),))
    with scripted_model(read, cases({"name": "the capital", "stdin": "paris"}), Say("DONE")) as script:
        result = challenge(task, wrong, runs=None, time=120, model="openai/scripted", api_base=script.url)
    assert "sum == 106437004" in script.request_text(0)
    assert "kept: rewrite-1 prints something else" in script.request_text(2)
    assert [each.case for each in result.rewrites[0].differences] == [{"stdin": "paris"}]
    assert {"agent", "challenge"} <= next(
        set(test.case.tags) for test in suite_of(task) if test.case.name == "the capital"
    )


@pytest.mark.slow
def test_a_program_that_cannot_be_challenged_is_named(task, tmp_path):
    out = task.parent / "out"
    broken = rewrite(tmp_path / "broken", ("int main", "it does not compile"))
    for program, cause in ((broken, "compile.sh failed"), (tmp_path / "missing", "not a file or a folder")):
        done = invoke("challenge", task, program, "--out", out)
        assert (done.returncode, cause in done.stderr) == (2, True)
    assert "use `fuzzgen run` first" in invoke("challenge", task, broken, "--out", tmp_path / "other").stderr
