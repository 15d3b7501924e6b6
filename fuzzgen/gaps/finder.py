"""Finds the highest-ranked gaps, and chooses the source lines to show for each."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING

from fuzzgen.case import case_size
from fuzzgen.corpus import MetadataKey
from fuzzgen.gaps.gap import Gap, SourceLine, State
from fuzzgen.harness import Case
from fuzzgen.view import TaskView

if TYPE_CHECKING:
    from fuzzgen.gaps.frontier import Frontier, FunctionCoverage, RankedFunction
    from fuzzgen.gaps.graph import CallGraph
    from fuzzgen.gaps.outline import Definition

# How often a model has targeted each uncovered line, by build key and then by "file:line".
ATTEMPTS = MetadataKey[dict[str, dict[str, int]]]("tries", dict[str, dict[str, int]], "{}")
ATTEMPT_DECAY = 0.25  # a line's weight is multiplied by this after each failed attempt
MAX_EXCERPT_LINES = 40
MAX_RANGE_LINES = 12  # a case that gets this far into an uncovered range usually covers the rest
LINE_WIDTH = 140


def _matches(definition: "Definition", within: str) -> bool:
    return within in definition.file or within in definition.name


class GapFinder:
    """Finds a task's gaps. It parses the source once, on first use. Not thread-safe."""

    def __init__(self, view: TaskView) -> None:
        self._view = view
        self._lines: dict[str, list[bytes]] = {}

    def find(self, limit: int = 10, *, skip: int = 0, within: str = "") -> list[Gap]:
        return list(islice(self.all(within), skip, skip + limit))

    def all(self, within: str = "") -> Iterator[Gap]:
        """Yields the gaps, best first. `within` selects those whose file or function name contains that text."""
        from fuzzgen.gaps.frontier import Frontier  # networkx is slow to import

        attempts = self._attempts()
        frontier = Frontier(self.graph, self._view, lambda file, line: ATTEMPT_DECAY ** attempts[f"{file}:{line}"])
        call_paths = frontier.call_paths()
        for ranked in frontier.ranked():
            if _matches(ranked.function.definition, within):
                yield self._make_gap(ranked, frontier, call_paths)

    def has_function(self, within: str) -> bool:
        """Whether `within` selects any function whose coverage is sought, with or without gaps."""
        from fuzzgen.gaps.frontier import Frontier

        frontier = Frontier(self.graph, self._view, lambda file, line: 1)
        return any(_matches(definition, within) for definition in frontier.functions)

    def record_attempt(self, gaps: Iterable[Gap]) -> None:
        """Records an attempt on these gaps, which lowers the weight of the lines that stay uncovered."""
        attempts = self._attempts()
        lines = set[str]()
        for gap in gaps:
            shown = [gap.line, *(line.number for line in gap.excerpt if line.state != "context")]
            lines.update(f"{gap.file}:{line}" for line in shown)
        attempts.update(lines)
        self._view.corpus.metadata.set(ATTEMPTS, {self._view.target.build.key: dict(attempts)})

    @cached_property
    def graph(self) -> "CallGraph":
        from fuzzgen.gaps.graph import CallGraph

        return CallGraph(self._view.target)

    def _attempts(self) -> Counter[str]:
        return Counter(self._view.corpus.metadata.get(ATTEMPTS).get(self._view.target.build.key))

    def _make_gap(
        self, ranked: "RankedFunction", frontier: "Frontier", call_paths: dict["Definition", list["Definition"]]
    ) -> Gap:
        function = ranked.function
        line = ranked.uncovered_ranges[0].start
        definition = function.definition
        nearest_to = (function, line)
        condition = None
        excerpt = []
        path = call_paths.get(definition, [])
        if function.reached:
            lines = (self._source_line(definition.file, number, function) for number in self._excerpt_lines(ranked))
            excerpt = list(filter(None, lines))
            condition = self._source_line(definition.file, next(self._conditions(function, line), line), function)
        elif definition in frontier.referenced_at:
            referrer, reference_line = frontier.referenced_at[definition]
            condition = self._source_line(referrer.file, reference_line)
            path = [*call_paths[referrer], definition] if referrer in call_paths else []
            nearest_to = (frontier.functions.get(referrer, function), reference_line)
        return Gap(
            file=definition.file,
            line=line,
            function=definition.name,
            lines=len(function.uncovered),
            branches=len(function.untaken),
            guarded=ranked.guarded,
            entered=bool(function.reached),
            condition=condition,
            way=tuple(step.name for step in path if step in frontier.functions),
            excerpt=tuple(excerpt),
            nearest=self._nearest_case(*nearest_to),
        )

    def _excerpt_lines(self, ranked: "RankedFunction") -> list[int]:
        """Returns the line numbers to show.

        For each of the best uncovered ranges that fit, these are its first lines, its enclosing conditions and the last
        covered line before it.
        """
        shown: set[int] = set()
        for lines in ranked.uncovered_ranges:
            if len(shown) >= MAX_EXCERPT_LINES:
                break
            last_run = max((line for line in ranked.function.reached if line < lines.start), default=lines.start)
            conditions = self._conditions(ranked.function, lines.start)
            shown.update(conditions, [last_run, lines.start - 1], lines[:MAX_RANGE_LINES])
        return sorted(shown)

    def _conditions(self, function: "FunctionCoverage", line: int) -> Iterator[int]:
        """Yields the first line of each conditional statement around `line`, outwards, up to one that is covered."""
        outline = self.graph.outlines.get(function.definition.file)
        for guard in reversed(outline.guards if outline else []):
            if guard.start < line < guard.stop:
                yield guard.start
                if guard.start in function.reached:
                    return

    def _source_line(self, file: str, number: int, function: "FunctionCoverage | None" = None) -> SourceLine | None:
        """Returns None for a blank line, or for a file that is too large to read."""
        if file not in self._lines:
            self._lines[file] = self.graph.sources.get(file, b"").split(b"\n")
        text = b"".join(self._lines[file][max(number - 1, 0) : number]).decode(errors="replace").expandtabs(4).rstrip()
        state: State = "context"
        if function and (number in function.uncovered or number in function.untaken):
            state = "uncovered" if number in function.uncovered else "partial"
        return SourceLine(file, number, text[: LINE_WIDTH + len(text) - len(text.lstrip())], state) if text else None

    def _nearest_case(self, function: "FunctionCoverage", line: int) -> Case | None:
        """Returns the smallest case that reaches the closest covered line, preferring one before `line`."""
        if not function.reached:
            return None
        point = function.reached[min(function.reached, key=lambda reached: (reached > line, abs(reached - line)))]
        return min(
            (entry.case for entry in self._view.corpus.entries if point in entry.points), key=case_size, default=None
        )
