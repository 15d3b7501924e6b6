"""Reads a program's output as a terminal does: text, and the control sequences of xterm. It answers queries too."""

from __future__ import annotations

import codecs
import re
from collections.abc import Callable, Mapping

from .display import CURSOR_VISIBLE, ORIGIN_MODE, Display
from .screen import Screen
from .styles import apply_sgr, number

APPLICATION_KEYS = 1
MOUSE_MODES = frozenset({9, 1000, 1002, 1003})
SGR_MOUSE = 1006
ALTERNATE_SCREEN = (47, 1047, 1049)
BRACKETED_PASTE = 2004
SYNCHRONIZED_UPDATE = 2026
KNOWN_MODES = {1, 6, 7, 25, SGR_MOUSE, BRACKETED_PASTE, SYNCHRONIZED_UPDATE, *MOUSE_MODES, *ALTERNATE_SCREEN}
MAX_UNFINISHED = 1 << 20  # characters of a sequence, such as an image
CELL_PIXELS = (8, 16)

_TOKEN = re.compile(
    r"(?P<text>[^\x00-\x1f\x7f-\x9f]+)"
    r"|\x1b\[(?P<private>[<=>?]?)(?P<parameters>[0-?]*)(?P<final>[ -/]*[@-~])"
    r"|\x1b(?P<string>[\]PX^_][^\x07\x1b]*)(?:\x07|\x1b\\|(?=\x1b[^\\]))"
    r"|(?P<unfinished>\x1b(?:\[[0-?]*[ -/]*|[\]PX^_][^\x07\x1b]*\x1b?|[ -/]*)\Z)"
    r"|\x1b(?P<escape>[ -/]*[0-~])"
    r"|(?P<control>.)",
    re.DOTALL,
)
_LINE_DRAWING = str.maketrans("_`abcdefghijklmnopqrstuvwxyz{|}~", " ◆▒␉␌␍␊°±␤␋┘┐┌└┼⎺⎻─⎼⎽├┤┴┬│≤≥π≠£·")
_COLOUR_QUERIES = {"]10;?": "10;rgb:ffff/ffff/ffff", "]11;?": "11;rgb:0000/0000/0000", "]12;?": "12;rgb:ffff/ffff/ffff"}

# The sequences that need only a count, which is at least 1.
_COUNTED: Mapping[str, Callable[[Display, int], None]] = {
    "@": lambda display, count: display.line.insert(display.cursor.column, count, display.erased),
    "A": lambda display, count: display.move_by(0, -count),
    "B": lambda display, count: display.move_by(0, count),
    "C": lambda display, count: display.move_by(count, 0),
    "D": lambda display, count: display.move_by(-count, 0),
    "E": lambda display, count: display.move_by(-display.columns, count),
    "F": lambda display, count: display.move_by(-display.columns, -count),
    "G": lambda display, count: display.move_to(count - 1, display.cursor.row),
    "I": lambda display, count: display.tab(count),
    "L": lambda display, count: display.delete_lines(-count),
    "M": lambda display, count: display.delete_lines(count),
    "P": lambda display, count: display.line.delete(display.cursor.column, count, display.erased),
    "S": lambda display, count: display.scroll(count),
    "T": lambda display, count: display.scroll(-count),
    "X": lambda display, count: display.line.erase(
        display.cursor.column, display.cursor.column + count, display.erased
    ),
    "Z": lambda display, count: display.tab(-count),
    "`": lambda display, count: display.move_to(count - 1, display.cursor.row),
    "a": lambda display, count: display.move_by(count, 0),
    "d": lambda display, count: display.address(display.cursor.column, count - 1),
    "e": lambda display, count: display.move_by(0, count),
    "s": lambda display, _: display.save_cursor(),
    "u": lambda display, _: display.restore_cursor(),
    "!p": lambda display, _: display.soft_reset(),
}
_ESCAPES: Mapping[str, Callable[[Display], None]] = {
    "7": Display.save_cursor,
    "8": Display.restore_cursor,
    "D": Display.line_feed,
    "M": Display.reverse_line_feed,
    "H": lambda display: display.tab_stops.add(display.cursor.column),
}


