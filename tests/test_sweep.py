"""The sweep makes tests that a rewrite fails even though it has every line of the original."""

import subprocess

import pytest
from conftest import once_per_run, write_task

import fuzzgen
from fuzzgen.harness import Case, Outcome, Step
from fuzzgen.proposers.search.sweep.input_classes import find_tokens, substitute
from fuzzgen.suite.folder import read_suite
from fuzzgen.triage.dummies import real_dummies_that_may_pass

# One call reaches all the code of each option, so coverage alone gives no reason to test a second value or spelling.
LETTERS = r"""
#include <ctype.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
static const struct option options[] = {
    {"upper", 0, 0, 'u'}, {"lower", 0, 0, 'l'}, {"mark", 1, 0, 'm'}, {"quiet", 0, 0, 'q'}, {"help", 0, 0, 'h'}, {0}};
static const char *names[] = {"star", "plus", "dash"}, *marks = "*+-";
int main(int argc, char **argv) {
    int c, upper = 0, lower = !!getenv("TOOL_LOWER"), mark = 0;
    while ((c = getopt_long(argc, argv, "ulm:qh", options, 0)) != -1)
        if (c == 'u') upper = 1, lower = 0;
        else if (c == 'l') lower = 1, upper = 0;
        else if (c == 'm') {
            for (mark = 0; strcmp(names[mark], optarg);)
                if (++mark == 3) return fprintf(stderr, "no mark %s\n", optarg), 1;
        } else if (c != 'q')
            return puts("Usage: tool [OPTIONS]\n  -u, --upper   upper case\n  -l, --lower   lower case\n"
                        "  -m, --mark NAME   one of star, plus, dash\n  -q, --quiet   does nothing\n"
                        "Set TOOL_LOWER for lower case by default."), c != 'h';
    while ((c = getchar()) != EOF)
        putchar(c == ' ' ? marks[mark] : upper ? toupper(c) : lower ? tolower(c) : c);
    return puts("end") < 0;
}
"""
README = "Notes\n-z is an option of another tool.\n\n# Examples\n\n```sh\necho 'one two' | tool -u -m plus\n```\n"
MISTAKES = {
    "a wrong value": ('"*+-"', '"*+_"'),
    "a missing spelling": ('{"lower", 0', '{"smaller", 0'),
    "the wrong option wins": ("lower = 1, upper = 0", "lower = 1"),
    "a value in the wrong case is accepted": ("strcmp(names", "strcasecmp(names"),
    "a variable overrides an option": ("upper = 1, lower = 0", 'upper = !getenv("TOOL_LOWER"), lower = !upper'),
    "input ends at byte 255": ("(c = getchar())", "(c = (signed char)getchar())"),
}


@pytest.fixture(scope="module")
def swept():
    def make(folder):
        task = write_task(folder, {"tool.c": LETTERS, "README.md": README}, more='[program]\ndocs = ["README.md"]\n')
        return fuzzgen.run(task, seed=1, jobs=1, runs=1300, tests=150, out=folder / "out")

    return once_per_run("swept", make)


@pytest.mark.slow
@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_rewrite_with_one_mistake_fails(swept, mistake, tmp_path):
    right, wrong = MISTAKES[mistake]
    assert right in LETTERS
    (tmp_path / "wrong.c").write_text(LETTERS.replace(right, wrong))
    subprocess.run(["cc", "-o", tmp_path / "wrong", tmp_path / "wrong.c"], check=True)
    result = fuzzgen.check(swept.suite, tmp_path / "wrong")
    assert 0 < result.passed < swept.tests


@pytest.mark.slow
def test_an_option_with_no_effect_is_reported_as_untested(swept):
    assert swept.health["untested"] == ["--quiet"]
    assert swept.health["fit"]
    assert swept.health["success_share"] > 0.8


@pytest.mark.slow
def test_tests_are_named_by_their_command_line_and_input(swept):
    names = [test.case.name for test in read_suite(swept.suite).tests]
    assert any(name.startswith("tool --lower reads ") for name in names)
    assert "tool reads input with CRLF line ends" in names


