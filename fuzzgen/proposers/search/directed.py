"""Directed fuzzing: aims a mutation at one piece of uncovered code."""

import random
import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from fuzzgen.coverage.model import Point
from fuzzgen.feedback import CoverageMap
from fuzzgen.proposers.search.literals import Literals
from fuzzgen.proposers.search.scheduler import Parent, ParentScheduler

NO_HINT_PENALTY = 30  # tries that are counted for a function which no constant is known to lead into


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

    def pick(self, scheduler: ParentScheduler) -> tuple[Parent | None, list[bytes]]:
        """Returns the parent that comes nearest to a goal, if any does, and the constants that may lead into it."""
        if not self._goals:
            return None, []
        goal = self._rng.choices(self._goals, cum_weights=self._weights)[0]
        self._tries[goal] += 1
        point = self._points[self._lines[goal]]
        name = re.findall(r"\w+", point.function.partition("(")[0] or "_")[-1:]
        near_calls = self._literals.by_identifier.get(name[0], [])[:3] if name else []
        if self._starts_function[goal]:
            self._tries[goal] += 0 if near_calls else NO_HINT_PENALTY
            return None, near_calls
        parent = scheduler.reaching(int(self._lines[goal - 1]))
        return parent, self._literals.near(point.file, point.line) + near_calls[:1]
