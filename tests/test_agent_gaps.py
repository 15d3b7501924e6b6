"""What the model is shown: gaps that an input can reach, once each, with a useful case, and every refusal."""

import pytest
from agent_driver import ANTHROPIC, GEMINI, OPENAI
from agent_driver import keys as keys
from agent_driver import start_agent as start_agent
from conftest import write_task
from scripted_model import Say, cases
from test_gaps import keep

from fuzzgen.fuzzer.progress import Watcher
from fuzzgen.fuzzer.settings import Settings
from fuzzgen.fuzzer.workspace import open_workspace
from fuzzgen.gaps import GapFinder, unreachable
from fuzzgen.task import load_task

pytestmark = pytest.mark.slow

SOURCE = """#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void out_of_memory(void) {
    fputs("no memory\\n", stderr);
    exit(9);
}
static void pack(const char *text, int with_table) {
    const int width = sizeof(void *) == 2 ? 1 : with_table;
    if (width) {
        puts("table");
        puts("rows");
    }
    fwrite("\\0\\1\\2\\3\\4\\5", 1, 6, stdout);
    if (strlen(text) == 11)
        puts("eleven letters");
}
static void secret(void) {
    puts("open");
    puts("sesame");
}
int main(int argc, char **argv) {
    char *copy = malloc(100);
    if (copy == NULL) {
        out_of_memory();
    }
    if (pthread_mutex_lock(&lock) != 0) {
        fputs("no lock\\n", stderr);
        return 8;
    }
    if (fwrite("start\\n", 1, 6, stdout) != 6) {
        fputs("cannot write\\n", stderr);
        return 7;
    }
    if (argc == 4) {
        fprintf(stderr, "bad word %s\\n", argv[3]);
        return 3;
    }
    if (argc == 7)
        secret();
    if (argc > 1 && !strcmp(argv[1], "pack"))
        pack(argc > 2 ? argv[2] : "", 0);
    return 0;
}
"""
MANUAL = "A long story comes first.\n" * 3_000 + "\nOPTIONS\n\n  --late WORD\n      Defined at the very end.\n"
PACK = {"name": "pack", "args": ["pack", "abc"]}


