"""What a page's script shows on demand: each file's lines with the tests that reach them, and each test."""

import base64
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from fuzzgen.feedback import to_features
from fuzzgen.harness import Case, Entry, Json, Observation, command_line, ending, from_name, printable
from fuzzgen.report.files import MeasuredFile
from fuzzgen.suite.folder import Suite
from fuzzgen.view import TaskView

LONGEST_TEXT = 4_000  # bytes of an input or output
LONGEST_LINE = 1_000
MOST_FILES = 40  # of one case, or one step


def source_payloads(view: TaskView, suite: Suite, files: Sequence[MeasuredFile]) -> Iterator[Json]:
    """A counted line is `[hits, its place in "sets", branches taken, branches]`. A set has a bit for each test."""
    numbers = {(p.file, p.line): number for number, p in enumerate(view.target.build.points) if p.branch is None}
    reached = {entry.id: entry.points for entry in view.corpus.entries}
    bits = np.zeros((len(view.target.build.points) + 1, (len(suite.tests) + 7) // 8), np.uint8)
    for place, test in enumerate(suite.tests):
        if test.id in reached:
            bits[to_features(reached[test.id]), place // 8] |= 1 << place % 8
    for file in files:
        sets: dict[bytes, int] = {}
        counted = {}
        for line, hits in file.hits.items():
            tests, taken = bits[numbers.get((file.name, line), -1)].tobytes(), file.taken.get(line, ())
            counted[line] = [hits, sets.setdefault(tests, len(sets)), sum(count > 0 for count in taken), len(taken)]
        text = file.text.decode("utf-8-sig", "backslashreplace").removesuffix("\n")
        yield {
            "name": printable(file.name),
            "text": [_line(line) for line in text.split("\n")],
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
    """Each part is a label and its text."""
    steps = []
    for number, step in enumerate(case.steps):
        given = [("stdin", _text(step.stdin))] if step.stdin else []
        given += [("on a terminal", ", ".join(step.tty))] if step.tty else []
        steps.append({"command": command_line(step, invoked_as), "given": given})
        for outcome in expected[number : number + 1]:
            streams = [(name, _text(data)) for name in ("stdout", "stderr") if (data := getattr(outcome, name))]
            steps[-1] |= {"ending": ending(outcome), "expected": [*streams, *_entries(outcome.effects)]}
    return {"files": list(_entries(case.files)), "steps": steps}


def _entries(entries: Mapping[bytes, Entry | None]) -> Iterator[tuple[str, str]]:
    for name, entry in sorted(entries.items())[:MOST_FILES]:
        kind = (
            "removed" if entry is None else "symlink" if entry.kind == "symlink" else f"{entry.kind}, {entry.mode:03o}"
        )
        yield f"{printable(name)} ({kind})", _text(entry.data) if entry else ""
    if len(entries) > MOST_FILES:
        yield f"and {len(entries) - MOST_FILES:,} more", ""


def _text(data: bytes) -> str:
    rest = f"\n... ({len(data):,} bytes in all)" if len(data) > LONGEST_TEXT else ""
    return printable(data[:LONGEST_TEXT], keep="\n\t") + rest


def _line(text: str) -> str:
    shown = text.removesuffix("\r").expandtabs(4)[:LONGEST_LINE]
    return shown if shown.isprintable() else printable(shown)
