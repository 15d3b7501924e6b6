"""Search on a program whose input is a folder."""

import pytest
from conftest import write_task

import fuzzgen
from fuzzgen.interface.help_text import Parameter, usage_lines
from fuzzgen.suite.folder import read_suite

LISTER = r"""
#include <dirent.h>
#include <stdio.h>
#include <string.h>
static int limit;
static void list(const char *folder, int depth) {
    struct dirent **entries;
    char path[4096];
    for (int at = 0, count = scandir(folder, &entries, NULL, alphasort); at < count; at++) {
        if (entries[at]->d_name[0] == '.')
            continue;
        printf("%*s%s\n", 2 * depth, "", entries[at]->d_name);
        snprintf(path, sizeof path, "%s/%s", folder, entries[at]->d_name);
        if (entries[at]->d_type == DT_DIR && depth != limit)
            list(path, depth + 1);
    }
}
int main(int argc, char **argv) {
    int shallow = argc > 1 && !strcmp(argv[1], "-s");
    if (argc != 2 + shallow || argv[1 + shallow][0] != 'd')
        return puts("usage: tool [-s]\n    [directory]\n\n  -s  shows two levels"), 2;
    limit = shallow ? 1 : 9;
    list(argv[1 + shallow], 0);
}
"""


def test_a_wrapped_usage_line_keeps_its_operand_though_the_options_follow_without_a_break():
    options = "".join(f"  --option-{number}  makes the tool do more\n" for number in range(40))
    text = f"usage: tool [-a] [--limit #]\n\t[--quiet] [directory ...]\n{options}"
    assert usage_lines(text, ["tool"], ()) == ((Parameter("directory", optional=True),),)


@pytest.mark.slow
def test_a_program_that_lists_a_folder_has_its_options_tested_on_a_nested_one(tmp_path):
    task = write_task(tmp_path, {"tool.c": LISTER})
    result = fuzzgen.run(task, runs=600, seed=1, jobs=1, out=tmp_path / "out")
    outputs = {}
    for test in read_suite(result.suite).tests:
        if b"dir/src/deep/large.txt" in test.case.files:
            outputs[test.case.steps[-1].args] = test.expected[-1].stdout
    assert b"    large.txt\n" in outputs[(b"dir",)]
    assert b"  deep\n" in outputs[b"-s", b"dir"] and b"large.txt" not in outputs[b"-s", b"dir"]
