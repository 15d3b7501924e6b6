"""Turns a screen into spans of text with CSS colours, for a page's script to draw."""

from itertools import groupby

from fuzzgen.harness import Json, Screen, cells_of, drawn, parse_look

_PALETTE = {
    "black": "#101318", "red": "#e5534b", "green": "#3fb950", "yellow": "#d4a72c", "blue": "#539bf5",
    "magenta": "#c678dd", "cyan": "#39c5cf", "white": "#d0d7de", "bright-black": "#768390", "bright-red": "#ff7b72",
    "bright-green": "#56d364", "bright-yellow": "#f2cc60", "bright-blue": "#79c0ff", "bright-magenta": "#e2a8ff",
    "bright-cyan": "#56e1e8", "bright-white": "#ffffff",
}  # fmt: skip


def screen_payload(screen: Screen, size: tuple[int, int]) -> Json:
    """Each row is a list of spans: a text, its colour, its background, and its attributes as class names."""
    columns, height = size
    looks = {(row, column): name for row, start, end, name in screen.styles for column in range(start, end)}
    lines = drawn(screen)
    rows = []
    for row, line in enumerate([*lines, *[""] * (height - len(lines))]):
        cells = cells_of(line)
        cells += [" "] * (columns - len(cells))
        has_cursor = not screen.mask.cursor and screen.cursor and screen.cursor[1] == row
        cursor = screen.cursor[0] if screen.cursor and has_cursor else None
        styled = [(cell, looks.get((row, column), ""), column == cursor) for column, cell in enumerate(cells)]
        runs = groupby(styled, lambda each: each[1:])
        rows.append([_span("".join(cell for cell, *_ in run), *key) for key, run in runs])
    notes = [*(["keeps changing"] if screen.moving else []), *(f"{name}: {', '.join(v)}" for name, v in screen.traits)]
    return {"rows": [] if screen.moving and not screen.lines else rows, "notes": "; ".join(notes)}


def _span(text: str, look: str, has_cursor: bool) -> list[str]:
    foreground, background, attributes = parse_look(look)
    classes = " ".join([*sorted(attributes), *(["cursor"] if has_cursor else [])])
    if not look and not has_cursor:
        return [text]
    return [text, _PALETTE.get(foreground, foreground), _PALETTE.get(background, background), classes]
