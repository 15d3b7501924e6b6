"""Ranks the frontier: where covered code borders on uncovered code, by how much lies behind each border."""

import heapq
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import groupby

import networkx as nx

from fuzzgen.gaps.graph import CallGraph
from fuzzgen.gaps.outline import Definition
from fuzzgen.view import TaskView

BEHIND = 0.5  # the worth of a line in another function, as one case will not reach them all
BRANCH = 0.02  # the worth of an untaken branch on a covered line
INLAND = 0.05  # the worth of a function that no covered code names

Patience = Callable[[str, int], float]  # what is left of a line's worth, after the tries that it has resisted


@dataclass(eq=False)
class Front:
    """One function, as the corpus leaves it."""

    definition: Definition
    reached: dict[int, int] = field(default_factory=dict)  # the point of each covered line
    uncovered: set[int] = field(default_factory=set)
    untaken: list[int] = field(default_factory=list)  # the line of each wanted branch

    def stretches(self) -> list[range]:
        """Runs of uncovered lines with no covered one between them; or if there is none, the partial lines."""
        in_order = groupby(sorted({*self.reached, *self.uncovered}), key=self.uncovered.__contains__)
        runs = [list(run) for uncovered, run in in_order if uncovered] or [[line] for line in sorted(set(self.untaken))]
        return [range(run[0], run[-1] + 1) for run in runs]


@dataclass(frozen=True)
class Ranked:
    front: Front
    stretches: list[range]  # the most rewarding first
    guarded: int


class Frontier:
    def __init__(self, graph: CallGraph, view: TaskView, patience: Patience) -> None:
        self.graph, self._patience = graph, patience
        self.fronts = dict(_fronts(graph, view))
        self.entered = {definition for definition, front in self.fronts.items() if front.reached}
        self._unentered = graph.edges.subgraph(set(graph.edges) - self.entered).copy()
        self.named_at = dict(self._named_by_covered_code())

    def ranked(self) -> Iterator[Ranked]:
        """Best first. A function behind several gaps counts only for the first, so the list does not repeat itself."""
        claimed: set[Definition] = set()
        open_fronts = [
            front
            for definition, front in self.fronts.items()
            if (front.uncovered or front.untaken) and (front.reached or definition not in self.graph.dead)
        ]
        behind = {front: {lines: self._behind(front, lines) for lines in front.stretches()} for front in open_fronts}

        def worth(front: Front, lines: range) -> float:
            own = len(front.uncovered.intersection(lines)) or BRANCH * front.untaken.count(lines.start)
            further = BEHIND * self._size(behind[front][lines] - claimed)
            return (own + further) * self._patience(front.definition.file, lines.start)

        def reward(front: Front) -> float:
            borders = front.reached or front.definition in self.named_at or front.definition in self.graph.mains
            return sum(worth(front, lines) for lines in behind[front]) * (1 if borders else INLAND)

        queue = [(-reward(front), place, front) for place, front in enumerate(open_fronts)]
        heapq.heapify(queue)
        while queue:
            was, place, front = heapq.heappop(queue)
            if (now := -reward(front)) > was:
                heapq.heappush(queue, (now, place, front))
                continue
            stretches = sorted(behind[front], key=lambda lines: -worth(front, lines))
            guarded = set().union(*behind[front].values()) - claimed - {front.definition}
            claimed |= guarded
            yield Ranked(front, stretches, self._size(guarded))

    def ways(self) -> dict[Definition, list[Definition]]:
        """A shortest way from main to each definition, through code that has run and the macros and tables in use."""
        passable = self.graph.edges.subgraph(d for d in self.graph.edges if d in self.entered or d not in self.fronts)
        mains = [main for main in self.graph.mains if main in self.entered]
        return nx.multi_source_dijkstra_path(passable, mains) if mains else {}

    def _size(self, definitions: set[Definition]) -> int:
        return sum(len(self.fronts[each].uncovered) for each in definitions if each in self.fronts)

    def _behind(self, front: Front, lines: range) -> set[Definition]:
        """What the lines lead to, and nothing has entered."""
        edges = self.graph.edges[front.definition] if front.uncovered else {}
        end = min((line for line in front.reached if line >= lines.stop), default=front.definition.lines.stop)
        named = [
            callee
            for callee, edge in edges.items()
            if callee not in self.entered and any(lines.start <= line < end for line in edge["lines"])
        ]
        found = {each for layer in nx.bfs_layers(self._unentered, named) for each in layer}
        return found - {front.definition}

    def _named_by_covered_code(self) -> Iterator[tuple[Definition, tuple[Definition, int]]]:
        """The unentered functions that a covered line, a table or a macro in use names, each with such a place."""
        speakers = [each for each in self.graph.edges if each in self.entered or each.kind == "file"]
        seen = set(speakers)
        for speaker in speakers:  # which grows
            front = self.fronts.get(speaker)
            for callee, edge in self.graph.edges[speaker].items():
                lines = [line for line in edge["lines"] if not front or _runs(front, line)]
                if lines and callee not in seen:
                    seen.add(callee)
                    if callee in self.fronts:
                        yield callee, (speaker, lines[0])
                    else:
                        speakers.append(callee)


def _runs(front: Front, line: int) -> bool:
    """A line with no code of its own goes with the one before."""
    before = [each for each in (*front.reached, *front.uncovered) if each <= line]
    return not before or max(before) in front.reached


def _fronts(graph: CallGraph, view: TaskView) -> Iterator[tuple[Definition, Front]]:
    """What only a retired test reached is neither covered nor wanted."""
    points = view.target.build.points
    wanted, covered = view.corpus.coverage.wanted.tolist(), view.corpus.coverage.covered.tolist()
    for definition, numbers in graph.points.items():
        front = Front(definition)
        for number in numbers:
            point = points[number]
            if point.branch is not None:
                front.untaken += [point.line] if wanted[number] else []
            elif wanted[number]:
                front.uncovered.add(point.line)
            elif covered[number]:
                front.reached[point.line] = number
        yield definition, front
