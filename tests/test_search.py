"""Search, with no model, on small programs that each hide their code behind one kind of knowledge."""

import random
import subprocess
import sys
from textwrap import dedent

import pytest
from conftest import write_task
from hypothesis import given
from hypothesis import strategies as st

import fuzzgen
from fuzzgen.proposers.search import syntax
from fuzzgen.proposers.search.examples import Invocation, extract_examples
from fuzzgen.proposers.search.literals import Literals
from fuzzgen.proposers.search.scheduler import Bandit
from fuzzgen.suite.folder import read_suite

# Words are compared by a digest where the source must not give them away.
# It is inline so that, where it is unused, it has no lines and a run can stop at full coverage.
PRELUDE = r"""
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
static inline unsigned digest(const char *text) {
    unsigned sum = 0;
    while (*text && *text != '\n') sum = sum * 31 + *text++;
    return sum;
}
static char input[4096];
int main(int argc, char **argv) {
    size_t size = fread(input, 1, sizeof input - 1, stdin);
    const char *first = argc > 1 ? argv[1] : "";
    %s
    return puts("nothing"), 1;
}
"""


def digest(text):
    return sum(ord(char) * 31**power for power, char in enumerate(reversed(text))) % 2**32


def search_outputs(folder, body, files=None, more="", runs=600, **settings):
    task = write_task(folder, {"tool.c": PRELUDE % body, **(files or {})}, more=more)
    result = fuzzgen.run(task, runs=runs, target=100, seed=1, jobs=1, out=folder / "out", **settings)
    return {outcome.stdout for test in read_suite(result.suite).tests for outcome in test.expected}


@pytest.mark.slow
def test_options_are_learned_from_help_and_their_values_from_their_description(tmp_path):
    body = f"""
    if (!strcmp(first, "--help"))
        return puts("usage: tool [OPTION]\\n  --shade WHICH   either teal or mauve, and nothing else"), 0;
    if (argc > 2 && digest(first) == {digest("--shade")}u && digest(argv[2]) == {digest("mauve")}u)
        return puts("found"), 0;"""
    assert b"found\n" in search_outputs(tmp_path, body, runs=3000)


@pytest.mark.slow
def test_variables_and_keywords_are_learned_from_the_source(tmp_path):
    body = """
    if (getenv("TOOL_MOOD"))
        return puts("variable"), 0;
    if (strstr(input, "abracadabra"))
        return puts("keyword"), 0;"""
    assert {b"variable\n", b"keyword\n"} <= search_outputs(tmp_path, body, runs=3000)


def test_a_keyword_that_only_a_functions_name_gives_away_is_swapped_in(tmp_path):
    verbs = ["maple", "birch", "rowan", "cedar"]
    source = "#include <stdio.h>\n" + "".join(
        f'int run_{verb}(void) {{\n    return puts("tree {number}"), 0;\n}}\n' for number, verb in enumerate(verbs)
    )
    body = "".join(f"int run_{v}(void);\nif (digest(first) == {digest(v)}u)\n    return run_{v}();\n" for v in verbs)
    files = {"verbs.c": source, "README.md": "It knows birch, rowan and cedar too.\n\n```\n$ tool maple\n```\n"}
    outputs = search_outputs(tmp_path, body, files, more='[program]\ndocs = ["README.md"]\n', minimal=True)
    assert {b"tree %d\n" % number for number in range(len(verbs))} <= outputs


@pytest.mark.slow
def test_output_is_fed_back_as_input(tmp_path):
    body = f"""
    if (digest(input) == {digest("Q7#zk 93")}u)
        return puts("read back"), 0;
    if (!strcmp(first, "--write"))
        return printf("%c7#z%c %d\\n", 81, 107, 93), 0;"""
    assert b"read back\n" in search_outputs(tmp_path, body, runs=3000)


@pytest.mark.parametrize("examples", [True, False])
@pytest.mark.slow
def test_no_examples_leaves_out_upstreams_examples_but_not_those_of_the_docs(tmp_path, examples):
    body = f"""
    if (digest(first) == {digest("open sesame")}u)
        return puts("docs"), 0;
    if (digest(input) == {digest("xyzzy plugh")}u)
        return puts("examples"), 0;"""
    files = {"README": "Try this:\n\n    $ tool 'open sesame'\n", "samples/one": "xyzzy plugh\n"}
    found = search_outputs(
        tmp_path, body, files, '[program]\ndocs = ["README"]\nexamples = ["samples"]\n', examples=examples
    )
    assert (b"docs\n" in found, b"examples\n" in found) == (True, examples)


def test_commands_in_docs_are_read_as_a_shell_would():
    text = "```\n$ echo 'a b' | ./tool -x \"two words\" >out\ntool --query\n{}\nother -y\n```\n"
    assert extract_examples(text, [], ["tool"], random.Random(0)).invocations == [
        Invocation((b"-x", b"two words"), b"a b\n"),
        Invocation((b"--query",), b"{}\n"),
    ]


def test_constants_are_found_near_their_line_and_not_in_comments():
    literals = Literals()
    literals.read("a.c", b'/* "no" */\n' * 20 + b"if (c == '\\n' || n > 0x40)\n  run(\"go\");\n")
    assert literals.near("a.c", 22) == [b"\n", b"64", b"go"]
    assert literals.near("a.c", 5) == []
    assert literals.by_identifier["run"] == [b"go"]


def test_terms_are_atoms_calls_and_their_arguments():
    text = b'f(1 + x, g("a)"))'
    assert {text[start:end] for start, end in syntax.terms(text)} == {b"1", b"x", b"1 + x", b'"a)"', b'g("a)")', text}


@given(st.binary() | st.text("()[]{}, \"'ab1").map(str.encode))
def test_terms_lie_within_any_text(text):
    assert all(0 <= start <= end <= len(text) for start, end in syntax.terms(text))


def test_the_bandit_favours_the_productive_arm_but_still_picks_the_other():
    bandit = Bandit(random.Random(0))
    for arm, gain in (("rich", 50), ("barren", 0)):
        bandit.add(arm, cost_of_a_gain=10)
        bandit.record(arm, gain, cost=500)
    bandit.update_weights()
    assert 10 < [bandit.pick() for _ in range(1000)].count("barren") < 150


def test_inputs_can_be_drawn_while_another_thread_imports():
    """In a process of its own, as Hypothesis looks at each function only once."""
    script = """
        import itertools, sys, threading, time
        from fuzzgen.proposers.search import formats

        def keep_importing():
            for number in itertools.count():
                sys.modules[f"module{number}"] = sys
                time.sleep(1e-4)

        sys.modules |= {f"earlier{number}": sys for number in range(20_000)}
        sys.setswitchinterval(1e-4)
        threading.Thread(target=keep_importing, daemon=True).start()
        print(len(formats.draw(formats.DOCUMENTS, 20, 1)), len(formats.draw(formats.TREES, 5, 1)))
    """
    done = subprocess.run([sys.executable, "-c", dedent(script)], capture_output=True, text=True)
    assert done.stdout == "20 5\n", done.stderr