# Its usage shows only on a terminal, and only a sentence mentions -k, without saying that it takes a value.
REPEATER = r"""
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
int main(int argc, char **argv) {
    char line[200];
    int c, times = 1;
    while ((c = getopt(argc, argv, "n:k:")) != -1)
        if (c == '?') return 2;
        else times = atoi(optarg) % 5;
    if (argc == 1 && isatty(0))
        return puts("Usage: tool [-n 2]\nOlder scripts may still say -k."), 1;
    while (fgets(line, sizeof line, stdin))
        for (c = 0; c < times; c++) printf("> %s", line);
    return 0;
}
"""


@pytest.mark.slow
def test_options_are_learned_from_a_usage_that_needs_a_terminal(tmp_path):
    task = write_task(tmp_path, {"tool.c": REPEATER})
    result = fuzzgen.run(task, seed=1, jobs=1, runs=900, tests=20, out=tmp_path / "out")
    names = {test.case.name for test in read_suite(result.suite).tests}
    assert {"tool -n 2 reads plain text (prose)", "tool -k 2 reads plain text (prose)"} <= names


@pytest.mark.slow
def test_a_documented_example_is_tested_with_its_input_and_with_changes(swept):
    printed = {test.expected[0].stdout for test in read_suite(swept.suite).tests}
    assert b"ONE+TWO\nend\n" in printed
    assert sum(b"one+two" in output.lower() for output in printed) > 2


def test_keys_and_values_are_different_contexts():
    data = b'{"name": "Ada", "born": 1815}'
    name, ada, born, year = sorted(find_tokens(data), key=lambda token: token.start)
    assert name.context == born.context
    assert len({name.context, ada.context, year.context}) == 3
    assert substitute(data, [(name, b"a b"), (year, b"-0")]) == b'{"a b": "Ada", "born": -0}'


@pytest.mark.parametrize(
    ("args", "outcome", "expected"),
    [
        ((b"-n", b"in.txt"), Outcome(0, b"     1\ta long line of text\n"), ["/bin/cat"]),
        ((b"-x", b"in.txt"), Outcome(0, b"a long line of text\n"), []),
        ((b"-x",), Outcome(1, stderr=b"invalid option"), ["/bin/cat"]),
        ((b"-e", b"a\\tb"), Outcome(0, b"a\tb\n"), ["/bin/cat", "/bin/echo"]),
    ],
)
def test_cat_and_echo_are_run_only_if_they_could_pass(args, outcome, expected):
    assert real_dummies_that_may_pass(Case((Step(args),)), (outcome,)) == expected


PACKER = r"""
#include <stdio.h>
#include <string.h>
int main(int argc, char **argv) {
    int byte, unpacks = argc > 1 && !strcmp(argv[1], "-d");
    if (argc > 1 && !unpacks)
        return puts("Usage: tool [-d]\n  -d   decompress"), 1;
    if (unpacks && (getchar() != 0 || getchar() != 'Z' || getchar() != 1))
        return fputs("not in this format\n", stderr), 1;
    if (!unpacks)
        fwrite("\0Z\1", 1, 3, stdout);
    while ((byte = getchar()) != EOF)
        putchar(byte ^ 0x80);
    return 0;
}
"""


@pytest.mark.slow
def test_a_compressor_gets_round_trips_that_another_encoding_passes(tmp_path):
    result = fuzzgen.run(write_task(tmp_path, {"tool.c": PACKER}), out=tmp_path / "out", runs=1_500, seed=1, jobs=1)
    round_trips = {test.id for test in read_suite(result.suite).tests if "roundtrip" in test.case.tags}
    (tmp_path / "other.c").write_text(PACKER.replace("0x80", "0xc0"))
    subprocess.run(["cc", "-o", "other", "other.c"], cwd=tmp_path, check=True)
    failed = {failure.id for failure in fuzzgen.check(result.suite, tmp_path / "other").failures}
    assert len(round_trips) >= 5 and failed and failed.isdisjoint(round_trips)
