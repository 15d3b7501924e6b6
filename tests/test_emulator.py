"""The terminal emulator, by itself and against tmux."""

import contextlib
import os
import random
import shutil
import subprocess
import tempfile

import pytest
from conftest import until
from hypothesis import given
from hypothesis import strategies as st
from needs import need

from fuzzgen.harness import Keys, Mouse, Paste
from fuzzgen.harness.v2.actions import encode_key, encode_mouse, encode_paste
from fuzzgen.harness.v2.emulator import Emulator
from fuzzgen.harness.v2.screen_records import decode_screen, encode_screen

COLUMNS = 40
ROWS = 12


def screen_of(text, columns=COLUMNS, rows=ROWS):
    emulator = Emulator(columns, rows)
    emulator.feed(text if isinstance(text, bytes) else text.encode())
    return emulator.screen()


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("\x1b[31mred", "\x1b[38;5;1mred"),
        ("\x1b[38;5;196mx", "\x1b[38:2::255:0:0mx"),
        ("\x1b[7;32mx", "\x1b[30;42mx"),
        ("\x1b[37;40mplain", "plain"),
        ("\x1b[1;31ma b", "\x1b[1;31ma\x1b[m \x1b[31;1mb"),
        ("\x1b(0lqk", "┌─┐"),
        ("a\x1b[3b", "aaaa"),
        ("e\u0301", "\u00e9"),
        ("\x1b[8msecret", "      "),
        ("\x1b[44m\x1b[3X\x1b[3C", "\x1b[44m   "),
        ("main\x1b[?1049hother\x1b[?1049l", "main"),
        ("日本\x1b[2Gx", " x本\x1b[3G"),
    ],
)
def test_screens_that_look_the_same_are_equal(one, other):
    assert screen_of(one) == screen_of(other)


@pytest.mark.parametrize("other", ["\x1b[1mx", "\x1b[91mx", "\x1b[31;4mx", "\x1b[31mx\x1b[?25l", "\x1b[31mx\r"])
def test_screens_that_look_different_are_not(other):
    assert screen_of("\x1b[31mx") != screen_of(other)


@pytest.mark.parametrize(
    ("query", "answer"),
    [
        ("ab\x1b[6n", "\x1b[1;3R"),
        ("\x1b[c", "\x1b[?62;22c"),
        ("\x1b[18t", "\x1b[8;12;40t"),
        ("\x1b[?2026$p", "\x1b[?2026;2$y"),
        ("\x1b]11;?\x07", "\x1b]11;rgb:0000/0000/0000\x1b\\"),
    ],
)
def test_a_query_is_answered(query, answer):
    assert Emulator(COLUMNS, ROWS).feed(query.encode()) == answer.encode()


def test_input_is_encoded_for_the_modes_that_the_program_has_set():
    keys = Keys.parse("a<lt><Up><C-c><A-x><C-Left><F5>").keys
    assert [encode_key(key, ()) for key in keys] == ["a", "<", "\x1b[A", "\x03", "\x1bx", "\x1b[1;5D", "\x1b[15~"]
    assert encode_key("Up", {1}) == "\x1bOA"
    assert encode_paste(Paste("a\nb"), {2004}) == b"\x1b[200~a\rb\x1b[201~"
    assert encode_mouse(Mouse("left", 0, 1), ()) == b""
    assert encode_mouse(Mouse("left", 0, 1), {1000, 1006}) == b"\x1b[<0;1;2M\x1b[<0;1;2m"


def random_output(seed):
    """It leaves out what terminals disagree on: relative moves and edits just after the last column was written.

    It also leaves out scrolling under a background colour, as tmux does not capture the blank cells that result.
    """
    rng = random.Random(seed)

    def place():
        return f"\x1b[{rng.randint(1, ROWS)};{rng.randint(1, COLUMNS)}H"

    def text():
        words = ("word", "two words", "é", "e\u0301", "x" * 45, "\x1b(0lqqk\x1b(B", "-\x1b[4b")
        return "\r" + rng.choice(words) if rng.random() < 0.3 else rng.choice(words[:-1])

    def style():
        codes = ("", "1", "3", "4", "7", "9", "22", "27", "31", "44", "93", "38;5;208", "48;2;1;2;3", "39", "49")
        return f"\x1b[{rng.choice(codes)}m"

    def scrolled():
        top = rng.randint(1, ROWS - 3)
        bottom = rng.randint(top + 2, ROWS)
        inside = f"\x1b[{rng.randint(top, bottom)};1H"
        operation = rng.choice(("\n" * 6, "\x1bM" * 6, "\x1b[2S", "\x1b[T", "\x1b[2L", "\x1b[M"))
        return f"\x1b[m\x1b[{top};{bottom}r{inside}{operation}in\x1b[r"

    makers = [
        lambda: text() + place(),
        lambda: text() + "\x1b[m\r\n",
        lambda: f"\x1b[{rng.randint(1, 5)}{rng.choice('ABCDEFGd')}",
        lambda: f"\x1b[m\x1b[{rng.randint(1, COLUMNS // 2)}G\x1b[{rng.randint(1, 6)}{rng.choice('@PX')}",
        lambda: f"\x1b[m\x1b[{rng.choice('012')}K",
        lambda: f"\x1b[m\x1b[{rng.choice('01')}J" if rng.random() < 0.2 else "\t",
        lambda: f"\x1b7{place()}saved\x1b8",
        lambda: f"\x1b[?1049h{text()}\x1b[?1049l",
        lambda: f"\r\x1b[4h{rng.choice(('in', 'serted'))}\x1b[4l",
        place,
        style,
        style,
        scrolled,
    ]
    wide = f"\x1b[m{place()}\r\x1b[2K日本語 and 😀" + "漢" * 20
    return ("".join(rng.choice(makers)() for _ in range(80)) + wide).encode()


