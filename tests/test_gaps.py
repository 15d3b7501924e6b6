import json

import pytest
from conftest import write_task

from fuzzgen.campaign.progress import Watcher
from fuzzgen.campaign.settings import Settings
from fuzzgen.campaign.workspace import open_workspace
from fuzzgen.case import parse_case
from fuzzgen.gaps import find_gaps, render_gaps
from fuzzgen.task import load_task

SOURCE = """#include <stdio.h>
#include <string.h>
void unused(void) {
    puts("never");
}
void greet(const char *who) {
    puts("greeting");
    if (!strcmp(who, "queen")) {
        puts("bow"); /* \x1b[2J\x0c */
        puts("kneel");
        puts("rise");
    }
}
int main(int argc, char **argv) {
    if (argc > 2)
        puts("a crowd");
    if (argc > 1 && argv[1][0] != '-')
        greet(argv[1]);
    puts("bye");
    return 0;
}
"""


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    return write_task(tmp_path_factory.mktemp("gaps"), {"main.c": SOURCE})


@pytest.fixture
def gate(task):
    settings = Settings(out=task.parent / "out", fresh=True)
    with open_workspace(load_task(task), settings, Watcher(), exclusive=True) as workspace:
        yield workspace.gate


def keep(gate, *commands):
    for args in commands:
        assert gate.offer(parse_case({"args": args}), may_shrink=False).kept


def test_gaps_are_grouped_by_function_with_the_most_lines_first(gate):
    keep(gate, ["ann"])
    gaps = find_gaps(gate)
    assert (gaps[0].file, gaps[0].line, gaps[0].function, gaps[0].lines) == ("main.c", 9, "greet", 3)
    assert {gap.function for gap in gaps} == {"greet", "main", "unused"}
    assert sum(gap.lines for gap in gaps) == gate.novelty.lines.total - gate.novelty.lines.covered
    assert find_gaps(gate, limit=1) == gaps[:1]
    assert find_gaps(gate, skip=1) == gaps[1:]
    assert find_gaps(gate, within="gree") == gaps[:1]


def test_a_gap_shows_its_condition_and_the_smallest_case_that_gets_there(gate):
    keep(gate, ["somebody", "else"], ["ann"], [])
    (gap,) = find_gaps(gate, within="greet")
    states = [(line.number, line.state) for line in gap.excerpt]
    assert states == [(7, "context"), (8, "partial"), (9, "uncovered"), (10, "uncovered"), (11, "uncovered")]
    assert gap.excerpt[3].text.strip() == 'puts("kneel");'
    assert json.loads(json.dumps(gap.as_json()))["nearest"]["args"] == ["ann"]


def test_a_function_that_was_never_entered_is_a_name_and_a_size(gate):
    keep(gate, ["ann"])
    assert render_gaps(find_gaps(gate, within="unused")) == "main.c:3 unused: never entered, 3 lines"


def test_an_untaken_branch_is_a_gap_until_a_case_takes_it(gate):
    keep(gate, [], ["ann", "bob"])
    (gap,) = find_gaps(gate, within="main.c", skip=2)
    assert (gap.function, gap.line, gap.lines, gap.branches) == ("main", 17, 0, 1)
    keep(gate, ["-"], ["queen"])
    assert [gap.function for gap in find_gaps(gate)] == ["unused"]


def test_control_characters_in_the_source_never_reach_the_terminal(gate):
    keep(gate, ["ann"])
    text = render_gaps(find_gaps(gate))
    assert r"\x1b[2J" in text
    assert text.replace("\n", "").isprintable()
