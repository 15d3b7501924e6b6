"""From regions to the counts of lines and branches. Lines follow LineCoverageStats in LLVM's CoverageMapping.cpp.

llvm-cov gives a line the largest count among the region that runs into it and those that start on it. The largest of
counts is above zero just when their sum is, and a sum is linear.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby

from fuzzgen.coverage.llvm.mapping import Function, Kind, Position, Region
from fuzzgen.coverage.sums import Sum, add
from fuzzgen.coverage.survey import Place

Files = Mapping[str, str]  # the files that count: each one's path in the tree, by the compiler's path for it
Way = tuple[tuple[tuple[Position, Position], ...], int]  # the macros that lead to a condition, itself, and its outcome


def line_sums(functions: Iterable[Function], files: Files) -> dict[Place, Sum]:
    regions = defaultdict(list)
    for function in functions:
        for region in function.regions:
            if region.kind is not Kind.BRANCH and (file := files.get(function.files[region.file])):
                regions[file].append(region)
    return {(file, line, None): count for file, found in regions.items() for line, count in _lines(_combined(found))}


def _combined(regions: list[Region]) -> list[Region]:
    """Outer regions before inner ones. The instances of a template or macro cover the same text, and add up."""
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


def branch_sums(functions: Iterable[Function], files: Files) -> dict[Place, Sum]:
    """Both ways out of each condition. One in a macro belongs to the line that uses it, and instances add up."""
    ways: defaultdict[tuple[str, int], defaultdict[Way, list[Sum]]] = defaultdict(lambda: defaultdict(list))
    for function in functions:
        uses = {region.expands: region for region in function.regions if region.expands is not None}
        for region in function.regions:
            if region.kind is Kind.BRANCH:
                trail = [region]
                while trail[-1].file in uses and len(trail) <= len(uses):
                    trail.append(uses[trail[-1].file])
                if file := files.get(function.files[trail[-1].file]):
                    where = tuple((step.start, step.end) for step in reversed(trail))
                    for way, count in enumerate((region.count, region.otherwise)):
                        ways[file, trail[-1].start[0]][where, way].append(count)
    sums: dict[Place, Sum] = {}
    for (file, line), found in ways.items():
        possible = filter(None, (add(found[way]) for way in sorted(found)))  # a constant condition has no count
        sums.update({(file, line, number): count for number, count in enumerate(possible)})
    return sums


def owning_functions(functions: Iterable[Function], files: Files) -> dict[tuple[str, int], int]:
    """The name's hash of each line's function. Where several share a line, as a closure does, it is the longest."""
    spans = []
    for function in functions:
        expanded = {region.expands for region in function.regions}
        body = [region for region in function.regions if region.file not in expanded]
        if body and (file := files.get(function.files[body[0].file])):
            lines = range(min(region.start[0] for region in body), max(region.end[0] for region in body) + 1)
            spans.append((len(lines), function.name, file, lines))
    return {(file, line): name for _, name, file, lines in sorted(spans, key=lambda span: span[:2]) for line in lines}
