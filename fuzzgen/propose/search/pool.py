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
from fuzzgen.engine.novelty import Numbers
from fuzzgen.replay import Case, Observation
from fuzzgen.toolchains.coverage import Reading

T = TypeVar("T")

RARE_POINTS = 8  # that stand for a parent when its rarity is judged
WORK_PER_RUN = 400_000  # counted edges that cost about as much as starting the program
BYTES_PER_RUN = 30_000


@dataclass
class Parent:
    case: Case
    observation: Observation
    rare: Numbers
    merit: float
    work: int
    children: int = 0  # since the last one that gained anything


class Pool:
    """Favours a parent that reaches rarely seen code, succeeds, is cheap, and has not been barren for long."""

    def __init__(self, points: int, rng: random.Random) -> None:
        self.parents: list[Parent] = []
        self._rng = rng
        self._seen = np.ones(points, dtype=np.int64)  # how many tries have reached each point
        self._nearest = np.full(points, -1, dtype=np.int32)  # the best parent that reaches each point
        self._nearest_merit = np.zeros(points, dtype=np.float32)
        self._weights: list[float] = []
        self._recent_work = deque([0], maxlen=255)
        self._usual_work = 0

    def saw(self, reading: Reading) -> None:
        self._seen[reading.points] += 1
        self._recent_work.append(reading.work)

    def cost(self, case: Case, work: int) -> float:
        """In runs of a usual case. A cheaper one counts as usual, or errors that end at once would look best."""
        edges = WORK_PER_RUN * (len(case.steps) + case_size(case) / BYTES_PER_RUN) + work
        return max(edges / (WORK_PER_RUN + self._usual_work), 1.0)

    def add(self, case: Case, observation: Observation, points: Numbers, work: int) -> None:
        if not len(points):
            return
        merit = (1.0 if observation[-1].succeeded else 0.35) / (1 + case_size(case) / 400) ** 0.25
        rare = points[np.argsort(self._seen[points], kind="stable")[:RARE_POINTS]]
        better = points[self._nearest_merit[points] < merit]
        self._nearest[better], self._nearest_merit[better] = len(self.parents), merit
        self.parents.append(parent := Parent(case, observation, np.resize(rare, RARE_POINTS), merit, work))
        self._weights.append((self._weights[-1] if self._weights else 0) + self._weigh([parent])[0])

    def pick(self) -> Parent:
        return self._rng.choices(self.parents, cum_weights=self._weights)[0]

    def reaching(self, point: int) -> Parent | None:
        return self.parents[self._nearest[point]] if self._nearest[point] >= 0 else None

    def reweigh(self) -> None:
        self._usual_work = statistics.median_low(self._recent_work)
        self._weights = list(itertools.accumulate(self._weigh(self.parents))) if self.parents else []

    def _weigh(self, parents: Sequence[Parent]) -> list[float]:
        rarity = (self._seen[np.array([parent.rare for parent in parents])] ** -0.5).sum(axis=1).tolist()
        return [
            rare * p.merit / self.cost(p.case, p.work) / (1 + p.children / 30)
            for rare, p in zip(rarity, parents, strict=True)
        ]


class Bandit(Generic[T]):
    """Chooses each arm by its recent yield, to the power of `greed`, and never gives one up."""

    MEMORY = 600.0  # runs of an arm, after which its older record counts for about a third
    FLOOR = 0.1  # of the mean weight

    def __init__(self, rng: random.Random, greed: float = 1.0) -> None:
        self._rng, self._greed = rng, greed
        self._records: dict[T, list[float]] = {}  # gain and cost
        self._weights: list[float] = []

    def add(self, arm: T, cost_of_a_gain: float) -> None:
        self._records[arm] = [1.0, cost_of_a_gain]
        self.reweigh()

    def remove(self, arm: T) -> None:
        del self._records[arm]
        self.reweigh()

    def pick(self) -> T:
        return self._rng.choices(self._arms, cum_weights=self._weights)[0]

    def record(self, arm: T, gain: float, cost: float) -> None:
        if record := self._records.get(arm):
            kept = math.exp(-cost / self.MEMORY)
            record[:] = record[0] * kept + gain, record[1] * kept + cost

    def reweigh(self) -> None:
        self._arms = list(self._records)
        weights = [((gain + 0.1) / cost) ** self._greed for gain, cost in self._records.values()]
        floor = self.FLOOR * sum(weights) / len(weights)
        self._weights = list(itertools.accumulate(weight + floor for weight in weights))
