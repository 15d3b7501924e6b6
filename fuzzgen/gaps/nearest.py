"""Chooses the kept case that comes nearest to a gap, and finds the calls by which that case gets there."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

import networkx as nx

from fuzzgen.case import case_size
from fuzzgen.corpus import CorpusEntry
from fuzzgen.gaps.function_coverage import FunctionCoverage
from fuzzgen.gaps.graph import CallGraph
from fuzzgen.gaps.outline import Definition


def nearest_entry(
    entries: Iterable[CorpusEntry], function: FunctionCoverage, lines: Sequence[int], guards: Sequence[range]
) -> CorpusEntry | None:
    """Returns the best starting point among the cases that run the last covered line on the way to `lines[0]`.

    `guards` are the lines of the file's conditional statements.
    """
    if not function.reached:
        return None
    own_guards = [guard for guard in guards if guard.start in function.definition.lines]
    first, *others = (_last_line_on_the_way(function, line, own_guards) for line in lines)

    def distance(entry: CorpusEntry) -> tuple[int, ...]:
        case = entry.case
        has_input = any(step.stdin for step in case.steps) or any(file.data for file in case.files.values())
        return (
            not has_input and not any(step.args for step in case.steps),
            -sum(point in entry.points for point in function.taken.get(first, ())),  # further into `a && b`
            -sum(function.reached[line] in entry.points for line in others),
            entry.observation[-1].status != 0,
            not has_input,
            case_size(case),
        )

    return min((entry for entry in entries if function.reached[first] in entry.points), key=distance, default=None)


def call_path(
    entry: CorpusEntry, to: Definition, graph: CallGraph, functions: Mapping[Definition, FunctionCoverage]
) -> list[Definition]:
    """Returns a shortest path from main whose calls are all on lines that the case runs, or [] if there is none."""

    def runs(caller: Definition, callee: Definition) -> bool:
        function = functions.get(caller)
        if function is None:  # a macro or a table
            return True
        lines = map(function.line_with_code, graph.edges[caller][callee]["lines"])
        return any(line in function.reached and function.reached[line] in entry.points for line in lines)

    taken = nx.subgraph_view(graph.edges, filter_edge=runs)
    for main in graph.mains:
        with suppress(nx.NetworkXNoPath):
            return list(nx.shortest_path(taken, main, to))
    return []


def _last_line_on_the_way(function: FunctionCoverage, line: int, guards: Sequence[range]) -> int:
    """Returns the last covered line up to `line`, outside the conditional statements that end before it."""
    passed = {inner for guard in guards if guard.stop <= line for inner in guard[1:]}
    return min(function.reached, key=lambda reached: (reached > line, reached in passed, abs(reached - line)))
