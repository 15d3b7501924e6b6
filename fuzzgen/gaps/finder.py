"""Finds the best gaps, and picks what to show of each."""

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
    from fuzzgen.gaps.frontier import Front, Frontier, Ranked
    from fuzzgen.gaps.graph import CallGraph
    from fuzzgen.gaps.outline import Definition

# How often a model has aimed at each uncovered line, by the key of the build and then by "file:line".
TRIES = MetadataKey[dict[str, dict[str, int]]]("tries", dict[str, dict[str, int]], "{}")
RESISTANCE = 0.25  # what is left of a line's worth after each try
EXCERPT_LINES = 40
STRETCH_LINES = 12  # a case that gets this far into a stretch tends to get through it
LINE_WIDTH = 140


class GapFinder:
    """Reads the source once, when first asked. Not thread-safe."""

    def __init__(self, view: TaskView) -> None:
        self._view = view
        self._lines: dict[str, list[bytes]] = {}

    def find(self, limit: int = 10, *, skip: int = 0, within: str = "") -> list[Gap]:
        return list(islice(self.all(within), skip, skip + limit))

    def all(self, within: str = "") -> Iterator[Gap]:
        """The most rewarding first. `within` keeps those whose file or function has that text in its name."""
        from fuzzgen.gaps.frontier import Frontier  # networkx is slow to import

        tries = self._tries()
        frontier = Frontier(self.graph, self._view, lambda file, line: RESISTANCE ** tries[f"{file}:{line}"])
        ways = frontier.ways()
        for ranked in frontier.ranked():
            if within in (definition := ranked.front.definition).file or within in definition.name:
                yield self._gap(ranked, frontier, ways)

    def tried(self, gaps: Iterable[Gap]) -> None:
        """Notes that cases were aimed at these gaps. What stays uncovered is worth less from now on."""
        tries, lines = self._tries(), set[str]()
        for gap in gaps:
            shown = [gap.line, *(line.number for line in gap.excerpt if line.state != "context")]
            lines.update(f"{gap.file}:{line}" for line in shown)
        tries.update(lines)
        self._view.corpus.metadata.set(TRIES, {self._view.target.build.key: dict(tries)})

    @cached_property
    def graph(self) -> "CallGraph":
        from fuzzgen.gaps.graph import CallGraph

        return CallGraph(self._view.target)

    def _tries(self) -> Counter[str]:
        return Counter(self._view.corpus.metadata.get(TRIES).get(self._view.target.build.key))

    def _gap(self, ranked: "Ranked", frontier: "Frontier", ways: dict["Definition", list["Definition"]]) -> Gap:
        front, line = ranked.front, ranked.stretches[0].start
        definition, near = front.definition, (front, line)
        condition, excerpt, way = None, [], ways.get(definition, [])
        if front.reached:
            excerpt = [found for n in self._worth_showing(ranked) if (found := self._line(definition.file, n, front))]
            condition = self._line(definition.file, next(self._conditions(front, line), line), front)
        elif definition in frontier.named_at:
            speaker, named = frontier.named_at[definition]
            condition, way = self._line(speaker.file, named), [*ways[speaker], definition] if speaker in ways else []
            near = frontier.fronts.get(speaker, front), named
        names = tuple(step.name for step in way if step in frontier.fronts)
        return Gap(
            definition.file, line, definition.name, len(front.uncovered), len(front.untaken), ranked.guarded,
            bool(front.reached), condition, names, tuple(excerpt), self._nearest(*near),
        )  # fmt: skip

    def _worth_showing(self, ranked: "Ranked") -> list[int]:
        """Of the best stretches that fit: the start, the conditions and the last line to run before it."""
        shown: set[int] = set()
        for lines in ranked.stretches:
            if len(shown) >= EXCERPT_LINES:
                break
            last_run = max((line for line in ranked.front.reached if line < lines.start), default=lines.start)
            conditions = self._conditions(ranked.front, lines.start)
            shown.update(conditions, [last_run, lines.start - 1], lines[:STRETCH_LINES])
        return sorted(shown)

    def _conditions(self, front: "Front", line: int) -> Iterator[int]:
        """The first lines of the statements around a line, from the inside out as far as one that has run."""
        outline = self.graph.outlines.get(front.definition.file)
        for guard in reversed(outline.guards if outline else []):
            if guard.start < line < guard.stop:
                yield guard.start
                if guard.start in front.reached:
                    return

    def _line(self, file: str, number: int, front: "Front | None" = None) -> SourceLine | None:
        """None for a blank line, and for a file that is not in the tree, as a #line directive may name any."""
        if file not in self._lines:
            self._lines[file] = self.graph.sources.get(file, b"").split(b"\n")
        text = b"".join(self._lines[file][max(number - 1, 0) : number]).decode(errors="replace").expandtabs(4).rstrip()
        state: State = "context"
        if front and (number in front.uncovered or number in front.untaken):
            state = "uncovered" if number in front.uncovered else "partial"
        return SourceLine(file, number, text[: LINE_WIDTH + len(text) - len(text.lstrip())], state) if text else None

    def _nearest(self, front: "Front", line: int) -> Case | None:
        if not front.reached:
            return None
        point = front.reached[min(front.reached, key=lambda reached: (reached > line, abs(reached - line)))]
        return min(
            (entry.case for entry in self._view.corpus.entries if point in entry.points), key=case_size, default=None
        )