class Emulator:
    def __init__(self, columns: int, rows: int) -> None:
        self.display = Display(columns, rows)
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._unfinished = ""
        self._last_char = ""
        self._answers: list[str] = []

    def feed(self, data: bytes) -> bytes:
        """Returns the answers to the queries in `data`. A sequence may be split between calls."""
        text = self._unfinished + self._decoder.decode(data)
        self._unfinished = ""
        for token in _TOKEN.finditer(text):
            kind = token.lastgroup
            if kind == "text":
                self._text(token[0])
            elif kind == "final":
                self._control_sequence(token["private"], token["parameters"], token["final"])
            elif kind == "control":
                self._control(token[0])
            elif kind == "escape":
                self._escape(token["escape"])
            elif kind == "string":
                self._string(token["string"])
            else:
                self._unfinished = token[0] if len(token[0]) < MAX_UNFINISHED else token[0][:2]
        answers = "".join(self._answers).encode()
        self._answers.clear()
        return answers

    def screen(self) -> Screen:
        display = self.display
        rendered = [row.render() for row in display.rows]
        lines = [text for text, _ in rendered]
        while lines and not lines[-1]:
            lines.pop()
        styles = tuple((row, *run) for row, (_, runs) in enumerate(rendered) for run in runs)
        cursor = (display.cursor.column, display.cursor.row) if CURSOR_VISIBLE in display.modes else None
        return Screen(tuple(lines), styles, cursor, fills_terminal=display.main_rows is not None)

    def _text(self, text: str) -> None:
        cursor = self.display.cursor
        if cursor.charsets[cursor.shifted] == "0":
            text = text.translate(_LINE_DRAWING)
        self.display.write(text)
        self._last_char = text[-1]

    def _control(self, char: str) -> None:
        display = self.display
        if char == "\r":
            display.move_to(0, display.cursor.row)
        elif char in "\n\v\f":
            display.line_feed()
        elif char == "\b":
            display.move_by(-1, 0)
        elif char == "\t":
            display.tab(1)
        elif char in "\x0e\x0f":
            display.cursor.shifted = char == "\x0e"

    def _escape(self, code: str) -> None:
        display = self.display
        first, second = display.cursor.charsets
        if code in _ESCAPES:
            _ESCAPES[code](display)
        elif code == "E":
            self._control("\r")
            display.line_feed()
        elif code == "c":
            self.display = Display(display.columns, len(display.rows))
        elif code[0] in "()":
            display.cursor.charsets = (code[1:], second) if code[0] == "(" else (first, code[1:])

    def _control_sequence(self, private: str, parameters: str, final: str) -> None:
        display = self.display
        if final == "m" and not private:
            display.cursor.style = apply_sgr(display.cursor.style, parameters[:200])
            return
        numbers = [number(part) for part in parameters.split(";")]
        first, second = [*numbers, 0][:2]
        if final in "hl":
            for mode in numbers:
                self._set_mode(private, mode, final == "h")
        elif final in ("c", "n", "t", "q", "$p"):
            self._answers.append(self._answer(f"{private}{first}{final}", first))
        elif final == "J":
            display.erase_in_display(first)
        elif final == "K":
            display.erase_in_line(first)
        elif private:
            return
        elif final in _COUNTED:
            _COUNTED[final](display, first or 1)
        elif final in "Hf":
            display.address((second or 1) - 1, (first or 1) - 1)
        elif final == "r":
            display.set_scroll_region((first or 1) - 1, (second or len(display.rows)) - 1)
        elif final == "b":
            display.write(self._last_char * (first or 1))
        elif final == "g":
            display.tab_stops -= display.tab_stops if first == 3 else {display.cursor.column}

    def _set_mode(self, private: str, mode: int, is_set: bool) -> None:
        display = self.display
        if not private and mode == 4:
            display.inserts = is_set
        if private != "?":
            return
        if mode in (1048, 1049) and is_set:
            display.save_cursor()
        if mode in ALTERNATE_SCREEN:
            display.use_alternate_screen(is_set)
        if mode in (1048, 1049) and not is_set:
            display.restore_cursor()
        if mode in MOUSE_MODES:
            display.modes -= MOUSE_MODES
        display.modes = display.modes | {mode} if is_set else display.modes - {mode}
        if mode == ORIGIN_MODE:
            display.address(0, 0)

    def _answer(self, query: str, mode: int) -> str:
        display = self.display
        rows = len(display.rows)
        row = display.cursor.row - (display.top if ORIGIN_MODE in display.modes else 0)
        state = (1 if mode in display.modes else 2) if mode in KNOWN_MODES else 0
        answers = {
            "0c": "\x1b[?62;22c",
            ">0c": "\x1b[>1;10;0c",
            ">0q": "\x1bP>|fuzzgen\x1b\\",
            "5n": "\x1b[0n",
            "6n": f"\x1b[{row + 1};{display.cursor.column + 1}R",
            "?6n": f"\x1b[?{row + 1};{display.cursor.column + 1}R",
            "14t": f"\x1b[4;{rows * CELL_PIXELS[1]};{display.columns * CELL_PIXELS[0]}t",
            "16t": f"\x1b[6;{CELL_PIXELS[1]};{CELL_PIXELS[0]}t",
            "18t": f"\x1b[8;{rows};{display.columns}t",
            f"?{mode}$p": f"\x1b[?{mode};{state}$y",
        }
        return answers.get(query, "")

    def _string(self, text: str) -> None:
        if text in _COLOUR_QUERIES:
            self._answers.append(f"\x1b]{_COLOUR_QUERIES[text]}\x1b\\")
        elif text.startswith(("P+q", "P$q")):  # no capability or setting is reported
            self._answers.append(f"\x1bP0{text[1]}r\x1b\\")
