"""Solves an object's flow graphs, once, so that each line and branch is a weighted sum of raw counters.

gcc counts only the arcs outside a spanning tree, and gcov derives the rest for every run from "what flows into a block
flows out of it". That is linear, so it is solved symbolically. Which blocks and arcs make up a line and its branches
follows add_line_counts and output_line_details in gcc's gcov.cc.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from fuzzgen.coverage.calibration import Location, UnknownFormat
from fuzzgen.coverage.gcc.notes import ENTRY, EXIT, Function
from fuzzgen.coverage.sums import Sum, add


@dataclass
class _Line:
    touching: list[Sum] = field(default_factory=list)  # the blocks that touch the line
    ending: list[Sum] = field(default_factory=list)  # those that end on it: if there are any, gcov counts only these
    exits: list[Sum | None] = field(default_factory=list)  # their branches, and None for calls: gcov numbers both


def solve_object(functions: Sequence[Function], first_counters: Mapping[int, int]) -> Iterator[tuple[Location, Sum]]:
    """Yields each location with its sum, once for each template instance that contains it.

    `first_counters` has the number of each function's first counter, by ident. A function that is absent from it never
    runs, because the linker chose another object's copy.
    """
    user_functions = [function for function in functions if not function.artificial]
    starts = Counter((function.file, function.span.start) for function in user_functions)
    lines: defaultdict[tuple[str, int, int | None], _Line] = defaultdict(_Line)
    for function in user_functions:
        arcs = solve_arcs(function, first_counters.get(function.ident))
        into, out_of = _incidence(function)
        is_instance = starts[function.file, function.span.start] > 1
        for block, file, numbers in function.lines:
            count = add(arcs[arc] for arc in (out_of if block == ENTRY else into)[block])
            line = None
            for number in sorted(numbers):
                per_instance = is_instance and file == function.file and number in function.span
                line = lines[file, number, function.ident if per_instance else None]
                line.touching.append(count)
            if line and block not in (ENTRY, function.blocks - 1):
                line.ending.append(count)
                line.exits += _exits(function, out_of[block], arcs)
    for (file, number, _), line in lines.items():
        yield (file, number, None), add(line.ending or line.touching)
        yield from (((file, number, branch), count) for branch, count in enumerate(line.exits) if count is not None)


def solve_arcs(function: Function, first_counter: int | None) -> dict[int, Sum]:
    """Returns each arc's sum, by index in `function.arcs`. The spanning tree is solved from its leaves inwards."""
    if first_counter is None:
        return {number: {} for number in range(len(function.arcs))}
    counted = [number for number, arc in enumerate(function.arcs) if arc.counted]
    counts = {number: {counter: 1} for counter, number in enumerate(counted, first_counter)}
    into, out_of = _incidence(function)
    unknown = [{arc for arc in into[block] + out_of[block] if arc not in counts} for block in range(function.blocks)]
    leaves = list(range(function.blocks))
    while leaves:
        block = leaves.pop()
        if block in (ENTRY, EXIT) or len(unknown[block]) != 1:
            continue
        (number,) = unknown[block]
        arc = function.arcs[number]
        same, other = (into, out_of) if arc.target == block else (out_of, into)
        counts[number] = add((counts[n] for n in other[block]), less=(counts[n] for n in same[block] if n != number))
        for end in (arc.source, arc.target):
            unknown[end].discard(number)
            leaves.append(end)
    if len(counts) < len(function.arcs):
        raise UnknownFormat(f"the flow graph of {function.name} has no solution")
    return counts


def _incidence(function: Function) -> tuple[Mapping[int, list[int]], Mapping[int, list[int]]]:
    into = defaultdict(list)
    out_of = defaultdict(list)
    for number, arc in enumerate(function.arcs):
        into[arc.target].append(number)
        out_of[arc.source].append(number)
    return into, out_of


def _exits(function: Function, leaving: list[int], counts: Mapping[int, Sum]) -> Iterator[Sum | None]:
    is_branch = sum(not function.arcs[number].fake for number in leaving) > 1
    for number in sorted(leaving, key=lambda number: function.arcs[number].target):
        if function.arcs[number].fake:
            yield None
        elif is_branch:
            yield counts[number]
