import json
import shutil
from contextlib import contextmanager

import pytest
from conftest import emptied, invoke, write_task
from needs import need

from fuzzgen.case import parse_case
from fuzzgen.fuzzer.progress import Watcher
from fuzzgen.fuzzer.settings import Settings
from fuzzgen.fuzzer.workspace import open_workspace
from fuzzgen.gaps import GapFinder, render_gaps
from fuzzgen.proposers.candidate import Candidate, Policy
from fuzzgen.task import load_task
from fuzzgen.triage.minimize import NO_EFFORT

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


@pytest.fixture(scope="module")
def shared_workspace(task):
    with open_workspace(load_task(task), Settings(out=task.parent / "shared"), Watcher(), exclusive=True) as workspace:
        yield workspace


@pytest.fixture
def workspace(shared_workspace):
    return emptied(shared_workspace)


def find_gaps(workspace, **which):
    return GapFinder(workspace.view).find(**which)


def keep(workspace, *commands):
    for args in commands:
        assert workspace.evaluator.evaluate_one(Candidate(parse_case({"args": args}), Policy(effort=NO_EFFORT))).kept


def test_gaps_are_grouped_by_function_with_the_most_lines_first(workspace):
    keep(workspace, ["ann"])
    gaps = find_gaps(workspace)
    assert (gaps[0].file, gaps[0].line, gaps[0].function, gaps[0].lines) == ("main.c", 9, "greet", 3)
    assert {gap.function for gap in gaps} == {"greet", "main"}
    assert (
        sum(gap.lines for gap in gaps)
        == workspace.corpus.coverage.lines.total - workspace.corpus.coverage.lines.covered - 3
    )  # unused's
    assert find_gaps(workspace, limit=1) == gaps[:1]
    assert find_gaps(workspace, skip=1) == gaps[1:]
    assert find_gaps(workspace, within="gree") == gaps[:1]


def test_a_gap_shows_its_condition_and_the_smallest_case_that_gets_there(workspace):
    keep(workspace, ["somebody", "else"], ["ann"], [])
    (gap,) = find_gaps(workspace, within="greet")
    states = [(line.number, line.state) for line in gap.excerpt]
    assert states == [(8, "partial"), (9, "uncovered"), (10, "uncovered"), (11, "uncovered")]
    assert gap.excerpt[2].text.strip() == 'puts("kneel");'
    assert json.loads(json.dumps(gap.as_json()))["nearest"]["args"] == ["ann"]


def test_a_function_that_was_never_entered_is_a_name_and_a_size(workspace):
    keep(workspace, [])
    assert render_gaps(find_gaps(workspace, within="greet")).startswith("main.c:6 greet: never entered, 7 lines")


def test_an_untaken_branch_is_a_gap_until_a_case_takes_it(workspace):
    keep(workspace, [], ["ann", "bob"])
    (gap,) = find_gaps(workspace, within="main.c", skip=1)
    assert (gap.function, gap.line, gap.lines, gap.branches) == ("main", 17, 0, 1)
    keep(workspace, ["-"], ["queen"])
    assert find_gaps(workspace) == []


@pytest.mark.slow
def test_a_filter_that_selects_nothing_is_not_taken_for_full_coverage(task, workspace):
    keep(workspace, ["ann"], ["queen"])
    command = ("gaps", task, "--out", task.parent / "shared", "--within")
    unknown = invoke(*command, "nothing")
    assert (unknown.returncode, unknown.stdout) == (2, "")
    assert "--within 'nothing': no measured file or function" in unknown.stderr
    covered = invoke(*command, "greet")
    assert covered.returncode == 0
    assert covered.stdout.endswith("The files and functions with 'greet' in their name have no gaps.\n")


def test_control_characters_in_the_source_never_reach_the_terminal(workspace):
    keep(workspace, ["ann"])
    text = render_gaps(find_gaps(workspace))
    assert r"\x1b[2J" in text
    assert text.replace("\n", "").isprintable()


def test_a_gap_that_was_tried_in_vain_is_ranked_lower(workspace):
    keep(workspace, ["ann"])
    finder = GapFinder(workspace.view)
    finder.record_attempt(finder.find(1))
    assert [gap.function for gap in GapFinder(workspace.view).find()] == ["main", "greet"]


# In each, `guard` guards `deep` and `deeper`, `pointed` is reached only indirectly, and nothing can reach `dead`.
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
static void guard(int count) {
    if (count == 7)
        deep();
}
int main(int argc, char **argv) {
    puts("hello");
    guard(argc);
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
void guard(int count) {
    if (count == 7)
        deep();
}
int main(int argc, char **argv) {
    Derived unused;
    puts("hello");
    guard(argc);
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
fn guard(count: usize) {
    if count == 7 {
        deep();
    }
}
fn main() {
    println!("hello");
    guard(std::env::args().count());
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
func guard(count int) {
	if count == 7 {
		deep()
	}
}
func main() {
	println("hello")
	guard(len(os.Args))
}
""",
    ),
}
INDIRECT = {"c": {"pointed", "on_paste"}, "cpp": {"pointed"}, "rust": {"drop"}, "go": {"Error"}}


@contextmanager
def workspace_of(folder, language):
    need(language in ("c", "cpp") or shutil.which({"rust": "rustc", "go": "go"}[language]), language)
    command, name, source = PROGRAMS[language]
    files = {name: source} | ({"go.mod": "module example.test/tool\ngo 1.20\n"} if language == "go" else {})
    task = load_task(write_task(folder, files, command.replace("main.go", "."), language))
    with open_workspace(task, Settings(out=folder / "out"), Watcher(), exclusive=True) as workspace:
        yield workspace


@pytest.mark.parametrize(
    "language", [pytest.param(name, marks=[] if name == "c" else pytest.mark.slow) for name in PROGRAMS]
)
def test_the_call_graph_ranks_what_a_gap_guards_and_leaves_out_only_the_dead(tmp_path, language):
    with workspace_of(tmp_path, language) as workspace:
        keep(workspace, [])
        best, *others = find_gaps(workspace, limit=99)
        assert (best.function, best.way) == ("guard", ("main", "guard"))
        assert "count == 7" in best.condition.text
        assert best.guarded >= 5
        listed = {gap.function for gap in others}
        assert INDIRECT[language] <= listed
        assert listed.isdisjoint({"dead", "buried"})
        assert any("dead" in point.function for point in workspace.target.build.reader.points)
