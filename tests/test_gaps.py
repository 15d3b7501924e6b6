import json
import shutil
from contextlib import contextmanager

import pytest
from conftest import write_task
from needs import need

from fuzzgen.campaign.progress import Watcher
from fuzzgen.campaign.settings import Settings
from fuzzgen.campaign.workspace import open_workspace
from fuzzgen.case import parse_case
from fuzzgen.gaps import GapFinder, render_gaps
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


def find_gaps(gate, **which):
    return GapFinder(gate).find(**which)


def keep(gate, *commands):
    for args in commands:
        assert gate.offer(parse_case({"args": args}), may_shrink=False).kept


def test_gaps_are_grouped_by_function_with_the_most_lines_first(gate):
    keep(gate, ["ann"])
    gaps = find_gaps(gate)
    assert (gaps[0].file, gaps[0].line, gaps[0].function, gaps[0].lines) == ("main.c", 9, "greet", 3)
    assert {gap.function for gap in gaps} == {"greet", "main"}
    assert sum(gap.lines for gap in gaps) == gate.novelty.lines.total - gate.novelty.lines.covered - 3  # unused's
    assert find_gaps(gate, limit=1) == gaps[:1]
    assert find_gaps(gate, skip=1) == gaps[1:]
    assert find_gaps(gate, within="gree") == gaps[:1]


def test_a_gap_shows_its_condition_and_the_smallest_case_that_gets_there(gate):
    keep(gate, ["somebody", "else"], ["ann"], [])
    (gap,) = find_gaps(gate, within="greet")
    states = [(line.number, line.state) for line in gap.excerpt]
    assert states == [(8, "partial"), (9, "uncovered"), (10, "uncovered"), (11, "uncovered")]
    assert gap.excerpt[2].text.strip() == 'puts("kneel");'
    assert json.loads(json.dumps(gap.as_json()))["nearest"]["args"] == ["ann"]


def test_a_function_that_was_never_entered_is_a_name_and_a_size(gate):
    keep(gate, [])
    assert render_gaps(find_gaps(gate, within="greet")).startswith("main.c:6 greet: never entered, 7 lines")


def test_an_untaken_branch_is_a_gap_until_a_case_takes_it(gate):
    keep(gate, [], ["ann", "bob"])
    (gap,) = find_gaps(gate, within="main.c", skip=1)
    assert (gap.function, gap.line, gap.lines, gap.branches) == ("main", 17, 0, 1)
    keep(gate, ["-"], ["queen"])
    assert find_gaps(gate) == []


def test_control_characters_in_the_source_never_reach_the_terminal(gate):
    keep(gate, ["ann"])
    text = render_gaps(find_gaps(gate))
    assert r"\x1b[2J" in text
    assert text.replace("\n", "").isprintable()


def test_a_gap_that_resists_gives_way_to_the_next(gate):
    keep(gate, ["ann"])
    finder = GapFinder(gate)
    finder.tried(finder.find(1))
    assert [gap.function for gap in GapFinder(gate).find()] == ["main", "greet"]


# In each, `gate` guards `deep` and `deeper`, `pointed` is reached only indirectly, and nothing can reach `dead`.
PROGRAMS = {
    "c": (
        "cc -o tool main.c",
        "main.c",
        """#include <stdio.h>
#define HANDLER(name) on_##name
void buried(void) { puts("buried"); }
void dead(void) { buried(); }
static void pointed(void) { puts("pointed"); }
static void on_paste(void) { puts("pasted"); }
static void (*table[])(void) = {pointed, HANDLER(paste)};
static void deeper(void) {
    puts("a");
    puts("b");
    puts("c");
}
static void deep(void) { deeper(); }
static void gate(int count) {
    if (count == 7)
        deep();
}
int main(int argc, char **argv) {
    puts("hello");
    gate(argc);
    if (argc > 8)
        table[argc % 2]();
}
""",
    ),
    "cpp": (
        "c++ -o tool main.cc",
        "main.cc",
        """#include <cstdio>
struct Base { virtual void pointed() = 0; };
struct Derived : Base { void pointed() override { puts("pointed"); } };
static void dead() { puts("dead"); }
namespace inner {
void deeper() {
    puts("a");
    puts("b");
    puts("c");
}
}
void deep() { inner::deeper(); }
void gate(int count) {
    if (count == 7)
        deep();
}
int main(int argc, char **argv) {
    Derived unused;
    puts("hello");
    gate(argc);
}
""",
    ),
    "rust": (
        "rustc -o tool main.rs",
        "main.rs",
        """struct Noisy;
impl Drop for Noisy {
    fn drop(&mut self) { println!("pointed"); }
}
fn dead() { println!("dead"); }
fn deeper() {
    println!("a");
    println!("b");
    println!("c");
}
fn deep() { deeper(); }
fn gate(count: usize) {
    if count == 7 {
        deep();
    }
}
fn main() {
    println!("hello");
    gate(std::env::args().count());
    std::mem::forget(Noisy);
}
""",
    ),
    "go": (
        "go build -o tool main.go",
        "main.go",
        """package main

import "os"

type noisy struct{}

func (noisy) Error() string { return "pointed" }
func dead()                 { println("dead") }
func deeper() {
	println("a")
	println("b")
	println("c")
}
func deep() { deeper() }
func gate(count int) {
	if count == 7 {
		deep()
	}
}
func main() {
	println("hello")
	gate(len(os.Args))
}
""",
    ),
}
INDIRECT = {"c": {"pointed", "on_paste"}, "cpp": {"pointed"}, "rust": {"drop"}, "go": {"Error"}}


@contextmanager
def gate_of(folder, language):
    need(language in ("c", "cpp") or shutil.which({"rust": "rustc", "go": "go"}[language]), language)
    command, name, source = PROGRAMS[language]
    files = {name: source} | ({"go.mod": "module example.test/tool\ngo 1.20\n"} if language == "go" else {})
    task = load_task(write_task(folder, files, command.replace("main.go", "."), language))
    with open_workspace(task, Settings(out=folder / "out"), Watcher(), exclusive=True) as workspace:
        yield workspace.gate


@pytest.mark.parametrize("language", PROGRAMS)
def test_the_call_graph_ranks_what_a_gap_guards_and_leaves_out_only_the_dead(tmp_path, language):
    with gate_of(tmp_path, language) as gate:
        keep(gate, [])
        best, *others = find_gaps(gate, limit=99)
        assert (best.function, best.way) == ("gate", ("main", "gate"))
        assert "count == 7" in best.condition.text
        assert best.guarded >= 5
        listed = {gap.function for gap in others}
        assert INDIRECT[language] <= listed
        assert listed.isdisjoint({"dead", "buried"})
        assert any("dead" in point.function for point in gate.subject.build.meter.points)
