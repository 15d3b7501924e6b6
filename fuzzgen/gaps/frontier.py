"""Ranks the frontier between covered and uncovered code, by how much uncovered code each part of it leads to."""

import heapq
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import networkx as nx

from fuzzgen.gaps.function_coverage import FunctionCoverage
from fuzzgen.gaps.graph import CallGraph
from fuzzgen.gaps.outline import Definition

CALLEE_WEIGHT = 0.5  # the weight of a line in another function; one case will not reach all of them
BRANCH_WEIGHT = 0.02  # the weight of an untaken branch on a covered line
UNREFERENCED_WEIGHT = 0.05  # the weight of a function that no covered code refers to

LineWeight = Callable[[str, int], float]  # gives a file and line its weight, which failed attempts lower


@dataclass(frozen=True)
class RankedFunction:
    function: FunctionCoverage
    uncovered_ranges: list[range]  # best first
    guarded: int  # uncovered lines in the functions that it leads to, and that no better gap does
    is_behind_another: bool  # whether it can be entered only through the uncovered lines of another gap


class Frontier:
    def __init__(
        self, graph: CallGraph, functions: Mapping[Definition, FunctionCoverage], line_weight: LineWeight
    ) -> None:
        self.graph = graph
        self._line_weight = line_weight
        self.functions = functions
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
        behind = (
            {callee for by_range in callees.values() for each in by_range.values() for callee in each}
            - self.referenced_at.keys()
            - set(self.graph.mains)
        )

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
            yield RankedFunction(
                function, uncovered_ranges, self._count_uncovered(guarded), function.definition in behind
            )

    @cached_property
    def call_paths(self) -> dict[Definition, list[Definition]]:
        """A shortest path from main to each definition, through entered functions, macros and tables."""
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
                lines = [line for line in edge["lines"] if not function or function.has_run(line)]
                if lines and callee not in seen:
                    seen.add(callee)
                    if callee in self.functions:
                        yield callee, (referrer, lines[0])
                    else:
                        referrers.append(callee)
