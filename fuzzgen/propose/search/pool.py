"""The cases that search mutates, and how it chooses among them. Nothing here looks at the clock."""

import itertools
import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from fuzzgen.case import case_size
from fuzzgen.engine.novelty import Numbers
from fuzzgen.replay import Case, Observation

T = TypeVar("T")

RARE_POINTS = 8  # that stand for a parent when its rarity is judged
WORK_PER_RUN = 400_000  # counted edges that cost about as much as starting the program
BYTES_PER_RUN = 30_000


def cost(case: Case, work: int) -> float:
    """In runs of the cheapest case."""
    return len(case.steps) + work / WORK_PER_RUN + case_size(case) / BYTES_PER_RUN


@dataclass
class Parent:
    case: Case
    observation: Observation
    rare: Numbers
    merit: float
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

    def saw(self, points: Numbers) -> None:
        self._seen[points] += 1

    def add(self, case: Case, observation: Observation, points: Numbers, work: int) -> None:
        if not len(points):
            return
        merit = (1.0 if observation[-1].status == 0 else 0.35) / cost(case, work) / (1 + case_size(case) / 400) ** 0.25
        rare = points[np.argsort(self._seen[points], kind="stable")[:RARE_POINTS]]
        better = points[self._nearest_merit[points] < merit]
        self._nearest[better], self._nearest_merit[better] = len(self.parents), merit
        self.parents.append(parent := Parent(case, observation, np.resize(rare, RARE_POINTS), merit))
        self._weights.append((self._weights[-1] if self._weights else 0) + self._weigh([parent])[0])

    def pick(self) -> Parent:
        return self._rng.choices(self.parents, cum_weights=self._weights)[0]

    def reaching(self, point: int) -> Parent | None:
        return self.parents[self._nearest[point]] if self._nearest[point] >= 0 else None

    def reweigh(self) -> None:
        self._weights = list(itertools.accumulate(self._weigh(self.parents))) if self.parents else []

    def _weigh(self, parents: Sequence[Parent]) -> list[float]:
        rarity = (self._seen[np.array([parent.rare for parent in parents])] ** -0.5).sum(axis=1).tolist()
        return [rare * p.merit / (1 + p.children / 30) for rare, p in zip(rarity, parents, strict=True)]


class Bandit(Generic[T]):
    """Chooses each arm in proportion to its recent yield, and never gives one up."""

    PRIOR_COST = 60.0  # an untried arm is taken to gain once in this many runs
    MEMORY = 0.9  # of its record that an arm keeps at each reweighing
    FLOOR = 0.12  # of the mean yield

    def __init__(self, arms: Sequence[T], rng: random.Random) -> None:
        self._arms, self._rng = list(arms), rng
        self._gains, self._costs = dict.fromkeys(arms, 1.0), dict.fromkeys(arms, self.PRIOR_COST)
        self.reweigh()

    def pick(self) -> T:
        return self._rng.choices(self._arms, cum_weights=self._weights)[0]

    def record(self, arm: T, gain: float, cost: float) -> None:
        self._gains[arm] += gain
        self._costs[arm] += cost

    def reweigh(self) -> None:
        yields = [self._gains[arm] / self._costs[arm] for arm in self._arms]
        floor = self.FLOOR * sum(yields) / len(yields)
        self._weights = list(itertools.accumulate(value + floor for value in yields))
        for arm in self._arms:
            self._gains[arm] = self._gains[arm] * self.MEMORY + 0.005
            self._costs[arm] = self._costs[arm] * self.MEMORY + 1
