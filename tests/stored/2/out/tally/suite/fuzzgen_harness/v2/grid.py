"""The cells of a terminal's screen."""

from __future__ import annotations

import unicodedata
from functools import lru_cache
from itertools import groupby

from .styles import PLAIN, Style, look

CONTINUATION = ""  # the second cell of a wide character
MAX_CELL_CHARS = 16


@lru_cache(maxsize=4096)
def width_of(char: str) -> int:
    if char != "\xad" and (unicodedata.category(char) in ("Mn", "Me", "Cf") or "\u1160" <= char <= "\u11ff"):
        return 0
    return 2 if unicodedata.east_asian_width(char) in "WF" else 1


def cells_of(text: str) -> list[str]:
    """Splits a line into what each column shows."""
    if text.isascii():
        return list(text)
    cells: list[str] = []
    for char in text:
        if width_of(char) or not cells:
            cells += [char, CONTINUATION] if width_of(char) == 2 else [char]
        else:
            cells[-1 if cells[-1] else -2] += char
    return cells


class Row:
    def __init__(self, columns: int, style: Style = PLAIN) -> None:
        self.chars = [" "] * columns
        self.styles = [style] * columns
        self._rendered: tuple[str, tuple[tuple[int, int, str], ...]] | None = None

    def write(self, column: int, cells: list[str], style: Style) -> None:
        end = column + len(cells)
        self._split_at(column)
        self._split_at(end)
        self.chars[column:end] = cells
        self.styles[column:end] = [style] * len(cells)
        self._rendered = None

    def erase(self, start: int, end: int, style: Style) -> None:
        self.write(start, [" "] * (min(end, len(self.chars)) - start), style)

    def insert(self, column: int, count: int, style: Style) -> None:
        columns = len(self.chars)
        count = min(count, columns - column)
        self._split_at(column)
        self._split_at(columns - count)
        self.chars = [*self.chars[:column], *[" "] * count, *self.chars[column : columns - count]]
        self.styles = [*self.styles[:column], *[style] * count, *self.styles[column : columns - count]]
        self._rendered = None

    def delete(self, column: int, count: int, style: Style) -> None:
        count = min(count, len(self.chars) - column)
        self._split_at(column)
        self._split_at(column + count)
        self.chars = [*self.chars[:column], *self.chars[column + count :], *[" "] * count]
        self.styles = [*self.styles[:column], *self.styles[column + count :], *[style] * count]
        self._rendered = None

    def combine(self, column: int, mark: str) -> None:
        if self.chars[column] == CONTINUATION:
            column -= 1
        self.chars[column] = unicodedata.normalize("NFC", self.chars[column] + mark)[:MAX_CELL_CHARS]
        self._rendered = None

    def resize(self, columns: int) -> None:
        self._split_at(columns)
        added = max(columns - len(self.chars), 0)
        self.chars = self.chars[:columns] + [" "] * added
        self.styles = self.styles[:columns] + [PLAIN] * added
        self._rendered = None

    def render(self) -> tuple[str, tuple[tuple[int, int, str], ...]]:
        """The text without trailing blanks, and each run of cells that is not plain, with its start and end."""
        if self._rendered is None:
            chars = self.chars
            runs = []
            if self.styles.count(PLAIN) < len(chars):
                cells = list(zip(chars, self.styles, strict=True))
                chars = [" " if "hidden" in style.attributes else char for char, style in cells]
                column = 0
                for name, run in groupby(map(look, self.styles, [char == " " for char in chars])):
                    end = column + len(list(run))
                    runs += [(column, end, name)] if name else []
                    column = end
            self._rendered = "".join(chars).rstrip(" "), tuple(runs)
        return self._rendered

    def _split_at(self, column: int) -> None:
        """Blanks a wide character that a change at this column would cut in two."""
        if 0 < column < len(self.chars) and self.chars[column] == CONTINUATION:
            self.chars[column - 1 : column + 1] = [" ", " "]
