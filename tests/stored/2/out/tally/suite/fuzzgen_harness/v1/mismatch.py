"""Says in words how two observations differ. Suites carry a copy: standard library of Python 3.10 only."""

from __future__ import annotations

import difflib
import os
import shlex
import signal
from collections.abc import Iterator

from .replay import Case, Entry, Observation, Outcome, Step

CONTEXT_LINES = 2
WINDOW_LINES = 30  # difflib is quadratic, and the first difference is the one that people read
LINE_WIDTH = 200


def printable(data: bytes | str, keep: str = "") -> str:
    """Text that is safe on a terminal and in XML: control characters and stray bytes are spelled out."""
    text = data.decode("utf-8", "backslashreplace") if isinstance(data, bytes) else data
    return "".join(char if char.isprintable() or char in keep else repr(char)[1:-1] for char in text)


def excerpt(data: bytes, width: int = LINE_WIDTH) -> str:
    return printable(data[:width]) + (f"... ({len(data):,} bytes)" if len(data) > width else "")


def command_line(step: Step, invoked_as: bytes) -> str:
    variables = [f"{printable(name)}={shlex.quote(excerpt(value))}" for name, value in step.env.items()]
    words = [shlex.quote(excerpt(word)) for word in (step.argv0 or invoked_as, *step.args)]
    return " ".join(variables + words) + (f" < ({len(step.stdin):,} bytes)" if step.stdin else "")


def ending(outcome: Outcome) -> str:
    if outcome.fault:
        return "ran out of time" if outcome.fault == "hang" else "wrote more than the limit"
    if outcome.status < 0:
        return f"was killed by signal {-outcome.status} ({signal.strsignal(-outcome.status)})"
    return f"exited with status {outcome.status}"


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
    if actual.fault:
        yield f"the program {ending(actual)}"
        return
    if expected.status != actual.status:
        yield f"expected exit status {expected.status}, but the program {ending(actual)}"
    yield from _diff("stdout", expected.stdout, actual.stdout)
    yield from _diff("stderr", expected.stderr, actual.stderr)
    for name in sorted({*expected.effects, *actual.effects})[:WINDOW_LINES]:
        wanted, got = _effect(expected, name), _effect(actual, name)
        if wanted != got:
            yield f"{printable(name)}: expected {wanted}, found {got}"
        elif (old := expected.effects[name]) and (new := actual.effects[name]):
            yield from _diff(printable(name), old.data, new.data)


def _effect(outcome: Outcome, name: bytes) -> str:
    entry: Entry | None = outcome.effects.get(name)
    if entry is None:
        return "it removed" if name in outcome.effects else "no change"
    if entry.kind == "symlink":
        return f"a symlink to {excerpt(entry.data)}"
    return f"a {'special file' if entry.kind == 'special' else entry.kind} with mode {entry.mode:03o}"


def _diff(label: str, expected: bytes, actual: bytes) -> Iterator[str]:
    if expected == actual:
        return
    offset = len(os.path.commonprefix([expected, actual]))  # noqa: RUF071 (these are not paths)
    line, line_start = expected.count(b"\n", 0, offset), expected.rfind(b"\n", 0, offset) + 1
    if offset - line_start > LINE_WIDTH - 20 or b"\0" in expected[line_start : offset + 20]:
        yield f"{label} differs at byte {offset:,} (- expected, + actual):"
        for sign, data in (("-", expected), ("+", actual)):
            yield f"  {sign} ...{printable(data[max(offset - 20, 0) : offset + 40])}... ({len(data):,} bytes)"
        return
    yield f"{label} differs at line {line + 1} (- expected, + actual):"
    first = max(line - CONTEXT_LINES, 0)
    old, new = (_lines(data)[first : first + WINDOW_LINES] for data in (expected, actual))
    for row in list(difflib.unified_diff(old, new, n=CONTEXT_LINES))[3:]:
        yield "  ..." if row.startswith("@@") else f"  {row[0]} {excerpt(row[1:].encode('latin-1'))}"


def _lines(data: bytes) -> list[str]:
    *whole, rest = data.decode("latin-1").split("\n")
    return [*whole, f"{rest} (no newline at the end)"] if rest else whole
