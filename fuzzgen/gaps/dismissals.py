"""The gaps that a model has declared unreachable, with its reasons. They are stored with the corpus."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from fuzzgen.corpus import MetadataKey
from fuzzgen.view import TaskView

if TYPE_CHECKING:
    from fuzzgen.gaps.function_coverage import FunctionCoverage


@dataclass(frozen=True)
class Dismissal:
    file: str
    function: str
    lines: tuple[int, ...]  # in order. They were uncovered, or else had an untaken branch.
    reason: str
    of_branches: bool = False  # whether the lines had run


DISMISSALS = MetadataKey[dict[str, list[Dismissal]]]("dismissals", dict[str, list[Dismissal]], "{}")  # by build key


def stored_dismissals(view: TaskView) -> list[Dismissal]:
    return view.corpus.metadata.get(DISMISSALS).get(view.target.build.key, [])


def store_dismissal(view: TaskView, dismissal: Dismissal) -> None:
    """Replaces any earlier dismissal of the same lines."""
    others = [each for each in stored_dismissals(view) if (each.file, each.lines) != (dismissal.file, dismissal.lines)]
    view.corpus.metadata.set(DISMISSALS, {view.target.build.key: [*others, dismissal]})


def make_dismissal(functions: Iterable["FunctionCoverage"], place: str, reason: str) -> Dismissal:
    """`place` is a function's name, or FILE:LINE for the uncovered range with that line.

    Raises ValueError unless it names exactly one gap.
    """
    position = re.fullmatch(r"(.+):(\d{1,9})", place)
    found = []
    for function in functions:
        definition = function.definition
        ranges = function.uncovered_ranges()
        if position and definition.file == position[1]:
            line = int(position[2])
            if line in function.untaken and line in function.reached and not any(line in each for each in ranges):
                found.append(Dismissal(definition.file, definition.name, (line,), reason, of_branches=True))
                continue
            ranges = [lines for lines in ranges if line in lines]
        elif definition.name != place:
            continue
        if ranges:
            wanted = sorted(function.uncovered or set(function.untaken))
            lines = tuple(number for number in wanted if any(number in each for each in ranges))
            found.append(Dismissal(definition.file, definition.name, lines, reason, of_branches=not function.uncovered))
    if not found:
        raise ValueError("no gap is there")
    if len(found) > 1:
        raise ValueError("several gaps have that name, so give FILE:LINE")
    return found[0]


def still_holds(dismissal: Dismissal, functions: Iterable["FunctionCoverage"]) -> bool:
    """Returns False once a case has run a dismissed line, or has taken all the dismissed branches."""
    in_file = [function for function in functions if function.definition.file == dismissal.file]
    if dismissal.of_branches:
        return any(line in dismissal.lines for function in in_file for line in function.untaken)
    return not any(line in function.reached for function in in_file for line in dismissal.lines)
