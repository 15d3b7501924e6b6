"""Says in words how two observations differ, with screens side by side."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import zip_longest

from ..v1 import mismatch as v1
from ..v1.mismatch import printable
from .action_records import encode_action
from .actions import Action, Http, Keys, Run, Write
from .grid import cells_of
from .model import Case, Observation, Outcome, Step
from .screen import Screen

IGNORED_CELL = "░"
MAX_IGNORED_CELLS = 12  # that are drawn in a row
MAX_STYLE_DIFFERENCES = 3


def describe_action(action: Action) -> str:
    ((kind, value),) = encode_action(action).items()
    if isinstance(action, Keys):
        return printable(value).replace(" ", "<Space>") if not value.strip() else printable(value)
    words = value if isinstance(value, list) else [value]
    if isinstance(action, Http):
        words = [action.method, action.path, *(name for name, _ in action.headers)]
    elif isinstance(action, (Run, Write)):
        words = value.get("args", ()) if isinstance(action, Run) else list(value)
    return f"[{kind} {v1.excerpt(' '.join(map(str, words)).encode(errors='replace'), 60)}]"


def command_line(step: Step, invoked_as: bytes) -> str:
    command = v1.command_line(step, invoked_as)
    command += f" < {printable(step.stdin_from)}" if step.stdin_from else ""
    command += f" > {printable(step.stdout_to)}" if step.stdout_to else ""
    notes = [f"at a terminal of {step.terminal[0]}x{step.terminal[1]}"] if step.terminal else []
    notes += [f"then {' '.join(map(describe_action, step.actions))}"] if step.actions else []
    return f"{command}  # {', '.join(notes)}" if notes else command


def ending(outcome: Outcome) -> str:
    return "was still running" if outcome.running and not outcome.fault else v1.ending(outcome)


def explain(case: Case, expected: Observation, actual: Observation, invoked_as: bytes) -> str:
    """Each step that differs, with how. Empty if and only if the observations are equal."""
    lines: list[str] = []
    for number, (step, wanted, got) in enumerate(zip(case.steps, expected, actual, strict=False), 1):
        if wanted != got:
            lines.append(f"{f'step {number}: ' if len(case.steps) > 1 else ''}$ {command_line(step, invoked_as)}")
            lines.extend(differences(wanted, got))
    if not lines and len(expected) != len(actual):
        lines.append(f"{len(actual)} steps ran, not {len(expected)}")
    return "\n".join(lines)


def differences(expected: Outcome, actual: Outcome) -> Iterator[str]:
    for number, (wanted, got) in enumerate(zip(expected.screens, actual.screens, strict=False)):
        if wanted != got:
            moment = f"after action {number}" if number else "at the start"
            yield from _screen_differences(wanted, got, moment, ending(actual))
            return
    yield from v1.differences(expected, actual)
    if actual.fault:
        return
    if expected.stopped != actual.stopped:
        yield f"the program should {'still run' if expected.stopped else 'have ended'}, but it {ending(actual)}"
    yield from _message_differences("reply", expected.replies, actual.replies)
    yield from _message_differences("request", expected.requests, actual.requests)
    if expected.rules.unordered and expected != actual:
        yield f"the lines of {' and '.join(expected.rules.unordered)} may come in any order, and were sorted"
    if expected.left != actual.left:
        wanted_left, got_left = (" and ".join(each.left) or "nothing" for each in (expected, actual))
        yield f"at its end the program should leave {wanted_left} unrestored, but left {got_left}"


def _message_differences(kind: str, expected: tuple[bytes, ...], actual: tuple[bytes, ...]) -> Iterator[str]:
    for number, (wanted, got) in enumerate(zip_longest(expected, actual), 1):
        if wanted is None or got is None:
            problem = "is missing" if got is None else "was not expected"
            yield f"{kind} {number} {problem}: {v1.excerpt(wanted or got or b'')}"
            return
        yield from v1._diff(f"{kind} {number}", wanted, got)


def drawn(screen: Screen) -> list[str]:
    """The screen's lines, with the start of each ignored area marked."""
    rows = [cells_of(line) for line in screen.lines]
    for top, bottom, left, right in () if screen.mask.traits else screen.mask.areas:
        rows += [[] for _ in range(bottom - len(rows))]
        for cells in rows[top:bottom]:
            end = min(right, left + MAX_IGNORED_CELLS)
            cells += [" "] * (end - len(cells))
            cells[left:end] = [IGNORED_CELL] * (end - left)
    return ["".join(printable(cell) if len(cell) == 1 else cell for cell in cells) for cells in rows]


def _screen_differences(expected: Screen, actual: Screen, moment: str, how_it_ended: str) -> Iterator[str]:
    if expected.running != actual.running:
        yield f"{moment} the program should {'still run' if expected.running else 'have ended'}, but it {how_it_ended}"
    if expected.moving != actual.moving:
        yield f"{moment} the screen should {'keep changing' if expected.moving else 'stand still'}, but did not"
    for (name, wanted), (_, got) in zip(expected.traits, actual.traits, strict=False):
        if wanted != got:
            values = (", ".join(each) or "none" for each in (wanted, got))
            yield "{} the screen's {} should be {}, not {}".format(moment, name, *values)
    if expected.lines != actual.lines:
        yield f"the screen differs {moment} (expected | actual, and ! at each row that differs):"
        yield from _side_by_side(drawn(expected), drawn(actual))
    elif expected.styles != actual.styles:
        yield f"the colours or attributes differ {moment}:"
        yield from _style_differences(expected, actual)
    if expected.cursor != actual.cursor:
        places = (f"at column {c[0]} of row {c[1]}" if c else "hidden" for c in (expected.cursor, actual.cursor))
        yield "{} the cursor should be {}, but was {}".format(moment, *places)


def _side_by_side(expected: list[str], actual: list[str]) -> Iterator[str]:
    width = max((len(cells_of(line)) for line in expected), default=0)
    for left, right in zip_longest(expected, actual, fillvalue=""):
        padding = " " * (width - len(cells_of(left)))
        yield f"  {' ' if left == right else '!'} {left}{padding} | {right}".rstrip()


def _style_differences(expected: Screen, actual: Screen) -> Iterator[str]:
    wanted, got = (
        {(row, column): name for row, start, end, name in screen.styles for column in range(start, end)}
        for screen in (expected, actual)
    )
    firsts: dict[int, int] = {}
    for row, column in sorted(wanted.keys() | got.keys()):
        if wanted.get((row, column)) != got.get((row, column)):
            firsts.setdefault(row, column)
    for place in list(firsts.items())[:MAX_STYLE_DIFFERENCES]:
        row, column = place
        text = "".join(cells_of(expected.lines[row])[column : column + 30]) if row < len(expected.lines) else ""
        looks = f"{wanted.get(place, 'plain')}, not {got.get(place, 'plain')}"
        yield f"  row {row} from column {column} ({printable(text)!r}) should be {looks}"
