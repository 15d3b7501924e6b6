"""The corpus's coverage, function by function."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import groupby

from fuzzgen.gaps.graph import CallGraph
from fuzzgen.gaps.outline import Definition
from fuzzgen.view import TaskView


@dataclass(eq=False)
class FunctionCoverage:
    """The corpus's coverage of one function."""

    definition: Definition
    reached: dict[int, int] = field(default_factory=dict)  # the coverage point of each covered line
    taken: dict[int, list[int]] = field(default_factory=lambda: defaultdict(list))  # the covered branches, by line
    uncovered: set[int] = field(default_factory=set)
    untaken: list[int] = field(default_factory=list)  # the line of each wanted branch
    omitted: set[int] = field(default_factory=set)  # lines that have not run, and that `only` took out of `uncovered`

    def only(self, is_sought: Callable[[str, int], bool]) -> "FunctionCoverage":
        """Returns a copy whose gaps are only on the sought lines."""
        file = self.definition.file
        uncovered = {line for line in self.uncovered if is_sought(file, line)}
        untaken = [line for line in self.untaken if is_sought(file, line)]
        return replace(self, uncovered=uncovered, untaken=untaken, omitted=self.uncovered - uncovered)

    def uncovered_ranges(self) -> list[range]:
        """Returns the ranges of uncovered lines that no covered line interrupts.

        If there are none, returns the lines with untaken branches.
        """
        in_order = groupby(sorted({*self.reached, *self.uncovered}), key=self.uncovered.__contains__)
        runs = [list(run) for uncovered, run in in_order if uncovered] or [[line] for line in sorted(set(self.untaken))]
        return [range(run[0], run[-1] + 1) for run in runs]

    def line_with_code(self, line: int) -> int | None:
        """Returns this line, or if it has no code of its own, the last one before it that has."""
        return max((each for each in (*self.reached, *self.uncovered, *self.omitted) if each <= line), default=None)

    def has_run(self, line: int) -> bool:
        with_code = self.line_with_code(line)
        return with_code is None or with_code in self.reached


def function_coverage(graph: CallGraph, view: TaskView) -> dict[Definition, FunctionCoverage]:
    """A point that only a retired test reached is neither covered nor wanted."""
    points = view.target.build.points
    wanted = view.corpus.coverage.wanted.tolist()
    covered = view.corpus.coverage.covered.tolist()
    functions = {}
    for definition, numbers in graph.points.items():
        function = FunctionCoverage(definition)
        for number in numbers:
            point = points[number]
            if wanted[number] and point.branch is None:
                function.uncovered.add(point.line)
            elif wanted[number]:
                function.untaken.append(point.line)
            elif covered[number] and point.branch is None:
                function.reached[point.line] = number
            elif covered[number]:
                function.taken[point.line].append(number)
        functions[definition] = function
    return functions
