"""Counts how often each feature has been in a case that a rewrite passed, and in one that it failed."""

import heapq
import itertools
import math

import numpy as np

from fuzzgen.differential.profile import Profile
from fuzzgen.executor import Execution

MAX_QUEUE = 3_000
MAX_RESCORED = 200  # for one choice


class Spectrum:
    """Not thread-safe."""

    def __init__(self, slots: int) -> None:
        self._runs = np.zeros(slots, np.float32)
        self._passes = np.zeros(slots, np.float32)
        self._failures = np.zeros(slots, np.float32)

    def record_run(self, profile: Profile) -> None:
        for features, _ in profile.families:
            self._runs[features] += 1

    def record_result(self, profile: Profile, passed: bool) -> None:
        (self._passes if passed else self._failures)[profile.causes] += 1

    def priority(self, profile: Profile) -> float:
        """High for a case with features that have seldom been tried, and low if one of them usually fails."""
        novelty = sum(weight * math.sqrt(((1 + self._runs[slots]) ** -3).sum()) for slots, weight in profile.families)
        failures = self._failures[profile.causes]
        likely_known = (failures / (failures + self._passes[profile.causes] + 1)).max(initial=0)
        return float(profile.quality * novelty * (1 - likely_known) ** 2)

    def most_suspicious(self, profile: Profile) -> int:
        """The feature of a failing case that the fewest passing cases have, and then the most failing ones."""
        causes = profile.causes
        return int(causes[np.lexsort((-self._failures[causes], self._passes[causes]))[0]])


class CaseQueue:
    """The cases that wait to be run on a rewrite. A priority mostly falls, so it is computed again only at the top."""

    def __init__(self, spectrum: Spectrum) -> None:
        self._spectrum = spectrum
        self._heap: list[tuple[float, int, Execution, Profile]] = []
        self._order = itertools.count()

    def __bool__(self) -> bool:
        return bool(self._heap)

    def push(self, execution: Execution, profile: Profile) -> None:
        heapq.heappush(self._heap, (-self._spectrum.priority(profile), next(self._order), execution, profile))
        if len(self._heap) > 2 * MAX_QUEUE:
            self._heap = heapq.nsmallest(MAX_QUEUE, self._heap)

    def pop(self) -> tuple[Execution, Profile]:
        for _ in range(MAX_RESCORED):
            _, order, execution, profile = self._heap[0]
            heapq.heapreplace(self._heap, (-self._spectrum.priority(profile), order, execution, profile))
            if self._heap[0][1] == order:
                break
        return heapq.heappop(self._heap)[2:]
