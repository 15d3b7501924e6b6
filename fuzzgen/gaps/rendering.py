"""Gaps as plain text."""

from collections.abc import Iterator, Sequence

from fuzzgen.gaps.gap import Gap
from fuzzgen.mismatch import excerpt, printable
from fuzzgen.records import dumps, encode_inputs

CASE_WIDTH = 300
MARKS = {"uncovered": ">", "partial": "?", "context": " "}
LEGEND = "> marks a line that no kept case runs, and ? a line with a branch that none takes."


def render_gaps(gaps: Sequence[Gap]) -> str:
    """Safe on a terminal, whatever the source and the cases hold."""
    if not gaps:
        return "No gaps: every line and branch that is sought has been reached."
    legend = [LEGEND] if any(gap.excerpt for gap in gaps) else []
    return "\n".join(map(printable, [*legend, *(line for gap in gaps for line in _lines(gap))])).strip("\n")


def _lines(gap: Gap) -> Iterator[str]:
    place, size = f"{gap.file}:{gap.line} {gap.function}", _count(gap.lines, "line", "lines")
    if not gap.entered:
        yield f"{place}: never entered, {size}"
        return
    yield f"{place}: {size} and {_count(gap.branches, 'branch', 'branches')} to reach"
    for index, line in enumerate(gap.excerpt):
        if index and line.number > gap.excerpt[index - 1].number + 1:
            yield "    ..."
        yield f"{MARKS[line.state]} {line.number:>5} {line.text}"
    if gap.nearest:
        yield f"  nearest case: {excerpt(dumps(encode_inputs(gap.nearest)), CASE_WIDTH)}"
    yield ""


def _count(number: int, one: str, many: str) -> str:
    return f"{number:,} {one if number == 1 else many}"
