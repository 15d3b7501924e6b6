"""Search finds the valid input of each subcommand, the files that a program looks for, and never uses its source."""

import json
import random

import pytest
from conftest import cli, write_cases, write_task

import fuzzgen
from fuzzgen.proposers.search.examples import extract_examples
from fuzzgen.proposers.search.inputs import join_similar_lines
from fuzzgen.proposers.search.literals import split_unit_tests, string_literals
from fuzzgen.proposers.search.stages import StageRunner
from fuzzgen.suite.folder import read_suite

pytestmark = pytest.mark.slow

# Its records have a checksum, so only the unit test's strings are valid. Its help is all that names --limit.
NOTES = r"""
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
static int valid(const char *line) {
    int id, sum;
    return sscanf(line, "#%d/%d;", &id, &sum) == 2 && id > 999 && id * 7 % 9973 == sum;
}
int main(int argc, char **argv) {
    char line[200], option[] = {'-', '-', 'l' + argc * 0, 105, 109, 105, 116, 0};
    int count = 0, at = argc > 2 && !strcmp(argv[1], "-f") ? 3 : 1;
    const char *command = at < argc ? argv[at] : "";
    int lists = !strcmp(command, "list");
    if (!lists && strcmp(command, "count"))
        return puts("Usage: tool -f FILE <command>\n\nCommands:\n  list   lists notes\n  count  counts them"), 2;
    if (at + 1 < argc && !strcmp(argv[at + 1], "--help"))
        return printf("Usage: tool %s [OPTIONS]\n  %s N  at most\n", command, lists ? option : "-q"), 0;
    FILE *file = at == 3 ? fopen(argv[2], "r") : NULL;
    if (!file)
        return fputs("error: no notes\n", stderr), 1;
    while (fgets(line, sizeof line, file))
        if (!valid(line))
            fputs("warning: bad line\n", stderr);
        else if (count++ >= 0 && lists)
            fputs(line, stdout);
    if (count && at + 2 < argc && !strcmp(argv[at + 1], option))
        puts("limited");
    if (count && !lists)
        printf("%d notes\n", count);
    if (count && fopen(".notesrc", "r"))
        puts("configured");
    return 0;
}
"""
UNIT_TEST = 'const char *notes[] = {"#1234/8638; milk", "#2000/4027; eggs", "#2000/1; a bad sum"};\n'


def printed_by_suite(folder, **settings):
    task = write_task(folder, {"tool.c": NOTES, "tests/notes_test.c": UNIT_TEST})
    result = fuzzgen.run(task, seed=1, jobs=1, out=folder / "out", **settings)
    return b"".join(outcome.stdout for test in read_suite(result.suite).tests for outcome in test.expected)


def test_each_subcommand_gets_valid_input_its_own_options_and_the_file_that_it_looks_for(tmp_path):
    printed = printed_by_suite(tmp_path, runs=900, target=100)
    assert [word in printed for word in (b"/8638; milk", b" notes\n", b"limited", b"configured")] == [True] * 4


def test_no_examples_leaves_out_the_unit_tests(tmp_path):
    assert b"milk" not in printed_by_suite(tmp_path, runs=300, examples=False)


def test_a_case_that_holds_the_programs_source_is_refused(tmp_path):
    task = write_task(tmp_path, {"tool.c": NOTES})
    cases = write_cases(
        tmp_path / "cases.jsonl", {"args": ["-f", "a", "list"], "files": {"a": NOTES}, "origin": "agent"}
    )
    verdict = json.loads(cli("add", task, cases, "--json", "--out", tmp_path / "out").stdout)
    assert (verdict["reason"], "tool.c" in verdict["detail"]) == ("source", True)


@pytest.mark.parametrize(
    ("source", "string"),
    [
        (b'a := `one\n"two"` // "no"', b'one\n"two"'),
        (b'let a = r#"say "hi""#;', b'say "hi"'),
        (b'auto a = R"x(a\\n)x";', b"a\\n"),
        (b'char q = \'"\'; f("a\\tb");', b"a\tb"),
    ],
)
def test_string_literals_are_read_in_each_language(source, string):
    assert list(string_literals(source)) == [string]


def test_a_rust_test_module_is_not_part_of_the_code():
    assert split_unit_tests(b"fn a() {}\n#[cfg(test)]\nmod tests {}\n") == (
        b"fn a() {}\n",
        b"#[cfg(test)]\nmod tests {}\n",
    )


def test_lines_of_the_same_shape_are_joined():
    lines = [b"10:30 | lunch", b"expected a value", b"09:00 | work at home", b"x=1"]
    assert join_similar_lines(lines) == [b"09:00 | work at home\n10:30 | lunch\n"]


def test_a_code_block_is_taken_under_the_name_that_the_docs_give_it():
    text = "Put this in `conf/site.ini`:\n\n```\na = 1\n```\n\n```console\n$ cat b.csv\nx,y\n$ tool b.csv\n```\n"
    assert extract_examples(text, [], ["tool"], random.Random(0)).files == {b"site.ini": b"a = 1\n", b"b.csv": b"x,y\n"}


def test_a_stage_gets_its_executions_in_order_whenever_they_are_reported():
    received = []

    def stage():
        received.append((yield ["a", "b"]))
        received.append((yield []))

    runner = StageRunner(stage())
    (_, report_a), (_, report_b) = runner.next_case(), runner.next_case()
    report_b("B")
    assert (runner.next_case(), runner.finished) == (None, False)
    report_a("A")
    assert (runner.next_case(), runner.finished, received) == (None, True, [["A", "B"], []])
