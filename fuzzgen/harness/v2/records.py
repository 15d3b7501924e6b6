"""Cases and observations of format 2 as JSON. What format 1 can express is written as that format writes it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple, replace
from itertools import groupby

from ..v1 import records as v1
from ..v1.records import Json
from .actions import Action, Keys, Mouse, Paste, Resize, Signal
from .grid import cells_of
from .model import Case, Observation, Outcome, Step
from .screen import MAX_SIZE, Awaited, Mask, Run, Screen
from .styles import look, parse_look


def encode_action(action: Action) -> dict[str, Json]:
    if isinstance(action, Keys):
        return {"keys": str(action)}
    values = list(astuple(action))
    return {type(action).__name__.lower(): values if len(values) > 1 else values[0]}


def decode_action(value: Mapping[str, Json]) -> Action:
    ((kind, argument),) = value.items()
    if kind == "keys":
        return Keys.parse(argument)
    if kind in ("paste", "signal"):
        return Paste(argument) if kind == "paste" else Signal(argument)
    return Mouse(*argument) if kind == "mouse" else Resize(*argument)


def encode_inputs(case: Case, by_line: bool = False) -> dict[str, Json]:
    inputs = v1.encode_inputs(case, by_line)
    for step, encoded in zip(case.steps, inputs.get("steps") or [inputs], strict=True):
        if step.terminal:
            encoded["terminal"] = list(step.terminal)
        if step.actions:
            encoded["actions"] = list(map(encode_action, step.actions))
    return inputs


def encode_case(case: Case, by_line: bool = False) -> dict[str, Json]:
    encoded = v1.encode_case(case, by_line)
    return {**encoded, **encode_inputs(case, by_line)} if case.has_terminal else encoded


def decode_case(value: Mapping[str, Json]) -> Case:
    case = v1.decode_case(value)
    steps = []
    for step, encoded in zip(case.steps, value.get("steps") or [value], strict=True):
        size = encoded.get("terminal")
        actions = tuple(map(decode_action, encoded.get("actions", ())))
        steps.append(Step(**vars(step), terminal=(size[0], size[1]) if size else None, actions=actions))
    return Case(tuple(steps), case.files, case.name, case.origin, case.tags)


def encode_mask(mask: Mask) -> dict[str, Json]:
    fields = {"areas": list(map(list, mask.areas)), "cursor": mask.cursor, "styles": mask.styles}
    return {key: value for key, value in {**fields, "traits": list(mask.traits)}.items() if value}


def decode_mask(value: Mapping[str, Json]) -> Mask:
    areas = tuple((top, bottom, left, right) for top, bottom, left, right in value.get("areas", ()))
    return Mask(areas, value.get("cursor", False), value.get("styles", False), tuple(value.get("traits", ())))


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
    optional = {"moving": screen.moving, "mask": encode_mask(screen.mask), "traits": dict(screen.traits)}
    return {**encoded, **{key: value for key, value in optional.items() if value}}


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


def encode_observation(observation: Observation) -> list[Json]:
    encoded = v1.encode_observation(observation)
    for outcome, step in zip(observation, encoded, strict=True):
        if outcome.screens:
            step |= {"screens": list(map(encode_screen, outcome.screens)), "left": list(outcome.left)}
    return encoded


def decode_observation(value: list[Json]) -> Observation:
    outcomes = []
    for seen, step in zip(v1.decode_observation(value), value, strict=True):
        screens = tuple(map(decode_screen, step.get("screens", ())))
        outcomes.append(replace(Outcome(**vars(seen)), screens=screens, left=tuple(step.get("left", ()))))
    return tuple(outcomes)
