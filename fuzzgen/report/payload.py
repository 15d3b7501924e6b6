"""Builds the JSON that a page's script shows on demand: source lines with the tests that reach them, and tests."""

import base64
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from fuzzgen.feedback import to_bitmap, to_features
from fuzzgen.harness import (
    Case,
    Entry,
    Json,
    Observation,
    Outcome,
    Resize,
    Step,
    TerminalAction,
    command_line,
    describe_action,
    dumps,
    encode_action,
    encode_inputs,
    ending,
    from_name,
    printable,
)
from fuzzgen.report.files import MeasuredFile
from fuzzgen.report.screens import screen_payload
from fuzzgen.suite.folder import Suite
from fuzzgen.view import TaskView

MAX_TEXT_BYTES = 4_000  # bytes of an input or output
MAX_LINE_CHARS = 1_000
_CASE_KEYS = ("serve", "times", "hardlinks", "fifos")
MAX_FILES = 40  # of one case, or one step


def source_payloads(view: TaskView, suite: Suite, files: Sequence[MeasuredFile]) -> Iterator[Json]:
    """Yields the data for each source file.

    A measured line is `[hits, index into "sets", branches taken, branches]`. Each set is a bitmap with one bit per
    test.
    """
    points = view.target.build.points
    coverage = view.corpus.coverage
    covered_lines = (coverage.covered & coverage.is_line).nonzero()[0]
    numbers = {(points[point].file, points[point].line): row for row, point in enumerate(covered_lines.tolist())}
    among = to_bitmap(covered_lines)
    reached = {entry.id: entry.points for entry in view.corpus.entries}
    bits = np.zeros((len(covered_lines) + 1, (len(suite.tests) + 7) // 8), np.uint8)
    for position, test in enumerate(suite.tests):
        if test.id in reached:
            rows = covered_lines.searchsorted(to_features(reached[test.id] & among))
            bits[rows, position // 8] |= 1 << position % 8
    for file in files:
        sets: dict[bytes, int] = {}
        counted = {}
        for line, hits in file.hits.items():
            tests = bits[numbers.get((file.name, line), -1)].tobytes()
            taken = file.taken.get(line, ())
            counted[line] = [hits, sets.setdefault(tests, len(sets)), sum(count > 0 for count in taken), len(taken)]
        text = file.text.decode("utf-8-sig", "backslashreplace").removesuffix("\n")
        yield {
            "name": printable(file.name),
            "text": [_printable_line(line) for line in text.split("\n")],
            "counted": counted,
            "sets": [base64.b64encode(tests).decode() for tests in sets],
            "uncalled": [(printable(name), line) for name, line, count in file.calls if not count],
        }


def tests_payload(suite: Suite) -> list[Json]:
    invoked_as = from_name(suite.manifest["program"]["invoked_as"])
    return [
        {
            "id": test.id,
            "name": printable(test.case.name) or test.id,
            "tags": [*map(printable, test.case.tags), *(["kills a mutant"] if test.reason == "mutant" else [])],
            "file": f"../suite/tests/{test.stem}.json",
            **case_payload(test.case, test.expected, invoked_as),
        }
        for test in suite.tests
    ]


def case_payload(case: Case, expected: Observation, invoked_as: bytes) -> dict[str, Json]:
    """Returns a case's files and steps. Each input or output is a pair of a label and its text."""
    steps: list[Json] = []
    for number, step in enumerate(case.steps):
        inputs = [("stdin", _printable_text(step.stdin))] if step.stdin else []
        inputs += [("on a terminal", ", ".join(step.tty))] if step.tty else []
        sent = (action for action in step.actions if not isinstance(action, TerminalAction))
        inputs += (("then", _json_text(encode_action(action))) for action in sent)
        steps.append({"command": command_line(step, invoked_as), "given": inputs})
        for outcome in expected[number : number + 1]:
            outputs = {"stdout": outcome.stdout, "stderr": outcome.stderr}
            streams = [(name, _printable_text(data)) for name, data in outputs.items() if data]
            steps[-1] |= {"ending": ending(outcome), "expected": [*streams, *_file_entries(outcome.effects)]}
            steps[-1] |= {"screens": list(_screens(step, outcome))}
            steps[-1]["expected"] += [("not restored", ", ".join(outcome.left))] if outcome.left else []
            steps[-1]["expected"] += _messages(outcome)
    inputs_of_case = encode_inputs(replace(case, files={}, fixture={}))
    others = [(key, _json_text(inputs_of_case[key])) for key in _CASE_KEYS if key in inputs_of_case]
    setup = (
        [(f"setup, which left {len(case.fixture):,} files", printable(case.setup, keep="\n"))] if case.fixture else []
    )
    return {"files": [*setup, *_file_entries(case.files), *others], "steps": steps}


def _messages(outcome: Outcome) -> Iterator[tuple[str, str]]:
    for kind, texts in (("reply", outcome.replies), ("request", outcome.requests)):
        yield from ((f"{kind} {number}", _printable_text(text)) for number, text in enumerate(texts[:MAX_FILES], 1))
    if outcome.rules.unordered:
        yield "lines in any order", ", ".join(outcome.rules.unordered)


def _json_text(value: Json) -> str:
    return _printable_text(dumps(value))


def _screens(step: Step, outcome: Outcome) -> Iterator[Json]:
    size = step.terminal or (0, 0)
    for action, screen in zip([None, *step.actions], outcome.screens, strict=False):
        size = (action.columns, action.rows) if isinstance(action, Resize) else size
        yield {
            "label": f"after {describe_action(action)}" if action else "at the start",
            **screen_payload(screen, size),
        }


def _file_entries(entries: Mapping[bytes, Entry | None]) -> Iterator[tuple[str, str]]:
    for name, entry in sorted(entries.items())[:MAX_FILES]:
        if entry is None:
            kind = "removed"
        elif entry.kind == "symlink":
            kind = "symlink"
        else:
            kind = f"{entry.kind}, {entry.mode:03o}"
        yield f"{printable(name)} ({kind})", _printable_text(entry.data) if entry else ""
    if len(entries) > MAX_FILES:
        yield f"and {len(entries) - MAX_FILES:,} more", ""


def _printable_text(data: bytes) -> str:
    rest = f"\n... ({len(data):,} bytes in all)" if len(data) > MAX_TEXT_BYTES else ""
    return printable(data[:MAX_TEXT_BYTES], keep="\n\t") + rest


def _printable_line(text: str) -> str:
    shown = text.removesuffix("\r").expandtabs(4)[:MAX_LINE_CHARS]
    return shown if shown.isprintable() else printable(shown)
