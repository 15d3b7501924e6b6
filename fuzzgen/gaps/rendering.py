"""Renders gaps as plain text. Every character costs tokens, so indentation and long call paths are shortened."""

from collections.abc import Iterator, Sequence

from fuzzgen.gaps.gap import Gap
from fuzzgen.gaps.inputs import describe_inputs
from fuzzgen.harness import printable

PATH_TAIL_LENGTH = 3  # functions shown from the end of a long call path, after main
MARKS = {"uncovered": ">", "partial": "?", "context": " "}
LEGEND = "> marks a line that no kept case runs, and ? a line with a branch that none takes."


def render_gaps(gaps: Sequence[Gap], within: str = "") -> str:
    """`within` is the text that the gaps were selected by, if any."""
    if within and not gaps:
        return f"The files and functions with {within!r} in their name have no gaps."
    if not gaps:
        return "No gaps: every line and branch that is sought has been reached."
    return "\n\n".join([*([LEGEND] if any(gap.excerpt for gap in gaps) else []), *map(render_gap, gaps)])


def render_gap(gap: Gap) -> str:
    """Returns text that is safe to print on a terminal, whatever the source and the cases contain."""
    return "\n".join(map(printable, _lines(gap)))


def _lines(gap: Gap) -> Iterator[str]:
    size = _pluralize(gap.lines, "line", "lines") if gap.lines else _pluralize(gap.branches, "branch", "branches")
    guarded = f", and {gap.guarded:,} behind" if gap.guarded else ""
    path = gap.way[:-1] if len(gap.way) <= PATH_TAIL_LENGTH + 1 else (gap.way[0], "...", *gap.way[-PATH_TAIL_LENGTH:-1])
    via = f", via {' > '.join(path)}" if path else ""
    yield f"{gap.file}:{gap.line} {gap.function}: {'' if gap.entered else 'never entered, '}{size}{guarded}{via}"
    if gap.unreachable:
        yield f" probably unreachable: {gap.unreachable}"
    if gap.condition and not gap.entered:
        yield f" named at {gap.condition.file}:{gap.condition.number}: {gap.condition.text.strip()}"
    depths = sorted({len(line.text) - len(line.text.lstrip()) for line in gap.excerpt})
    for line in gap.excerpt:
        indent = " " * depths.index(len(line.text) - len(line.text.lstrip()))
        yield f"{MARKS[line.state]}{line.number} {indent}{line.text.lstrip()}"
    if gap.nearest:
        yield f" nearest: {describe_inputs(gap.nearest)}"


def _pluralize(number: int, one: str, many: str) -> str:
    return f"{number:,} {one if number == 1 else many}"
