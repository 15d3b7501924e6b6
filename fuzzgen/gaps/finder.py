"""Finds the highest-ranked gaps, and chooses the source lines to show for each."""

from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING

from fuzzgen.corpus import MetadataKey
from fuzzgen.gaps.dismissals import Dismissal, make_dismissal, still_holds, store_dismissal, stored_dismissals
from fuzzgen.gaps.gap import Gap, SourceLine, State
from fuzzgen.view import TaskView

if TYPE_CHECKING:  # these import networkx, which is slow, so the methods import them on first use
    from fuzzgen.gaps.frontier import Frontier, RankedFunction
    from fuzzgen.gaps.function_coverage import FunctionCoverage
    from fuzzgen.gaps.graph import CallGraph
    from fuzzgen.gaps.outline import Definition
    from fuzzgen.gaps.unreachable import Region

# How often a model was shown each uncovered range and then tried cases, by build key and by its first "file:line".
ATTEMPTS = MetadataKey[dict[str, dict[str, int]]]("tries", dict[str, dict[str, int]], "{}")
ATTEMPT_DECAY = 0.25  # a line's weight is multiplied by this after each failed attempt
MAX_EXCERPT_LINES = 40
MAX_RANGE_LINES = 12  # a case that gets this far into an uncovered range usually covers the rest
LINE_WIDTH = 140
# After this many dismissals, most small gaps that are left are unreachable too, so only larger ones are shown.
MANY_DISMISSALS = 8
MIN_LINES_AFTER_DISMISSALS = 4

Functions = Mapping["Definition", "FunctionCoverage"]


