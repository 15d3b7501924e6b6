"""Screens and their masks as JSON."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

from ..v1.records import Json
from .action_records import present
from .grid import cells_of
from .screen import MAX_SIZE, Awaited, Mask, Run, Screen
from .styles import look, parse_look
from .text_masks import TextMask


def encode_text_mask(mask: TextMask) -> dict[str, Json]:
    return present(type=mask.kind, ordinals=list(mask.ordinals))


def decode_text_mask(value: Mapping[str, Json]) -> TextMask:
    return TextMask(value["type"], tuple(value.get("ordinals", ())))


def encode_mask(mask: Mask) -> dict[str, Json]:
    areas = list(map(list, mask.areas))
    texts = list(map(encode_text_mask, mask.texts))
    return present(texts=texts, areas=areas, cursor=mask.cursor, styles=mask.styles, traits=list(mask.traits))


def decode_mask(value: Mapping[str, Json]) -> Mask:
    areas = tuple((top, bottom, left, right) for top, bottom, left, right in value.get("areas", ()))
    texts = tuple(map(decode_text_mask, value.get("texts", ())))
    return Mask(areas, value.get("cursor", False), value.get("styles", False), tuple(value.get("traits", ())), texts)


def _joined_runs(screen: Screen) -> Iterator[str]:
    """A run goes on over blanks that show all that they can of its look, so that a test stays short enough to read."""
    for row, runs in groupby(screen.styles, lambda run: run[0]):
        looks = {column: name for _, start, end, name in runs for column in range(start, end)}
        cells = _padded_cells(screen.lines, row, max(looks) + 1)
        while looks:
            start = last = min(looks)
            name = looks.pop(start)
            for column in range(start + 1, len(cells)):
                if look(parse_look(name), cells[column] == " ") != looks.get(column, ""):
                    break
                last = column if looks.pop(column, "") else last
            yield f"{row}:{start}-{last + 1} {name}"


def _split_runs(written: Sequence[str], lines: Sequence[str]) -> Iterator[Run]:
    looks: dict[tuple[int, int], str] = {}
    for run in written:
        place, _, name = run.partition(" ")
        row, start, end = map(int, place.replace("-", ":").split(":"))
        cells = _padded_cells(lines, row, min(end, MAX_SIZE))
        looks |= {(row, at): look(parse_look(name), cells[at] == " ") for at in range(start, end)}
    numbered = enumerate(sorted(item for item in looks.items() if item[1]))
    for (row, _, name), group in groupby(numbered, lambda each: (each[1][0][0], each[1][0][1] - each[0], each[1][1])):
        columns = [column for _, ((_, column), _) in group]
        yield row, columns[0], columns[-1] + 1, name


def _padded_cells(lines: Sequence[str], row: int, columns: int) -> list[str]:
    cells = cells_of(lines[row]) if row < len(lines) else []
    return cells + [" "] * (columns - len(cells))


def encode_screen(screen: Screen) -> dict[str, Json]:
    encoded = {
        "lines": list(screen.lines),
        "styles": list(_joined_runs(screen)),
        "cursor": screen.cursor and list(screen.cursor),
        "running": screen.running,
    }
    return encoded | present(moving=screen.moving, mask=encode_mask(screen.mask), traits=dict(screen.traits))


def decode_screen(value: Mapping[str, Json]) -> Screen:
    styles = _split_runs(value["styles"], value["lines"])
    cursor = (value["cursor"][0], value["cursor"][1]) if value["cursor"] else None
    traits = tuple((name, tuple(values)) for name, values in value.get("traits", {}).items())
    mask = decode_mask(value.get("mask", {}))
    return Screen(
        tuple(value["lines"]), tuple(styles), cursor, value["running"], value.get("moving", False), mask, traits
    )


def encode_awaited(awaited: Awaited) -> dict[str, Json]:
    return {"mask": encode_mask(awaited.mask), "moving": awaited.moving, "digest": awaited.digest}


def decode_awaited(value: Mapping[str, Json]) -> Awaited:
    return Awaited(decode_mask(value["mask"]), value["moving"], value["digest"])
