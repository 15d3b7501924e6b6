"""Directed fuzzing: aims a mutation at one piece of uncovered code."""

import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from fuzzgen.coverage.model import Point
from fuzzgen.feedback import CoverageMap
from fuzzgen.proposers.search.literals import Literals, identifier_of
from fuzzgen.proposers.search.scheduler import Parent, ParentScheduler

NO_HINT_PENALTY = 30  # tries that are counted for a function which no constant is known to lead into
WHOLE_FUNCTION_SHARE = 0.2  # of the picks, whose hints are all the constants above the goal
NEIGHBOURS = 60  # lines with code, on each side
MAX_CONDITION_LINES = 3
SWAP_TRIES = 8
MAX_SWAPS = 24


@dataclass(frozen=True)
class Direction:
    parent: Parent | None = None  # None if any will do
    hints: list[bytes] = field(default_factory=list)  # the constants that may lead to the goal
    swaps: Sequence[tuple[bytes, bytes]] = ()  # see `MutationContext`


class DirectedScheduler:
    """Picks a goal: an uncovered line just after a covered one, or the first line of a function that never ran."""

    def __init__(self, points: Sequence[Point], literals: Literals, coverage: CoverageMap, rng: random.Random) -> None:
        self._points = points
        self._literals = literals
        self._coverage = coverage
        self._rng = rng
        by_function = defaultdict(list)
        for number, point in enumerate(points):
            if point.branch is None:
                by_function[point.file, point.function].append((point.line, number))
        functions = [[number for _, number in sorted(lines)] for lines in by_function.values()]
        self._lines = np.array([number for lines in functions for number in lines], dtype=np.intp)
        self._starts_function = np.array([n == 0 for lines in functions for n in range(len(lines))], dtype=bool)
        self._function_starts = np.append(self._starts_function.nonzero()[0], len(self._lines))
        self._tries = np.zeros(len(self._lines))
        self._goals: list[int] = []
        self._weights: list[float] = []

    def update_weights(self) -> None:
        """Weighs each goal by the uncovered lines that follow it, and by how little it has been tried."""
        wanted = self._coverage.wanted[self._lines]
        is_goal = wanted & (self._starts_function | ~np.roll(wanted, 1))
        lines_behind = np.bincount(np.cumsum(is_goal)[wanted], minlength=int(is_goal.sum()) + 1)[1:]
        goals = is_goal.nonzero()[0]
        self._goals = goals.tolist()
        self._weights = np.cumsum(np.sqrt(lines_behind) / (1 + self._tries[goals] / 10)).tolist()

    def pick(self, scheduler: ParentScheduler) -> Direction:
        """Picks a goal, and the parent that comes nearest to it."""
        if not self._goals:
            return Direction()
        goal = self._pick_goal()
        point = self._point(goal)
        near_calls = self._literals.by_identifier.get(identifier_of(point.function), [])[:3]
        if self._starts_function[goal]:
            self._tries[goal] += 0 if near_calls else NO_HINT_PENALTY
            return Direction(None, near_calls)
        parent = scheduler.reaching(int(self._lines[goal - 1]))
        hints = self._literals.near(point.file, point.line)
        if not hints or self._rng.random() < WHOLE_FUNCTION_SHARE:  # the names of an enum may stand in a table above
            hints = self._literals.between(point.file, self._point(self._neighbours(goal)[0]).line, point.line)
        return Direction(parent, hints + near_calls[:1])

    def pick_swap(self, scheduler: ParentScheduler) -> Direction:
        """Picks a goal and a covered line near it, which both follow a constant. The parent reaches that line."""
        for _ in range(SWAP_TRIES if self._goals else 0):
            goal = self._pick_goal(tries=1 / SWAP_TRIES)
            wanted = [] if self._starts_function[goal] else self._conditions(goal)
            sibling = self._rng.choice(self._neighbours(goal)) if wanted else goal
            parent = scheduler.reaching(int(self._lines[sibling]))
            swaps = [(old, new) for old in self._conditions(sibling) for new in wanted if old != new]
            if parent and swaps:
                return Direction(parent, wanted, swaps[:MAX_SWAPS])
        return self.pick(scheduler)

    def _pick_goal(self, tries: float = 1) -> int:
        goal = self._rng.choices(self._goals, cum_weights=self._weights)[0]
        self._tries[goal] += tries
        return goal

    def _point(self, position: int) -> Point:
        return self._points[int(self._lines[position])]

    def _conditions(self, position: int) -> list[bytes]:
        """The constants on a line, and on the line with code before it."""
        point = self._point(position)
        first = point.line if self._starts_function[position] else self._point(position - 1).line
        return self._literals.between(point.file, max(first, point.line - MAX_CONDITION_LINES), point.line)

    def _neighbours(self, position: int) -> range:
        """The positions of the lines near one, within its function."""
        function = int(self._function_starts.searchsorted(position, "right"))
        start, end = self._function_starts[function - 1 : function + 1]
        return range(max(start, position - NEIGHBOURS), min(end, position + NEIGHBOURS))
