"""Groups the wanted points by function, ranks the functions, and picks what to show of each."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path

from fuzzgen.case import case_size
from fuzzgen.corpus import Kept
from fuzzgen.engine import Gate
from fuzzgen.gaps.gap import Gap, SourceLine, State
from fuzzgen.replay import Case

UNENTERED_WEIGHT = 0.5  # a function that nothing has entered may be dead, and no kept case leads the way to it
LEAD_IN = 2  # lines shown before an uncovered stretch, which is where its condition tends to be
EXCERPT_LINES = 30
LINE_WIDTH = 160


@dataclass
class _Function:
    file: str
    name: str
    reached: dict[int, int] = field(default_factory=dict)  # the point of each covered line, by the line's number
    uncovered: set[int] = field(default_factory=set)
    untaken: list[int] = field(default_factory=list)  # the line of each wanted branch

    @property
    def reward(self) -> tuple[float, int]:
        return len(self.uncovered) * (1 if self.reached else UNENTERED_WEIGHT), len(self.untaken)

    def stretches(self) -> list[range]:
        """Runs of uncovered lines with no covered one between them, longest first, and then the partial lines."""
        in_order = groupby(sorted({*self.reached, *self.uncovered}), key=self.uncovered.__contains__)
        runs = sorted((list(run) for uncovered, run in in_order if uncovered), key=len, reverse=True)
        partial = [[line] for line in sorted(set(self.untaken) - self.uncovered)]
        return [range(run[0], run[-1] + 1) for run in runs or partial]

    def state(self, line: int) -> State:
        return "uncovered" if line in self.uncovered else "partial" if line in self.untaken else "context"


def find_gaps(gate: Gate, limit: int = 10, *, skip: int = 0, within: str = "") -> list[Gap]:
    """The most rewarding gaps first. `within` keeps those whose file or function has that text in its name.

    What only a retired test reached is no gap.
    """
    functions = [
        function
        for function in _functions(gate)
        if (function.uncovered or function.untaken) and (within in function.file or within in function.name)
    ]
    functions.sort(key=lambda function: function.reward, reverse=True)
    return [_gap(function, gate) for function in functions[skip : skip + limit]]


def _functions(gate: Gate) -> Iterator[_Function]:
    points, wanted, credited = gate.subject.build.meter.points, gate.novelty.wanted.copy(), gate.novelty.credited.copy()
    numbers = defaultdict(list)
    for number, point in enumerate(points):
        numbers[point.file, point.function].append(number)
    for (file, name), own in sorted(numbers.items()):
        function = _Function(file, name)
        for number in own:
            point = points[number]
            if point.branch is not None:
                function.untaken += [point.line] if wanted[number] else []
            elif wanted[number]:
                function.uncovered.add(point.line)
            elif credited[number]:
                function.reached[point.line] = number
        yield function


def _gap(function: _Function, gate: Gate) -> Gap:
    line = function.stretches()[0].start
    gap = Gap(function.file, line, function.name, len(function.uncovered), len(function.untaken), entered=False)
    if not function.reached:
        return gap
    closest = min(function.reached, key=lambda reached: (reached > line, abs(reached - line)))
    nearest = _smallest_reaching(function.reached[closest], gate.kept)
    return replace(gap, entered=True, excerpt=_excerpt(function, gate.subject.build.tree), nearest=nearest)


def _smallest_reaching(point: int, corpus: Sequence[Kept]) -> Case | None:
    return min((kept.case for kept in corpus if point in kept.points), key=case_size, default=None)


def _excerpt(function: _Function, tree: Path) -> tuple[SourceLine, ...]:
    """Empty when the file is not in the tree, as a #line directive may name any file at all."""
    path = (tree / function.file).resolve()
    if not path.is_relative_to(tree.resolve()) or not path.is_file():
        return ()
    source = [line.decode(errors="replace") for line in path.read_bytes().splitlines()]
    by_worth = dict.fromkeys(
        number
        for stretch in function.stretches()
        for number in range(max(stretch.start - LEAD_IN, 1), min(stretch.stop, len(source) + 1))
    )
    return tuple(
        SourceLine(number, source[number - 1].expandtabs(4).rstrip()[:LINE_WIDTH], function.state(number))
        for number in sorted(list(by_worth)[:EXCERPT_LINES])
    )
