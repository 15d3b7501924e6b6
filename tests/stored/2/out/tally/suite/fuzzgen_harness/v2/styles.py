"""Colours and attributes: how SGR sequences set them, and how a cell then looks.

The terminal is white on black. Like all of the harness, this needs only the standard library of Python 3.10.
"""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

_BASIC = ("black", "red", "green", "yellow", "blue", "magenta", "cyan", "white")
COLOURS = (*_BASIC, *(f"bright-{name}" for name in _BASIC))
ATTRIBUTES = ("bold", "dim", "italic", "underline", "blink", "strike")
FOREGROUND = "white"
BACKGROUND = "black"

_CUBE_LEVELS = (0, 95, 135, 175, 215, 255)
_SETS = {1: "bold", 2: "dim", 3: "italic", 4: "underline", 5: "blink", 6: "blink", 7: "reverse", 8: "hidden"}
_SETS |= {9: "strike", 21: "underline"}
_CLEARS = {22: {"bold", "dim"}, 23: {"italic"}, 24: {"underline"}, 25: {"blink"}, 27: {"reverse"}, 28: {"hidden"}}
_CLEARS |= {29: {"strike"}}


class Style(NamedTuple):
    foreground: str = FOREGROUND
    background: str = BACKGROUND
    attributes: frozenset[str] = frozenset()


PLAIN = Style()


def number(text: str, default: int = 0) -> int:
    """Reads a parameter of a control sequence."""
    return min(int(text[:9]), 0xFFFF) if text.isascii() and text.isdigit() else default


def indexed_colour(index: int) -> str:
    """A colour of the 256 is given by its value, unless it is one of the 16 that have names."""
    if index < 16:
        return COLOURS[index]
    if index < 232:
        return _rgb([_CUBE_LEVELS[(index - 16) // divisor % 6] for divisor in (36, 6, 1)])
    return _rgb([8 + 10 * (min(index, 255) - 232)] * 3)


@lru_cache(maxsize=4096)
def apply_sgr(style: Style, parameters: str) -> Style:
    foreground, background, attributes = style
    remaining = parameters.split(";")
    while remaining:
        code_text, *parts = remaining.pop(0).split(":")
        code = number(code_text)
        if code in (38, 48, 58):
            colour = _extended_colour(parts or remaining, has_colons=bool(parts))
            foreground = colour if colour and code == 38 else foreground
            background = colour if colour and code == 48 else background
        elif code == 0:
            foreground, background, attributes = PLAIN
        elif code == 4 and parts == ["0"]:
            attributes -= {"underline"}
        elif code in _SETS:
            attributes |= {_SETS[code]}
        elif code in _CLEARS:
            attributes -= _CLEARS[code]
        elif 30 <= code <= 37 or 90 <= code <= 97:
            foreground = COLOURS[code % 10 + (8 if code >= 90 else 0)]
        elif 40 <= code <= 47 or 100 <= code <= 107:
            background = COLOURS[code % 10 + (8 if code >= 100 else 0)]
        elif code == 39:
            foreground = FOREGROUND
        elif code == 49:
            background = BACKGROUND
    return Style(foreground, background, attributes)


@lru_cache(maxsize=4096)
def look(style: Style, is_blank: bool) -> str:
    """Names what can be seen of a style, such as "bold red on blue". Plain text has the empty name."""
    foreground, background, attributes = style
    if "reverse" in attributes:
        foreground, background = background, foreground
    shown = [name for name in ATTRIBUTES if name in attributes]
    if is_blank:
        shown = [name for name in shown if name in ("underline", "strike")]
    if foreground != FOREGROUND and (shown or not is_blank):
        shown.append(foreground)
    if background != BACKGROUND:
        shown += ["on", background]
    return " ".join(shown)


@lru_cache(maxsize=4096)
def parse_look(name: str) -> Style:
    """The reverse of `look`."""
    words, _, background = f" {name}".partition(" on ")
    colours = [word for word in words.split() if word not in ATTRIBUTES]
    attributes = frozenset(words.split()).intersection(ATTRIBUTES)
    return Style(colours[0] if colours else FOREGROUND, background or BACKGROUND, attributes)


def _extended_colour(parts: list[str], has_colons: bool) -> str | None:
    """Removes the parts that it reads."""
    kind = number(parts.pop(0)) if parts else 0
    if kind == 5 and parts:
        return indexed_colour(number(parts.pop(0)))
    if kind == 2 and has_colons and len(parts) > 3:
        del parts[0]  # the colour space
    if kind == 2 and len(parts) >= 3:
        return _rgb([number(parts.pop(0)) for _ in range(3)])
    return None


def _rgb(levels: list[int]) -> str:
    return "#" + "".join(f"{min(level, 255):02x}" for level in levels)
