"""The state of a terminal, and what can be done to it. Where terminals disagree, it follows xterm."""

from __future__ import annotations

from dataclasses import dataclass, replace

from .grid import CONTINUATION, Row, width_of
from .styles import PLAIN, Style

ORIGIN_MODE = 6
AUTO_WRAP = 7
CURSOR_VISIBLE = 25
DEFAULT_MODES = frozenset({AUTO_WRAP, CURSOR_VISIBLE})
TAB_WIDTH = 8


@dataclass
class Cursor:
    column: int = 0
    row: int = 0
    style: Style = PLAIN
    wraps_next: bool = False  # whether it is on a character that was just written in the last column
    charsets: tuple[str, str] = ("B", "B")
    shifted: bool = False  # whether the second character set is in use


class Display:
    def __init__(self, columns: int, rows: int) -> None:
        self.columns = columns
        self.rows = [Row(columns) for _ in range(rows)]
        self.main_rows: list[Row] | None = None  # set while the alternate screen is shown
        self.cursor = Cursor()
        self.modes = set(DEFAULT_MODES)  # the private modes that are set
        self.inserts = False
        self.top = 0
        self.bottom = rows - 1  # of the scroll region
        self.tab_stops = set(range(0, columns, TAB_WIDTH))
        self._saved: dict[bool, tuple[Cursor, bool]] = {}  # with the origin mode, by whether it is the main screen's

    @property
    def line(self) -> Row:
        return self.rows[self.cursor.row]

    @property
    def erased(self) -> Style:
        """Erasing keeps the background colour."""
        return Style(background=self.cursor.style.background)

    def write(self, text: str) -> None:
        if not text.isascii():
            for char in text:
                self._write_char(char)
            return
        start = 0
        while start < len(text):
            self._wrap_if_due()
            cells = list(text[start : start + self.columns - self.cursor.column])
            self._put(cells)
            start += len(cells)

    def move_to(self, column: int, row: int) -> None:
        self.cursor.column = min(max(column, 0), self.columns - 1)
        self.cursor.row = min(max(row, 0), len(self.rows) - 1)
        self.cursor.wraps_next = False

    def address(self, column: int, row: int) -> None:
        """Like `move_to`, but counts from the scroll region in origin mode."""
        self.move_to(column, min(row + self.top, self.bottom) if ORIGIN_MODE in self.modes else row)

    def move_by(self, columns: int, rows: int) -> None:
        """The cursor stops at the edge of the scroll region."""
        row = self.cursor.row
        top = self.top if row >= self.top else 0
        bottom = self.bottom if row <= self.bottom else len(self.rows) - 1
        self.move_to(self.cursor.column + columns, min(max(row + rows, top), bottom))

    def tab(self, count: int) -> None:
        """A negative count moves backwards."""
        column = self.cursor.column
        for _ in range(min(abs(count), self.columns)):
            if count > 0:
                column = min((stop for stop in self.tab_stops if stop > column), default=self.columns - 1)
            else:
                column = max((stop for stop in self.tab_stops if stop < column), default=0)
        if column != self.cursor.column:
            self.move_to(column, self.cursor.row)

    def line_feed(self) -> None:
        if self.cursor.row == self.bottom:
            self.scroll(1)
        self.move_by(0, 1)

    def reverse_line_feed(self) -> None:
        if self.cursor.row == self.top:
            self.scroll(-1)
        self.move_by(0, -1)

    def scroll(self, count: int, top: int | None = None) -> None:
        """Moves the rows of the scroll region up, or down for a negative count. `top` replaces its first row."""
        top = self.top if top is None else top
        region = self.rows[top : self.bottom + 1]
        blank = [Row(self.columns, self.erased) for _ in range(min(abs(count), len(region)))]
        kept = region[len(blank) :] if count > 0 else region[: len(region) - len(blank)]
        self.rows[top : self.bottom + 1] = kept + blank if count > 0 else blank + kept

    def delete_lines(self, count: int) -> None:
        """A negative count inserts lines."""
        if self.top <= self.cursor.row <= self.bottom:
            self.scroll(count, self.cursor.row)
            self.move_to(0, self.cursor.row)

    def erase_in_line(self, part: int) -> None:
        """0 erases from the cursor on, 1 up to it, and 2 all."""
        column = self.cursor.column
        self.line.erase(column if part == 0 else 0, column + 1 if part == 1 else self.columns, self.erased)
        self.cursor.wraps_next = False

    def erase_in_display(self, part: int) -> None:
        row = self.cursor.row
        others = {0: self.rows[row + 1 :], 1: self.rows[:row], 2: self.rows}
        if part in others:
            self.erase_in_line(part)
            for each in others[part]:
                each.erase(0, self.columns, self.erased)

    def set_scroll_region(self, top: int, bottom: int) -> None:
        bottom = min(bottom, len(self.rows) - 1)
        if top < bottom:
            self.top = top
            self.bottom = bottom
            self.address(0, 0)

    def save_cursor(self) -> None:
        self._saved[self.main_rows is None] = replace(self.cursor), ORIGIN_MODE in self.modes

    def restore_cursor(self) -> None:
        cursor, is_origin_mode = self._saved.get(self.main_rows is None, (Cursor(), False))
        self.cursor = replace(cursor)
        self.modes = self.modes | {ORIGIN_MODE} if is_origin_mode else self.modes - {ORIGIN_MODE}
        self.move_to(cursor.column, cursor.row)

    def use_alternate_screen(self, wanted: bool) -> None:
        if wanted and self.main_rows is None:
            self.main_rows = self.rows
            self.rows = [Row(self.columns) for _ in self.rows]
        elif not wanted and self.main_rows is not None:
            self.rows = self.main_rows
            self.main_rows = None

    def soft_reset(self) -> None:
        self.cursor = Cursor(self.cursor.column, self.cursor.row)
        self.modes = (self.modes - {1, ORIGIN_MODE}) | DEFAULT_MODES
        self.inserts = False
        self.top = 0
        self.bottom = len(self.rows) - 1

    def resize(self, columns: int, rows: int) -> None:
        """Lines are cut, and not wrapped anew. Rows go from the top only if the cursor's would be lost otherwise."""
        lost = max(self.cursor.row + 1 - rows, 0)
        del self.rows[:lost]
        for screen in (self.rows, self.main_rows or []):
            screen[rows:] = []
            screen += [Row(columns) for _ in range(rows - len(screen))]
            for row in screen:
                row.resize(columns)
        self.tab_stops |= {stop for stop in range(0, columns, TAB_WIDTH) if stop >= self.columns}
        self.columns = columns
        self.top = 0
        self.bottom = rows - 1
        self.move_to(self.cursor.column, self.cursor.row - lost)

    def _write_char(self, char: str) -> None:
        cursor = self.cursor
        width = width_of(char)
        if width == 0:
            if cursor.column or cursor.wraps_next:
                self.line.combine(cursor.column if cursor.wraps_next else cursor.column - 1, char)
            return
        if width == 2 and cursor.column == self.columns - 1:
            if AUTO_WRAP not in self.modes:
                return
            cursor.wraps_next = True
        self._wrap_if_due()
        self._put([char, CONTINUATION][:width])

    def _wrap_if_due(self) -> None:
        if self.cursor.wraps_next and AUTO_WRAP in self.modes:
            self.cursor.column = 0
            self.line_feed()

    def _put(self, cells: list[str]) -> None:
        cursor = self.cursor
        if self.inserts:
            self.line.insert(cursor.column, len(cells), self.erased)
        self.line.write(cursor.column, cells, cursor.style)
        cursor.wraps_next = cursor.column + len(cells) == self.columns
        cursor.column = min(cursor.column + len(cells), self.columns - 1)
