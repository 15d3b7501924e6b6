"""Search reaches a branch by putting its constant in the place of a neighbouring branch's."""

from conftest import write_task

import fuzzgen
from fuzzgen.proposers.search import syntax
from fuzzgen.suite.folder import read_suite

ESCAPES = r"""
#include <stdio.h>
int main(void) {
    for (int byte; (byte = getchar()) != EOF;) {
        if (byte != 27)
            continue;
        if (getchar() != '[')
            continue;
        switch (getchar()) {
        case 'A':
            puts("up");
            break;
        case 'Q':
            puts("query");
            break;
        case 0xE7:
            puts("high");
            break;
        case 'Z':
            if (getchar() == '~')
                puts("nested");
            break;
        }
    }
    puts("end");
}
"""


def test_one_valid_sequence_leads_to_the_others(tmp_path):
    task = write_task(tmp_path, {"tool.c": ESCAPES})
    (tmp_path / "cases.jsonl").write_text('{"stdin": "some text before \\u001b[A and some after it\\n"}\n')
    options = {"runs": 2_500, "seed": 1, "jobs": 1, "minimal": True}
    result = fuzzgen.run(task, out=tmp_path / "out", corpus=[tmp_path / "cases.jsonl"], **options)
    printed = {word for test in read_suite(result.suite).tests for word in test.expected[-1].stdout.split()}
    assert printed == {b"up", b"query", b"high", b"nested", b"end"}


def test_calls_are_found_with_their_arguments():
    found = list(syntax.calls(b'x = table.sort({3, 1}, pick("a,b"; 2)) + [4](5)'))
    assert found == [(b"pick", [b'"a,b"', b"2"]), (b"table.sort", [b"{3, 1}", b'pick("a,b"; 2)'])]
