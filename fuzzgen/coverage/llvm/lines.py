"""Derives line and branch counts from regions. Lines follow LineCoverageStats in LLVM's CoverageMapping.cpp.

llvm-cov gives a line the largest count among the region that runs into it and those that start on it. The largest of
counts is above zero just when their sum is, and a sum is linear.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby

from fuzzgen.coverage.calibration import Location
from fuzzgen.coverage.llvm.mapping import Function, Kind, Position, Region
from fuzzgen.coverage.sums import Sum, add

Files = Mapping[str, str]  # the files that count: each one's path in the tree, by the compiler's path for it
BranchKey = tuple[tuple[tuple[Position, Position], ...], int]  # the macro uses and the condition, then its outcome


def line_sums(functions: Iterable[Function], files: Files) -> dict[Location, Sum]:
    regions = defaultdict(list)
    for function in functions:
        for region in function.regions:
            if region.kind is Kind.BRANCH:
                continue
            if file := files.get(function.files[region.file]):
                regions[file].append(region)
    return {(file, line, None): count for file, found in regions.items() for line, count in _lines(_combined(found))}


def _combined(regions: list[Region]) -> list[Region]:
    """Sorts outer regions before inner ones, and sums the template or macro instances that cover the same text."""
    regions.sort(key=lambda region: (region.start, -region.end[0], -region.end[1], region.kind))
    alike = (list(group) for _, group in groupby(regions, lambda region: (region.start, region.end)))
    return [replace(same[0], count=add(each.count for each in same if each.kind is same[0].kind)) for same in alike]


def _lines(regions: Sequence[Region]) -> Iterator[tuple[int, Sum]]:
    starting = {line: list(group) for line, group in groupby(regions, lambda region: region.start[0])}
    active: list[Region] = []
    for line in range(regions[0].start[0], max(region.end[0] for region in regions) + 1):
        active = [region for region in active if region.end[0] >= line]
        counted = active[-1:]
        here = starting.get(line, [])
        for region, following in zip(here, [*here[1:], None], strict=False):
            shown = region
            if region.start == region.end:  # an empty region shows the count of what surrounds it
                shown = next((outer for outer in reversed(active) if outer.end > region.start), region)
            else:
                active.append(region)
            hidden = following and following.start == region.start
            if not hidden and region.kind in (Kind.CODE, Kind.EXPANSION):
                counted.append(shown)
        yield line, add(region.count for region in counted)


def branch_sums(functions: Iterable[Function], files: Files) -> dict[Location, Sum]:
    """Returns the sums for both outcomes of each condition.

    A condition in a macro belongs to the line that uses the macro, and instances are added together.
    """
    branches: defaultdict[tuple[str, int], defaultdict[BranchKey, list[Sum]]] = defaultdict(lambda: defaultdict(list))
    for function in functions:
        uses = {region.expands: region for region in function.regions if region.expands is not None}
        for region in function.regions:
            if region.kind is Kind.BRANCH:
                expansion_chain = [region]
                while expansion_chain[-1].file in uses and len(expansion_chain) <= len(uses):
                    expansion_chain.append(uses[expansion_chain[-1].file])
                if file := files.get(function.files[expansion_chain[-1].file]):
                    where = tuple((step.start, step.end) for step in reversed(expansion_chain))
                    for outcome, count in enumerate((region.count, region.false_count)):
                        branches[file, expansion_chain[-1].start[0]][where, outcome].append(count)
    sums: dict[Location, Sum] = {}
    for (file, line), found in branches.items():
        possible = filter(None, (add(found[outcome]) for outcome in sorted(found)))  # a constant condition has no count
        sums.update({(file, line, number): count for number, count in enumerate(possible)})
    return sums


def owning_functions(functions: Iterable[Function], files: Files) -> dict[tuple[str, int], int]:
    """Returns the name hash of each line's function. Of several, as with a closure, the longest is chosen."""
    spans = []
    for function in functions:
        expanded = {region.expands for region in function.regions}
        body = [region for region in function.regions if region.file not in expanded]
        if not body:
            continue
        if file := files.get(function.files[body[0].file]):
            lines = range(min(region.start[0] for region in body), max(region.end[0] for region in body) + 1)
            spans.append((len(lines), function.name, file, lines))
    return {(file, line): name for _, name, file, lines in sorted(spans, key=lambda span: span[:2]) for line in lines}
