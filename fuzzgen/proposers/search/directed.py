"""Aims a mutation at one piece of uncovered code."""

import random
import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from fuzzgen.coverage.model import Point
from fuzzgen.feedback import CoverageMap
from fuzzgen.proposers.search.literals import Literals
from fuzzgen.proposers.search.scheduler import Parent, ParentScheduler


class DirectedScheduler:
    """A target is an uncovered line just after a covered one, or a function that was never entered."""

    def __init__(self, points: Sequence[Point], literals: Literals, coverage: CoverageMap, rng: random.Random) -> None:
        self._points, self._literals, self._coverage, self._rng = points, literals, coverage, rng
        by_function = defaultdict(list)
        for number, point in enumerate(points):
            if point.branch is None:
                by_function[point.file, point.function].append((point.line, number))
        functions = [[number for _, number in sorted(lines)] for lines in by_function.values()]
        self._lines = np.array([number for lines in functions for number in lines], dtype=np.intp)
        self._first = np.array([n == 0 for lines in functions for n in range(len(lines))], dtype=bool)
        self._tries = np.zeros(len(self._lines))
        self._targets: list[int] = []
        self._weights: list[float] = []

    def update_weights(self) -> None:
        """Weighs each target by the uncovered lines that follow it, and by how little it has been tried."""
        wanted = self._coverage.wanted[self._lines]
        starts = wanted & (self._first | ~np.roll(wanted, 1))
        stakes = np.bincount(np.cumsum(starts)[wanted], minlength=int(starts.sum()) + 1)[1:]
        targets = starts.nonzero()[0]
        self._targets = targets.tolist()
        self._weights = np.cumsum(np.sqrt(stakes) / (1 + self._tries[targets] / 10)).tolist()

    def pick(self, scheduler: ParentScheduler) -> tuple[Parent | None, list[bytes]]:
        """The parent that comes nearest to a target, if any does, and the constants that may lead into it."""
        if not self._targets:
            return None, []
        target = self._rng.choices(self._targets, cum_weights=self._weights)[0]
        self._tries[target] += 1
        point = self._points[self._lines[target]]
        name = re.findall(r"\w+", point.function.partition("(")[0] or "_")[-1:]
        called_by = self._literals.by_identifier.get(name[0], [])[:3] if name else []
        if self._first[target]:
            self._tries[target] += 0 if called_by else 30
            return None, called_by
        return scheduler.reaching(int(self._lines[target - 1])), self._literals.near(
            point.file, point.line
        ) + called_by[:1]
