"""Ranks the frontier between covered and uncovered code, by how much uncovered code each part of it leads to."""

import heapq
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import groupby

import networkx as nx

from fuzzgen.gaps.graph import CallGraph
from fuzzgen.gaps.outline import Definition
from fuzzgen.view import TaskView

CALLEE_WEIGHT = 0.5  # the weight of a line in another function; one case will not reach all of them
BRANCH_WEIGHT = 0.02  # the weight of an untaken branch on a covered line
UNREFERENCED_WEIGHT = 0.05  # the weight of a function that no covered code refers to

LineWeight = Callable[[str, int], float]  # gives a file and line its weight, which failed attempts lower


@dataclass(eq=False)
class FunctionCoverage:
    """The corpus's coverage of one function."""

    definition: Definition
    reached: dict[int, int] = field(default_factory=dict)  # the coverage point of each covered line
    uncovered: set[int] = field(default_factory=set)
    untaken: list[int] = field(default_factory=list)  # the line of each wanted branch

    def uncovered_ranges(self) -> list[range]:
        """Returns the ranges of uncovered lines that no covered line interrupts.

        If there are none, returns the lines with untaken branches.
        """
        in_order = groupby(sorted({*self.reached, *self.uncovered}), key=self.uncovered.__contains__)
        runs = [list(run) for uncovered, run in in_order if uncovered] or [[line] for line in sorted(set(self.untaken))]
        return [range(run[0], run[-1] + 1) for run in runs]


@dataclass(frozen=True)
class RankedFunction:
    function: FunctionCoverage
    uncovered_ranges: list[range]  # best first
    guarded: int  # uncovered lines in the functions that it leads to, and that no better gap does


class Frontier:
    def __init__(self, graph: CallGraph, view: TaskView, line_weight: LineWeight) -> None:
        self.graph = graph
        self._line_weight = line_weight
        self.functions = dict(_function_coverage(graph, view))
        self.entered = {definition for definition, function in self.functions.items() if function.reached}
        self._unentered = graph.edges.subgraph(set(graph.edges) - self.entered).copy()
        self.referenced_at = dict(self._references_from_covered_code())

    def ranked(self) -> Iterator[RankedFunction]:
        """Yields the functions with gaps, best first.

        A callee that several gaps lead to counts only for the first, so that the list does not repeat itself.
        """
        claimed: set[Definition] = set()
        incomplete = [
            function
            for definition, function in self.functions.items()
            if (function.uncovered or function.untaken) and (function.reached or definition not in self.graph.dead)
        ]
        callees = {
            function: {lines: self._unentered_callees(function, lines) for lines in function.uncovered_ranges()}
            for function in incomplete
        }

        def range_score(function: FunctionCoverage, lines: range) -> float:
            own = len(function.uncovered.intersection(lines)) or BRANCH_WEIGHT * function.untaken.count(lines.start)
            indirect = CALLEE_WEIGHT * self._count_uncovered(callees[function][lines] - claimed)
            return (own + indirect) * self._line_weight(function.definition.file, lines.start)

        def function_score(function: FunctionCoverage) -> float:
            on_frontier = (
                function.reached or function.definition in self.referenced_at or function.definition in self.graph.mains
            )
            return sum(range_score(function, lines) for lines in callees[function]) * (
                1 if on_frontier else UNREFERENCED_WEIGHT
            )

        queue = [(-function_score(function), position, function) for position, function in enumerate(incomplete)]
        heapq.heapify(queue)
        while queue:
            old_priority, position, function = heapq.heappop(queue)
            priority = -function_score(function)
            if priority > old_priority:
                heapq.heappush(queue, (priority, position, function))
                continue
            uncovered_ranges = sorted(callees[function], key=lambda lines: -range_score(function, lines))
            guarded = set().union(*callees[function].values()) - claimed - {function.definition}
            claimed |= guarded
            yield RankedFunction(function, uncovered_ranges, self._count_uncovered(guarded))

    def call_paths(self) -> dict[Definition, list[Definition]]:
        """Returns a shortest path from main to each definition, through entered functions, macros and tables."""
        traversable = self.graph.edges.subgraph(
            d for d in self.graph.edges if d in self.entered or d not in self.functions
        )
        mains = [main for main in self.graph.mains if main in self.entered]
        return nx.multi_source_dijkstra_path(traversable, mains) if mains else {}

    def _count_uncovered(self, definitions: set[Definition]) -> int:
        return sum(len(self.functions[each].uncovered) for each in definitions if each in self.functions)

    def _unentered_callees(self, function: FunctionCoverage, lines: range) -> set[Definition]:
        """Returns the unentered definitions that are reachable from these lines."""
        edges = self.graph.edges[function.definition] if function.uncovered else {}
        end = min((line for line in function.reached if line >= lines.stop), default=function.definition.lines.stop)
        referenced = [
            callee
            for callee, edge in edges.items()
            if callee not in self.entered and any(lines.start <= line < end for line in edge["lines"])
        ]
        found = {each for layer in nx.bfs_layers(self._unentered, referenced) for each in layer}
        return found - {function.definition}

    def _references_from_covered_code(self) -> Iterator[tuple[Definition, tuple[Definition, int]]]:
        """Yields each unentered function that a covered line, or a table or macro in use, refers to.

        Each comes with the definition and line of one such reference.
        """
        referrers = [each for each in self.graph.edges if each in self.entered or each.kind == "file"]
        seen = set(referrers)
        for referrer in referrers:  # the loop appends to this list
            function = self.functions.get(referrer)
            for callee, edge in self.graph.edges[referrer].items():
                lines = [line for line in edge["lines"] if not function or _has_run(function, line)]
                if lines and callee not in seen:
                    seen.add(callee)
                    if callee in self.functions:
                        yield callee, (referrer, lines[0])
                    else:
                        referrers.append(callee)


def _has_run(function: FunctionCoverage, line: int) -> bool:
    """Returns whether the line has run. A line with no code of its own takes the state of the one before."""
    before = [each for each in (*function.reached, *function.uncovered) if each <= line]
    return not before or max(before) in function.reached


def _function_coverage(graph: CallGraph, view: TaskView) -> Iterator[tuple[Definition, FunctionCoverage]]:
    """Yields the coverage of each function. A point that only a retired test reached is neither covered nor wanted."""
    points = view.target.build.points
    wanted = view.corpus.coverage.wanted.tolist()
    covered = view.corpus.coverage.covered.tolist()
    for definition, numbers in graph.points.items():
        function = FunctionCoverage(definition)
        for number in numbers:
            point = points[number]
            if point.branch is not None:
                if wanted[number]:
                    function.untaken.append(point.line)
            elif wanted[number]:
                function.uncovered.add(point.line)
            elif covered[number]:
                function.reached[point.line] = number
        yield definition, function
