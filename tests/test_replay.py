import os
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fuzzgen.case import parse_case
from fuzzgen.harness import FIXTURE_TIME, FOLDER, Case, Entry, Outcome, Program, explain
from fuzzgen.harness.v1.replay import ESCAPE, HOME, MARK, PROGRAM, WORK, comparable, conceal
from fuzzgen.sandbox import ReplayRequest, SandboxSpec, Worker

ASSETS = {b"data/a": Entry(data=b"asset\n")}


@pytest.fixture(scope="module", params=[1000, 0], ids=["user", "root"])
def sh(sandbox, request):
    with Worker(sandbox, SandboxSpec(assets=ASSETS, user=request.param)) as worker:

        def sh(script, files=None, timeout=5, **step):
            case = parse_case({"args": ["-c", script], "files": files or {}, **step})
            return worker.replay(ReplayRequest(Program(b"/bin/sh", timeout=timeout), [case]))[0].observation[0]

        yield sh


def test_status_and_streams_are_observed_byte_for_byte(sh):
    assert sh(r"cat; printf 'a\r\n\377' >&2; exit 3", stdin="in") == Outcome(3, b"in", b"a\r\n\xff")


def test_input_larger_than_a_pipe_is_delivered_or_may_be_ignored(sh):
    assert sh("wc -c", stdin="x" * 3_000_000).stdout == b"3000000\n"
    assert sh("echo no", stdin="x" * 3_000_000) == Outcome(0, b"no\n")
    assert sh("echo no", stdin="x\n" * 100_000, tty=["stdin"]) == Outcome(0, b"no\n")


def test_every_kind_of_side_effect_is_observed(sh):
    script = "echo new >made; rm gone; chmod 700 mode; echo same >same; ln -s x link; mkfifo f; mkdir '~'; echo h >~/rc"
    assert sh(script, {"gone": "", "mode": "m", "same": "same\n"}).effects == {
        b"made": Entry(data=b"new\n"),
        b"gone": None,
        b"mode": Entry(data=b"m", mode=0o700),
        b"link": Entry("symlink", b"x"),
        b"f": Entry("special", b"p"),
        b"./~": FOLDER,
        b"~/rc": Entry(data=b"h\n"),
    }


def test_a_locked_folder_is_observed_and_cleared(sh):
    effects = sh("mkdir d; echo x >d/f; chmod 0 d/f d").effects
    assert effects == {b"d": Entry("folder", mode=0), b"d/f": Entry(data=b"x\n", mode=0)}
    assert sh("ls").stdout == b"data\n"


def test_names_that_are_not_utf8_are_laid_out_and_observed(sh):
    assert sh("mv n* m$(printf '\\376')", {"n\udcff": "x"}).effects == {b"n\xff": None, b"m\xfe": Entry(data=b"x")}


@pytest.mark.parametrize(
    "damage",
    ["echo x >data/a", "rm -r data", "touch data/b", "chmod 0 .", "cd ..; rm -r work home tmp", "touch data/a"],
)
def test_each_case_finds_the_assets_as_new(sh, damage):
    sh(damage)
    assert sh("ls . data; cat data/a; stat -c %Y data/a") == Outcome(
        0, b".:\ndata\n\ndata:\na\nasset\n%d\n" % FIXTURE_TIME
    )


def test_the_environment_is_fixed(sh):
    script = 'umask; echo "$0 $TZ $LANG $COLUMNS $K"; test -p /dev/stdin && stat -c %Y a; cat ~/rc'
    outcome = sh(script, {"a": "", "~/rc": "home"}, env={"K": "v"})
    assert outcome.stdout == b"0022\n./executable UTC C.UTF-8 80 v\n%d\nhome" % FIXTURE_TIME


def test_a_step_may_have_terminals_and_another_name(sh):
    script = "test -t 0 && test -t 1 && ! test -t 2 && stty size; cat; echo $0"
    assert sh(script, stdin="typed\n", tty=["stdin", "stdout"], argv0="other").stdout == b"24 80\ntyped\nother\n"


def test_the_first_terminal_is_the_controlling_one(sh):
    assert sh("stty size </dev/tty; echo hi >/dev/tty", tty=["stderr", "stdout"]) == Outcome(0, b"24 80\nhi\n")
    assert sh("read word </dev/tty; echo $word", stdin="typed\n", tty=["stdin", "stdout"]).stdout == b"typed\n"
    assert sh("echo hi >/dev/tty").status != 0


def test_hangs_and_floods_are_cut_short(sh):
    assert sh("trap '' TERM; sleep 60", timeout=0.2).fault == "hang"
    assert sh("yes").fault == "flood"
    assert sh("head -c 20M /dev/zero >big").fault == "flood"
    assert sh("for i in $(seq 60); do mkdir d; cd d; done").fault == "flood"


def test_own_paths_become_placeholders(sh):
    assert sh("pwd; echo ~ {{fuzzgen:work}}; pwd >where") == Outcome(
        0, WORK + b"\n" + HOME + b" " + ESCAPE + b"work}}\n", effects={b"where": Entry(data=WORK + b"\n")}
    )


PLACES = {b"/r/work": WORK, b"/r/home": HOME, b"/r/work/tool": PROGRAM}
OUTPUT = st.lists(st.sampled_from([*PLACES, *PLACES.values(), MARK, ESCAPE, b"{", b"}}", b"/r", b"\\", b"\xff"]))


@given(OUTPUT.map(b"".join))
def test_placeholders_hide_every_path_and_lose_nothing(output):
    meanings = {ESCAPE: MARK, **{placeholder: path for path, placeholder in PLACES.items()}}
    concealed = conceal(output, PLACES)
    assert not any(path in concealed for path in PLACES)
    assert re.sub(b"|".join(map(re.escape, meanings)), lambda found: meanings[found[0]], concealed) == output


def test_a_scripts_own_path_matches_where_gold_printed_argv0():
    program = Program(os.fsencode("/some/script.py"))
    gold, script = (Outcome(2, stderr=b"usage: ./executable"),), (Outcome(2, stderr=b"usage: " + PROGRAM),)
    assert comparable(Case(), gold, program) == comparable(Case(), script, program)


@given(st.binary(max_size=300), st.binary(max_size=300))
def test_any_difference_is_explained_in_text_that_is_safe_to_print(expected, actual):
    text = explain(Case(), (Outcome(0, expected),), (Outcome(0, actual),), b"tool")
    assert ("stdout differs" in text) == (expected != actual)
    assert text.replace("\n", "").isprintable()