@dataclass(frozen=True)
class GapsForModel:
    to_show: Iterator[Gap]  # best first
    seen: list[tuple[str, int]]  # each function with the uncovered lines in it and behind it, the most first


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
        """Yields the gaps, best first, and then those that are probably unreachable.

        `within` selects those whose file or function name contains that text.
        """
        functions = self._functions()
        reasons = self._unreachable_lines(functions)
        for is_reachable in (True, False):
            frontier = self._frontier(functions, reasons, is_reachable)
            for ranked in frontier.ranked():
                definition = ranked.function.definition
                if _matches(definition, within):
                    gap = self._make_gap(ranked, ranked.uncovered_ranges, frontier)
                    yield replace(gap, unreachable=reasons.get((gap.file, gap.line), ""))

    def for_model(self, again: Container[str] = ()) -> "GapsForModel":
        """Sorts the reachable gaps into those to show and those that a model has seen.

        A gap that it has seen is shown only if its function is in `again`. A function behind another gap is not shown,
        and untaken branches are shown only when no uncovered line is. Once many gaps have been dismissed, small ones
        are left out.
        """
        functions = self._functions()
        frontier = self._frontier(functions, self._unreachable_lines(functions), is_reachable=True)
        attempts = self._attempts()
        min_lines = MIN_LINES_AFTER_DISMISSALS if len(self._dismissals(functions)) >= MANY_DISMISSALS else 0
        to_show = []
        seen = []
        for ranked in frontier.ranked():
            if ranked.is_behind_another or len(ranked.function.uncovered) + ranked.guarded < min_lines:
                continue
            definition = ranked.function.definition
            unseen = [lines for lines in ranked.uncovered_ranges if not attempts[f"{definition.file}:{lines.start}"]]
            ranges = ranked.uncovered_ranges if definition.name in again else unseen
            if ranges:
                to_show.append((ranked, ranges))
            elif ranked.function.uncovered:
                seen.append((definition.name, len(ranked.function.uncovered) + ranked.guarded))
        with_lines = [(ranked, ranges) for ranked, ranges in to_show if ranked.function.uncovered]
        gaps = (self._make_gap(ranked, ranges, frontier) for ranked, ranges in with_lines or to_show)
        return GapsForModel(gaps, sorted(seen, key=lambda each: -each[1]))

    def has_function(self, within: str) -> bool:
        """Whether `within` selects any function whose coverage is sought, with or without gaps."""
        return any(_matches(definition, within) for definition in self.graph.points)

    def record_attempt(self, gaps: Iterable[Gap]) -> None:
        """Records that a model saw these gaps and then tried cases, which lowers the weight of what stays uncovered."""
        attempts = self._attempts()
        attempts.update({f"{gap.file}:{line}" for gap in gaps for line in gap.starts})
        self._view.corpus.metadata.set(ATTEMPTS, {self._view.target.build.key: dict(attempts)})

    def dismiss(self, places: Iterable[str], reason: str) -> dict[str, str]:
        """Ranks gaps last, and stores why. Returns what is wrong with each place that does not name exactly one gap.

        A place is a function's name, or FILE:LINE.
        """
        functions = self._functions().values()
        problems = {}
        for place in places:
            try:
                store_dismissal(self._view, make_dismissal(functions, place, reason))
            except ValueError as error:
                problems[place] = str(error)
        return problems

    def dismissals(self) -> list[Dismissal]:
        """Returns the dismissals that no case has proved wrong."""
        return self._dismissals(self._functions())

    @cached_property
    def graph(self) -> "CallGraph":
        from fuzzgen.gaps.graph import CallGraph

        return CallGraph(self._view.target)

    @cached_property
    def _regions(self) -> list["Region"]:
        from fuzzgen.gaps.unreachable import find_regions

        return list(find_regions(self.graph, self._view.target.task.language))

    def _functions(self) -> Functions:
        from fuzzgen.gaps.function_coverage import function_coverage

        return function_coverage(self.graph, self._view)

    def _dismissals(self, functions: Functions) -> list[Dismissal]:
        return [each for each in stored_dismissals(self._view) if still_holds(each, functions.values())]

    def _unreachable_lines(self, functions: Functions) -> dict[tuple[str, int], str]:
        from fuzzgen.gaps.unreachable import unreachable_lines

        return unreachable_lines(self.graph, functions, self._regions, self._dismissals(functions))

    def _frontier(
        self, functions: Functions, unreachable: Container[tuple[str, int]], is_reachable: bool
    ) -> "Frontier":
        """Returns the frontier of either the reachable lines or the others."""
        from fuzzgen.gaps.frontier import Frontier

        def is_sought(file: str, line: int) -> bool:
            return ((file, line) not in unreachable) == is_reachable

        attempts = self._attempts()
        sought = {definition: function.only(is_sought) for definition, function in functions.items()}
        return Frontier(self.graph, sought, lambda file, line: ATTEMPT_DECAY ** attempts[f"{file}:{line}"])

    def _attempts(self) -> Counter[str]:
        return Counter(self._view.corpus.metadata.get(ATTEMPTS).get(self._view.target.build.key))

    def _make_gap(self, ranked: "RankedFunction", ranges: Sequence[range], frontier: "Frontier") -> Gap:
        """`ranges` are the function's uncovered ranges that may be shown, best first."""
        from fuzzgen.gaps.nearest import call_path, nearest_entry

        function = ranked.function
        definition = function.definition
        line = ranges[0].start
        starts = [line]
        condition = None
        excerpt = []
        # The nearest case is sought in the function itself, or in the one that refers to it.
        near = definition
        near_lines = starts
        if function.reached:
            starts, numbers = self._excerpt_lines(function, ranges)
            near_lines = starts
            excerpt = list(filter(None, (self._source_line(definition.file, number, function) for number in numbers)))
            condition = self._source_line(definition.file, next(self._conditions(function, line), line), function)
        elif definition in frontier.referenced_at:
            near, reference_line = frontier.referenced_at[definition]
            near_lines = [reference_line]
            condition = self._source_line(near.file, reference_line)
        entries = self._view.corpus.entries
        nearest = nearest_entry(entries, frontier.functions.get(near, function), near_lines, self._guards(near.file))
        path = call_path(nearest, near, self.graph, frontier.functions) if nearest else []
        path = path or frontier.call_paths.get(near, [])
        if path and near != definition:
            path = [*path, definition]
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
            nearest=nearest.case if nearest else None,
            starts=tuple(starts),
        )

    def _excerpt_lines(self, function: "FunctionCoverage", ranges: Sequence[range]) -> tuple[list[int], list[int]]:
        """Returns the starts of the best ranges that fit, and the line numbers to show.

        For each range these are its first lines, its enclosing conditions and the last covered line before it.
        """
        starts = []
        shown: set[int] = set()
        for lines in ranges:
            if len(shown) >= MAX_EXCERPT_LINES:
                break
            starts.append(lines.start)
            last_run = max((line for line in function.reached if line < lines.start), default=lines.start)
            shown.update(self._conditions(function, lines.start), [last_run, lines.start - 1], lines[:MAX_RANGE_LINES])
        return starts, sorted(shown)

    def _guards(self, file: str) -> list[range]:
        return self.graph.outlines[file].guards if file in self.graph.outlines else []

    def _conditions(self, function: "FunctionCoverage", line: int) -> Iterator[int]:
        """Yields the first line of each conditional statement around `line`, outwards, up to one that is covered."""
        for guard in reversed(self._guards(function.definition.file)):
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
