"""The cases that search mutates, and how it chooses among them. Nothing here looks at the clock."""

import itertools
import math
import random
import statistics
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from fuzzgen.case import case_size
from fuzzgen.coverage.model import Coverage
from fuzzgen.executor import Execution
from fuzzgen.feedback import CoverageFeedback, Features
from fuzzgen.harness import Case, Observation
from fuzzgen.interface.help_text import reports_unknown_option

T = TypeVar("T")

RARE_POINTS = 8  # a parent's rarity is judged by this many of its points
WORK_PER_RUN = 400_000  # counted edges that cost about as much as starting the program
BYTES_PER_RUN = 30_000


@dataclass
class Parent:
    """A case that search mutates."""

    execution: Execution
    rare: Features  # its points that were least often reached when it was added
    score: float  # higher for a small case that shows real use
    children: int = 0  # since the last one that was kept

    @property
    def case(self) -> Case:
        return self.execution.case

    @property
    def observation(self) -> Observation:
        return self.execution.observation


class ParentScheduler:
    """Favours a parent that reaches rarely seen code, shows real use, is cheap, and has had a kept child lately."""

    def __init__(self, points: int, rng: random.Random) -> None:
        self.parents: list[Parent] = []
        self._rng = rng
        self._seen = np.ones(points, dtype=np.int64)  # how many tries have reached each point
        self._best = np.full(points, -1, dtype=np.int32)  # the best parent that reaches each point
        self._best_score = np.zeros(points, dtype=np.float32)
        self._weights: list[float] = []
        self._recent_work = deque([0], maxlen=255)
        self._usual_work = 0

    def record_coverage(self, coverage: Coverage) -> None:
        self._seen[coverage.points] += 1
        self._recent_work.append(coverage.work)

    def cost(self, case: Case, work: int) -> float:
        """The cost in runs of a usual case, and at least 1, or errors that end at once would look best."""
        edges = WORK_PER_RUN * (len(case.steps) + case_size(case) / BYTES_PER_RUN) + work
        return max(edges / (WORK_PER_RUN + self._usual_work), 1.0)

    def add(self, execution: Execution, weight: float = 1.0) -> None:
        points = CoverageFeedback().features(execution)
        if not len(points):
            return
        score = weight * _usefulness(execution) / (1 + case_size(execution.case) / 400) ** 0.25
        rare = points[np.argsort(self._seen[points], kind="stable")[:RARE_POINTS]]
        better = points[self._best_score[points] < score]
        self._best[better] = len(self.parents)
        self._best_score[better] = score
        parent = Parent(execution, np.resize(rare, RARE_POINTS), score)
        self.parents.append(parent)
        self._weights.append((self._weights[-1] if self._weights else 0) + self._weigh([parent])[0])

    def pick(self) -> Parent:
        return self._rng.choices(self.parents, cum_weights=self._weights)[0]

    def reaching(self, point: int) -> Parent | None:
        return self.parents[self._best[point]] if self._best[point] >= 0 else None

    def update_weights(self) -> None:
        self._usual_work = statistics.median_low(self._recent_work)
        self._weights = list(itertools.accumulate(self._weigh(self.parents))) if self.parents else []

    def _weigh(self, parents: Sequence[Parent]) -> list[float]:
        rarity = (self._seen[np.array([parent.rare for parent in parents])] ** -0.5).sum(axis=1).tolist()
        return [
            rare * p.score / self.cost(p.case, p.execution.work) / (1 + p.children / 30)
            for rare, p in zip(rarity, parents, strict=True)
        ]


def is_real_use(execution: Execution) -> bool:
    """Whether a case is given some input, succeeds with a result, and says nothing on stderr."""
    last = execution.observation[-1]
    has_input = any(step.stdin for step in execution.case.steps) or bool(execution.case.files)
    return has_input and last.status == 0 and not last.stderr and bool(last.stdout or last.effects)


def _usefulness(execution: Execution) -> float:
    last = execution.observation[-1]
    if reports_unknown_option(last.stderr):
        return 0.05
    if is_real_use(execution):
        return 1.5
    return 1.0 if last.succeeded else 0.35


class Bandit(Generic[T]):
    """A multi-armed bandit. It weighs each arm by its recent gain for each run, to the power of `greed`."""

    MEMORY = 600.0  # runs of an arm, after which its older record counts for about a third
    FLOOR = 0.1  # of the mean weight is added to each, so that no arm is given up

    def __init__(self, rng: random.Random, greed: float = 1.0) -> None:
        self._rng = rng
        self._greed = greed
        self._records: dict[T, list[float]] = {}  # gain and cost
        self._weights: list[float] = []

    def add(self, arm: T, cost_of_a_gain: float) -> None:
        self._records[arm] = [1.0, cost_of_a_gain]
        self.update_weights()

    def remove(self, arm: T) -> None:
        del self._records[arm]
        self.update_weights()

    def pick(self) -> T:
        return self._rng.choices(self._arms, cum_weights=self._weights)[0]

    def record(self, arm: T, gain: float, cost: float) -> None:
        if record := self._records.get(arm):
            decay = math.exp(-cost / self.MEMORY)
            record[:] = record[0] * decay + gain, record[1] * decay + cost

    def update_weights(self) -> None:
        self._arms = list(self._records)
        weights = [((gain + 0.1) / cost) ** self._greed for gain, cost in self._records.values()]
        floor = self.FLOOR * sum(weights) / len(weights)
        self._weights = list(itertools.accumulate(weight + floor for weight in weights))