@given(st.integers(0, 1000), st.integers(1, 9))
def test_it_does_not_matter_how_output_is_split_and_a_screen_survives_json(seed, size):
    data = random_output(seed)
    emulator = Emulator(COLUMNS, ROWS)
    for start in range(0, len(data), size):
        emulator.feed(data[start : start + size])
    assert emulator.screen() == screen_of(data) == decode_screen(encode_screen(screen_of(data)))


@given(st.lists(st.sampled_from([*"\x1b\x1b\x1b[[[]?;;:0129HJmrhlLM@PXbcP\\\x07\n\t\bx日\u0301", "38", "1049"])))
def test_no_output_breaks_it(pieces):
    assert len(screen_of("".join(pieces), columns=2, rows=2).lines) <= 2


@pytest.fixture(scope="module")
def in_tmux():
    """A function that returns the screen which tmux shows for some output."""
    need(bool(shutil.which("tmux")), "tmux")
    with tempfile.TemporaryDirectory() as folder:

        def tmux(*args):
            command = ["tmux", "-u", "-f", "/dev/null", "-S", f"{folder}/socket", *args]
            return subprocess.run(
                command, capture_output=True, check=True, env={**os.environ, "LANG": "C.UTF-8"}
            ).stdout

        def show(data):
            with open(f"{folder}/output", "wb") as file:
                file.write(data + b"\x1b]2;finished\x07")
            script = f"stty raw -echo; cat {folder}/output; exec sleep 60"
            tmux("new-session", "-d", "-s", "test", "-x", str(COLUMNS), "-y", str(ROWS), script)
            until(lambda: tmux("display", "-p", "-t", "test", "#{pane_title}").strip() == b"finished")
            rows = tmux("capture-pane", "-p", "-e", "-N", "-t", "test").removesuffix(b"\n").replace(b"\n", b"\r\n")
            cursor = tmux("display", "-p", "-t", "test", "#{cursor_x} #{cursor_y} #{cursor_flag}").split()
            tmux("kill-session", "-t", "test")
            column, row, is_visible = map(int, cursor)
            place = b"\x1b[%d;%dH" % (row + 1, column + 1) if is_visible else b"\x1b[?25l"
            return screen_of(b"\x1b)0" + rows + place)

        tmux("new-session", "-d", "-s", "idle", "sleep 600")
        try:
            yield show
        finally:
            tmux("kill-server")


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(40))
def test_random_output_looks_as_in_tmux(in_tmux, seed):
    assert screen_of(random_output(seed)) == in_tmux(random_output(seed))


def output_of(argv, keys):
    """All that a program writes to a terminal, until it has read the keys and is stopped."""
    from fuzzgen.harness.v2.terminal import Terminal
    from fuzzgen.harness.v2.waiting import Waiter

    terminal = Terminal(COLUMNS, ROWS, {})
    chunks = []
    feed = terminal.emulator.feed
    terminal.emulator.feed = lambda data: chunks.append(data) or feed(data)
    env = {b"TERM": b"xterm-256color", b"LANG": b"C.UTF-8", b"LESSHISTFILE": b"-", b"HOME": b"/nonexistent"}
    terminal.start(os.fsencode(shutil.which(argv[0])), list(map(os.fsencode, argv)), b"/", env, b"")
    with contextlib.closing(terminal), terminal.watch:
        waiter = Waiter(terminal, 20, 1 << 20)
        waiter.until_settled()
        for key in Keys.parse(keys).keys:
            terminal.send(encode_key(key, terminal.emulator.display.modes).encode())
            waiter.until_settled()
    return b"".join(chunks)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("argv", "keys"),
    [
        (["less", "-N", __file__], " jjjk/def<Enter>nb"),
        (
            ["vim.tiny", "-u", "NONE", "-n", "-N", "-R", "+set number", __file__],
            "<C-f>jjddOnew 日本<Esc><C-e><C-y>:vs<Enter>",
        ),
        (["bash", "--norc"], "echo 'a long line that has to wrap round the edge'<C-a>x<Delete><C-e><Enter><Up>"),
    ],
    ids=["less", "vim", "bash"],
)
def test_the_output_of_real_programs_looks_as_in_tmux(in_tmux, argv, keys):
    need(bool(shutil.which(argv[0])), argv[0])
    data = output_of(argv, keys)
    assert screen_of(data).lines and screen_of(data) == in_tmux(data.replace(b"\x1b[6n", b""))
