"""The cases that search mutates, and how it chooses among them. Nothing here looks at the clock."""

import itertools
import math
import random
import statistics
from collections import deque
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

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
SLOW_WORK = 20 * WORK_PER_RUN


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
        self._rare: list[Features] = []  # these three have an item for each parent
        self._scores: list[float] = []
        self._edges: list[float] = []
        self._recent_work = deque([0], maxlen=255)
        self._usual_work = 0

    @property
    def is_slow(self) -> bool:
        """Whether a usual case costs so much that a search may make only a few thousand."""
        return self._usual_work > SLOW_WORK

    def record_coverage(self, coverage: Coverage) -> None:
        self._seen[coverage.points] += 1
        self._recent_work.append(coverage.work)

    def cost(self, case: Case, work: int) -> float:
        """The cost in runs of a usual case, and at least 1, or errors that end at once would look best."""
        return max(_edges(case, work) / (WORK_PER_RUN + self._usual_work), 1.0)

    def add(self, execution: Execution, weight: float = 1.0) -> None:
        points = CoverageFeedback().features(execution)
        if not len(points):
            return
        score = weight * _usefulness(execution) / (1 + case_size(execution.case) / 400) ** 0.25
        rare = points[np.argsort(self._seen[points], kind="stable")[:RARE_POINTS]]
        score_per_cost = score / self.cost(execution.case, execution.work)
        better = points[self._best_score[points] < score_per_cost]
        self._best[better] = len(self.parents)
        self._best_score[better] = score_per_cost
        # In a large program, the points of thousands of parents would take gigabytes.
        parent = Parent(replace(execution, coverage=None), np.resize(rare, RARE_POINTS), score)
        self.parents.append(parent)
        self._rare.append(parent.rare)
        self._scores.append(score)
        self._edges.append(_edges(execution.case, execution.work))
        self._weights.append((self._weights[-1] if self._weights else 0) + float(self._weigh(first=-1)[0]))

    def pick(self) -> Parent:
        return self._rng.choices(self.parents, cum_weights=self._weights)[0]

    def reaching(self, point: int) -> Parent | None:
        return self.parents[self._best[point]] if self._best[point] >= 0 else None

    def update_weights(self) -> None:
        self._usual_work = statistics.median_low(self._recent_work)
        self._weights = self._weigh(first=0).cumsum().tolist() if self.parents else []

    def _weigh(self, first: int) -> NDArray[np.float64]:
        """Returns the weights of the parents from this position on."""
        rarity = (self._seen[np.array(self._rare[first:])] ** -0.5).sum(axis=1)
        costs = np.maximum(np.array(self._edges[first:]) / (WORK_PER_RUN + self._usual_work), 1.0)
        children = np.array([parent.children for parent in self.parents[first:]])
        return np.asarray(rarity * self._scores[first:] / costs / (1 + children / 30))


def _edges(case: Case, work: int) -> float:
    """The number of counted edges that would cost as much as running the case."""
    return WORK_PER_RUN * (len(case.steps) + case_size(case) / BYTES_PER_RUN) + work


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

    @property
    def has_choice(self) -> bool:
        return len(self._arms) > 1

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