@pytest.fixture(scope="module")
def shared_workspace(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packer")
    task = write_task(folder, {"main.c": SOURCE, "MANUAL": MANUAL}, more='[program]\ndocs = ["MANUAL"]\n')
    with open_workspace(load_task(task), Settings(out=folder / "out"), Watcher(), exclusive=True) as workspace:
        yield workspace


def line_of(text):
    return next(number for number, line in enumerate(SOURCE.splitlines(), 1) if text in line)


def dismiss(*gaps, reason="It needs six arguments."):
    return ("dismiss", {"gaps": list(gaps), "reason": reason})


def test_gaps_that_no_input_can_reach_come_last_with_the_reason(start_agent, shared_workspace):
    start_agent()
    keep(shared_workspace, ["pack", "abc"])
    gaps = GapFinder(shared_workspace.view).find(99)
    marked = [bool(gap.unreachable) for gap in gaps]
    assert marked == sorted(marked)
    reasons = {(gap.function, line): gap.unreachable for gap in gaps for line in gap.starts}
    assert reasons["pack", line_of('"table"')] == unreachable.CONSTANT
    assert reasons["out_of_memory", line_of("void out_of_memory")] == unreachable.INDIRECT
    for text in ("out_of_memory();", "no lock", "cannot write"):
        assert reasons["main", line_of(text)] == unreachable.FAILURE
    assert reasons["pack", line_of("eleven")] == reasons["main", line_of("bad word")] == ""


@pytest.mark.parametrize("model", [ANTHROPIC, OPENAI, GEMINI])
def test_a_briefing_shows_only_reachable_gaps_and_each_only_once(start_agent, model):
    driver = start_agent(cases(PACK), cases({"args": ["a", "b", "c"]}), cases(PACK), model=model)
    driver.steps(3)
    second, third = driver.script.request_text(1), driver.script.request_text(2)
    assert "eleven letters" in second and "bad word" in second
    assert [text for text in ("no lock", "cannot write", "out_of_memory", '"table"') if text in second] == []
    assert "eleven letters" not in third and "pack (1)" in third


def test_a_gap_that_the_note_names_is_shown_again(start_agent):
    noted = Say(calls=(("try_cases", {"cases": [{"args": ["a", "b", "c"]}], "note": "Try pack next."}),))
    driver = start_agent(cases(PACK), noted, cases(PACK), model=ANTHROPIC)
    driver.steps(3)
    assert "eleven letters" in driver.script.request_text(2)


def test_a_dismissed_gap_is_not_shown_until_a_case_proves_the_model_wrong(start_agent, shared_workspace):
    place = f"main.c:{line_of('secret();')}"
    driver = start_agent(Say(calls=(("try_cases", {"cases": [PACK]}), dismiss(place, "nowhere"))), cases(PACK))
    driver.steps(2)
    assert "Dismissed 1.\nNot dismissed: 'nowhere', as no gap is there." in driver.script.request_text()
    assert "secret" not in driver.script.request_text()
    (dismissal,) = GapFinder(shared_workspace.view).dismissals()
    assert (dismissal.function, dismissal.reason) == ("main", "It needs six arguments.")
    keep(shared_workspace, list("abcdef"))
    assert GapFinder(shared_workspace.view).dismissals() == []


def test_small_gaps_are_left_out_after_many_dismissals(start_agent, shared_workspace, monkeypatch):
    start_agent()
    keep(shared_workspace, ["pack", "abc"])
    finder = GapFinder(shared_workspace.view)
    assert finder.dismiss([f"main.c:{line_of('secret();')}"], "It needs six arguments.") == {}
    assert "pack" in [gap.function for gap in finder.for_model().to_show]
    monkeypatch.setattr("fuzzgen.gaps.finder.MANY_DISMISSALS", 1)
    assert "pack" not in [gap.function for gap in finder.for_model().to_show]


def test_a_branch_can_be_dismissed_in_a_function_that_also_has_uncovered_lines(start_agent, shared_workspace):
    start_agent()
    keep(shared_workspace, ["pack", "abc"])
    finder = GapFinder(shared_workspace.view)
    line = line_of("pack(argc > 2")
    assert finder.dismiss([f"main.c:{line}"], "It always has a word.") == {}
    assert [(each.lines, each.of_branches) for each in finder.dismissals()] == [((line,), True)]


def test_the_nearest_case_takes_the_same_path_and_is_not_the_empty_one(start_agent, shared_workspace):
    start_agent()
    keep(shared_workspace, [], ["other"], ["pack", "abc"])
    gaps = {gap.function: gap for gap in reversed(GapFinder(shared_workspace.view).find(99))}
    assert gaps["pack"].nearest.steps[0].args == (b"pack", b"abc") and gaps["pack"].way == ("main", "pack")
    assert gaps["main"].nearest.steps[0].args != ()


def test_feedback_has_every_refusal_before_the_kept_cases_and_no_binary_output(start_agent):
    refused = [{"name": f"word {number}", "args": ["a", "b", f"w{number}"]} for number in range(9)]
    driver = start_agent(cases(PACK, *refused), cases(PACK), model=ANTHROPIC)
    driver.steps(2)
    text = driver.script.request_text()
    assert all(text.index(f"bad word w{number}") < text.index("[pack]") for number in range(1, 9))
    assert "binary data" in text and "\\x00" not in text


def test_later_briefings_list_the_options_at_the_end_of_a_long_manual_and_those_with_no_test(start_agent):
    driver = start_agent(cases(PACK), cases(PACK), model=ANTHROPIC)
    driver.steps(2)
    text = driver.script.request_text()
    assert "--late WORD Defined at the very end." in text
    assert "no test in which they change the result:\n<data>\n--late\n" in text
