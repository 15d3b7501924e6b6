"""Tracks how often each region of the code has run, as AFL's buckets do. It sees more than lines and branches.

A region is a raw counter of the toolchain, so this also sees the parts of one line in Rust, and the dependencies.
"""

from collections import deque

import numpy as np
from numpy.typing import NDArray

from fuzzgen.case import case_size
from fuzzgen.executor import Execution
from fuzzgen.feedback.behaviour import Behaviour, BehaviourKind, Claim
from fuzzgen.harness import Case
from fuzzgen.proposers.search.scheduler import ParentScheduler, is_real_use

STEERING_WEIGHT = 0.3  # of a parent that has only a new hit count
STEERING_INTERVAL = 40  # cases between two such parents
HIT_COUNT_SHARE = 0.05  # of the suite
MAX_HIT_COUNT_CASE = 4_000  # bytes


class HitCountMap:
    """A set of the numbers in `Coverage.hit_counts` or `Coverage.dependency_hit_counts`."""

    def __init__(self) -> None:
        self._seen = np.zeros(0, dtype=bool)

    def add(self, hit_counts: NDArray[np.int32]) -> NDArray[np.int32]:
        """Returns those that are new. `hit_counts` is ascending."""
        if not len(hit_counts):
            return hit_counts
        if hit_counts[-1] >= len(self._seen):
            self._seen = np.concatenate([self._seen, np.zeros(hit_counts[-1] + 1 - len(self._seen), dtype=bool)])
        new = hit_counts[~self._seen.take(hit_counts)]
        self._seen[new] = True
        return new


class HitCountSteering:
    """A mutation with a new hit count becomes a parent. If it shows real use, it is also proposed as a test."""

    def __init__(self, scheduler: ParentScheduler, suite_size: int | None) -> None:
        self.tests: deque[tuple[Case, Claim]] = deque()  # that have yet to be proposed
        self._scheduler = scheduler
        self._own = HitCountMap()
        self._in_dependencies = HitCountMap()
        self._tests_left = HIT_COUNT_SHARE * (suite_size or 0)
        self._since_last_parent = 0

    def observe(self, execution: Execution, is_spare: bool) -> None:
        """`is_spare` says that it is a mutation with no gain."""
        self._since_last_parent += 1
        if execution.coverage is None:
            return
        own = self._own.add(execution.coverage.hit_counts)
        in_dependencies = self._in_dependencies.add(execution.coverage.dependency_hit_counts)
        is_new = len(own) > 0 or len(in_dependencies) > 0
        if not (is_new and is_spare and self._since_last_parent >= STEERING_INTERVAL):
            return
        self._since_last_parent = 0
        self._scheduler.add(execution, weight=STEERING_WEIGHT)
        is_readable = is_real_use(execution) and case_size(execution.case) < MAX_HIT_COUNT_CASE
        if len(own) and self._tests_left > 0 and is_readable:
            self._tests_left -= 1
            self.tests.append((execution.case, Claim(Behaviour(BehaviourKind.HIT_COUNT, "", detail=str(own[0])))))
