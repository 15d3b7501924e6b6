"""Finds code in live functions that probably no input can reach. Its gaps are ranked last, and are never dropped."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from tree_sitter import Node

from fuzzgen.gaps.c_functions import read_functions
from fuzzgen.gaps.constants import Constants
from fuzzgen.gaps.dismissals import Dismissal
from fuzzgen.gaps.failures import Failures, error_handlers
from fuzzgen.gaps.function_coverage import FunctionCoverage
from fuzzgen.gaps.graph import CallGraph
from fuzzgen.gaps.outline import Definition, lines_of
from fuzzgen.syntax import parse, text_of

FAILURE = "it handles the failure of an allocation, a write, a lock or the like"
CONSTANT = "its condition is the same for every call in the program"
BYTE_ORDER = "it is for machines with another byte order"
ASSERTION = "it asserts that it never runs"
DISMISSED = "the model dismissed it"
INDIRECT = "only unreachable or dismissed code calls it"

_NEVER_RUNS = re.compile(
    rb"[\s{]*((case\b[^:]*|default):[\s{]*|.*=>\s*)?(/\*.*?\*/\s*)?"
    rb"(assert\((0|false|!\")|(__builtin_)?unreachable!?\(|panic\(\"unreachable)"
)
# A test of the machine, such as `isLittleEndian()`. A variable or an argument may describe the input instead.
_BYTE_ORDER_TEST = re.compile(r"(?i)[\s(!]*\w*endian\w*\(\)[\s)]*")


@dataclass(frozen=True)
class Region:
    """Lines that should never run. If one of them has run, the analysis was wrong about them all."""

    file: str
    lines: range
    reason: str
    condition: int | None = None  # the line with the branch that leads to them
    once_run: bool = False  # whether it holds only once the condition has run


def unreachable_lines(
    graph: CallGraph,
    functions: Mapping[Definition, FunctionCoverage],
    regions: Iterable[Region],
    dismissals: Iterable[Dismissal],
) -> dict[tuple[str, int], str]:
    """Returns the reason for each file and line. For a covered line, it applies to the untaken branches."""
    covered = {(definition.file, line) for definition, function in functions.items() for line in function.reached}
    reasons = {}
    for region in regions:
        lines = [(region.file, line) for line in region.lines]
        condition_has_run = (region.file, region.condition) in covered
        if covered.isdisjoint(lines) and (condition_has_run or not region.once_run):
            reasons.update(dict.fromkeys(lines, region.reason))
            if region.condition and condition_has_run:
                reasons[region.file, region.condition] = region.reason
    for dismissal in dismissals:
        reasons.update({(dismissal.file, line): f"{DISMISSED}: {dismissal.reason}" for line in dismissal.lines})
    entered = {definition for definition, function in functions.items() if function.reached}
    live = graph.live(graph.roots | entered, ignored_lines=reasons.keys() - covered)
    for definition in functions.keys() - live:
        for line in definition.lines:
            reasons.setdefault((definition.file, line), INDIRECT)
    return reasons


def find_regions(graph: CallGraph, language: str) -> Iterator[Region]:
    measured = {definition.file for definition in graph.points} & graph.code.keys()
    for file in sorted(measured):
        for number, line in enumerate(graph.code[file].split(b"\n"), 1):
            if (b"assert" in line or b"unreachable" in line) and _NEVER_RUNS.match(line):
                yield Region(file, range(number, number + 1), ASSERTION)
    if language in ("c", "cpp"):
        yield from _in_c(graph, {file: parse(code, language) for file, code in graph.code.items()}, language)
        return
    for file in sorted(measured):
        for statement, handler in error_handlers(parse(graph.code[file], language), language):
            start = lines_of(statement).start
            yield Region(file, _lines_after(start, handler), FAILURE, start)


def _in_c(graph: CallGraph, trees: Mapping[str, Node], language: str) -> Iterator[Region]:
    functions = list(read_functions(graph, trees, language))
    analyses: dict[str, Failures | Constants] = {FAILURE: Failures(graph, functions)}
    if language == "c":  # C++ has references, overloads and default arguments
        analyses[CONSTANT] = Constants(graph, functions, trees.values())
    for function in functions:
        file = function.definition.file
        for statement in function.ifs:
            condition = statement.child_by_field_name("condition") or statement
            start = lines_of(statement).start
            if_true = _lines_after(start, statement.child_by_field_name("consequence"))
            if_false = _lines_after(start, statement.child_by_field_name("alternative"))
            if _BYTE_ORDER_TEST.fullmatch(text_of(condition)):
                yield Region(file, if_true, BYTE_ORDER, start, once_run=True)
                yield Region(file, if_false, BYTE_ORDER, start, once_run=True)
            for reason, analysis in analyses.items():
                truth = analysis.truth(condition, function)
                if truth is not None:
                    yield Region(file, if_false if truth else if_true, reason, start)
                    yield from (Region(file, range(n, n + 1), reason, n) for n in lines_of(condition)[1:] if not truth)


def _lines_after(line: int, node: Node | None) -> range:
    """Returns the node's lines, without the line on which its statement starts."""
    return range(max(lines_of(node).start, line + 1), lines_of(node).stop) if node else range(0)
