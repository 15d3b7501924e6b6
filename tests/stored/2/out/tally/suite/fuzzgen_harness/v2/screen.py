"""What a user sees on a terminal at one moment, and how a test leaves out the parts that vary."""

from __future__ import annotations

import hashlib
import json
import os
import unicodedata
from collections.abc import Iterator
from dataclasses import astuple, dataclass, field, replace

from ..v1.replay import ESCAPE, MARK
from .grid import cells_of
from .styles import BACKGROUND, parse_look
from .text_masks import TextMask, mask_texts

MAX_SIZE = 1000  # columns or rows
TRAITS = ("attributes", "characters", "colours", "columns")
STYLE_TRAITS = ("attributes", "colours")

Run = tuple[int, int, int, str]  # a row, the first column, the one after the last, and the name of a look
Area = tuple[int, int, int, int]  # the first row, the one after the last, and the same for columns
Traits = tuple[tuple[str, tuple[str, ...]], ...]  # the values of each trait, such as the colours in use


@dataclass(frozen=True)
class Mask:
    """What a test does not compare, and what it compares in its place."""

    areas: tuple[Area, ...] = ()
    cursor: bool = False  # whether its position is ignored. Whether it is visible never is.
    styles: bool = False  # whether colours and attributes are ignored
    traits: tuple[str, ...] = ()  # of the whole screen, that are compared
    texts: tuple[TextMask, ...] = ()  # from each of these to the end of its row, looks and the cursor are ignored


@dataclass(frozen=True)
class Screen:
    lines: tuple[str, ...] = ()  # without trailing blanks, and without blank lines at the end
    styles: tuple[Run, ...] = ()
    cursor: tuple[int, int] | None = (0, 0)  # its column and row, or None if it is hidden
    running: bool = True  # whether the program had not ended yet
    moving: bool = False  # whether it kept changing by itself
    mask: Mask = Mask()  # that has been applied
    traits: Traits = ()
    frame: Screen | None = field(default=None, compare=False)  # what was seen before the mask was applied
    fills_terminal: bool = field(default=False, compare=False)  # whether it was the alternate screen

    @property
    def text(self) -> str:
        return "".join(line + "\n" for line in self.lines)

    def digest(self) -> str:
        fields = [self.lines, self.styles, self.cursor, self.running, self.moving, astuple(self.mask), self.traits]
        return hashlib.sha256(json.dumps(fields).encode()).hexdigest()

    def masked(self, mask: Mask) -> Screen:
        """Blanks the cells in the mask's areas. A screen that has a mask already can only be masked further."""
        if mask == self.mask:
            return self
        whole = self.frame or self
        typed, rests = _with_placeholders(whole.lines, () if whole.mask.texts else mask.texts)
        lines = [_blank_out(line, row, mask.areas) for row, line in enumerate(typed)]
        while lines and not lines[-1]:
            lines.pop()
        ignored = (*mask.areas, *rests)
        styles = () if mask.styles else tuple(part for run in whole.styles for part in _outside(run, ignored))
        cursor = whole.cursor
        if cursor and (mask.cursor or any(top == cursor[1] and left <= cursor[0] for top, _, left, _ in rests)):
            cursor = (0, 0)
        known = dict(self.traits if self.traits and not self.frame else traits_of(whole) if mask.traits else ())
        traits = tuple((name, known[name]) for name in mask.traits)
        return replace(self, lines=tuple(lines), styles=styles, cursor=cursor, mask=mask, traits=traits, frame=whole)

    def without_styles(self) -> Screen:
        traits = tuple(name for name in self.mask.traits if name not in STYLE_TRAITS)
        return self.masked(replace(self.mask, styles=True, traits=traits))


@dataclass(frozen=True)
class Awaited:
    """A screen that a test waits for. It does not give the screen away, so an exported test can hold it."""

    mask: Mask
    moving: bool
    digest: str

    @classmethod
    def of(cls, screen: Screen) -> Awaited:
        return cls(screen.mask, screen.moving, screen.digest())


MASK_OF_ANIMATION = Mask(((0, MAX_SIZE, 0, MAX_SIZE),), cursor=True, traits=TRAITS)


def traits_of(screen: Screen) -> Traits:
    """What is true of the screen as a whole, and may stay true while its cells change."""
    rows = [cells_of(line) for line in screen.lines]
    used = {(row, column) for row, cells in enumerate(rows) for column, cell in enumerate(cells) if cell.strip()}
    looks = {(row, column): name for row, start, end, name in screen.styles for column in range(start, end)}
    styles = {parse_look(name) for name in {looks.get(place, "") for place in used}}
    backgrounds = {parse_look(name).background for name in set(looks.values())} - {BACKGROUND}
    values = {
        "attributes": {" ".join(sorted(style.attributes)) or "none" for style in styles},
        "characters": {_script(char) for char in set("".join(screen.lines)) if not char.isspace()},
        "colours": {style.foreground for style in styles} | {f"on {colour}" for colour in backgrounds},
        "columns": {"odd" if column % 2 else "even" for _, column in used},
    }
    return tuple((name, tuple(sorted(values[name]))) for name in TRAITS)


def _script(char: str) -> str:
    return "ASCII" if char.isascii() else unicodedata.name(char, "UNNAMED").split()[0]


def _with_placeholders(lines: tuple[str, ...], masks: tuple[TextMask, ...]) -> tuple[list[str], list[Area]]:
    """Returns the masked lines, and the rest of each row that has changed, as another width would move all of that."""
    if not masks:
        return list(lines), []
    masked = [line.decode() for line in mask_texts([line.encode().replace(MARK, ESCAPE) for line in lines], masks)]
    changed = ((row, pair) for row, pair in enumerate(zip(lines, masked, strict=True)) if pair[0] != pair[1])
    starts = {row: os.path.commonprefix(pair).rstrip() for row, pair in changed}  # noqa: RUF071 (these are not paths)
    return masked, [(row, row + 1, len(cells_of(start)), MAX_SIZE) for row, start in starts.items()]


def _blank_out(line: str, row: int, areas: tuple[Area, ...]) -> str:
    spans = [(left, right) for top, bottom, left, right in areas if top <= row < bottom]
    if not spans:
        return line
    cells = cells_of(line)
    for left, right in spans:
        cells[left:right] = [" "] * len(cells[left:right])
    return "".join(cells).rstrip(" ")


def _outside(run: Run, areas: tuple[Area, ...]) -> Iterator[Run]:
    row, start, end, name = run
    for left, right in sorted((left, right) for top, bottom, left, right in areas if top <= row < bottom):
        if start < min(left, end):
            yield row, start, min(left, end), name
        start = max(start, right)
    if start < end:
        yield row, start, end, name
