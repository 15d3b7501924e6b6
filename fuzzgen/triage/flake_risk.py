"""Decides how many deflaking runs a case gets, from what is known of its code and of the cases before it."""

import threading
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from enum import Enum, auto

import numpy as np
from numpy.typing import NDArray
from pyroaring import BitMap

from fuzzgen.executor import Execution
from fuzzgen.executor.conditions import DEFLAKE_RUNS
from fuzzgen.feedback import to_bitmap, to_features
from fuzzgen.triage.questions import RandomSources

SCREENING_RUNS = 2
GO_RUNS = 52  # Go flips a small map's order one run in eight, which this many miss one time in 1,036
LOW_RISK_RERUNS = 3  # enough to try each machine once
TRUSTED_RERUNS = 5  # with the instrumented and screening runs, a coin toss passes these one time in 128 or fewer
EXPENSIVE_WORK = 5_000_000  # executed edges, or several milliseconds. Below this, fewer runs would save little.
# A flake that took N runs to show has a chance of about 1 in N. This many times N runs miss it one time in 1,000.
RUNS_PER_LATEST_FLAKE = 7
MAX_RERUNS = 500
CASES_BEFORE_TRUST = 16
SUSPECT_SHARE = 0.1  # code is suspect if this share of the cases that reach it flaked


class Risk(Enum):
    """What the caller knows of a case's chance to flake."""

    LOW = auto()  # it runs only code that fully deflaked cases run too
    NORMAL = auto()
    HIGH = auto()  # it resembles a case that flaked


class FlakeHistory:
    """What triage has seen of one program's flakes. Thread-safe."""

    def __init__(self) -> None:
        self._flaked = BitMap()
        self._latest_flake = 0  # the most reruns that it has taken for one to show
        self._steady = BitMap()  # the points of cases that passed every run
        self._steady_cases: Counter[RandomSources | None] = Counter()
        self._distrusted: set[RandomSources | None] = {None}
        self._lock = threading.Lock()

    def reruns(self, execution: Execution, risk: Risk, sources: RandomSources | None, language: str) -> int:
        """The number of runs after screening. `sources` is None unless the case may get fewer runs for being expensive.

        It gets fewer once enough cases that used the same random sources have passed every run.
        """
        full = (GO_RUNS if language == "go" else DEFLAKE_RUNS) - SCREENING_RUNS
        with self._lock:
            if risk is Risk.HIGH and not execution.case.is_live:  # so many runs of a live one would take too long
                return max(2 * full, min(RUNS_PER_LATEST_FLAKE * self._latest_flake, MAX_RERUNS))
            if risk is Risk.HIGH or _points(execution).intersect(self._flaked - self._steady):
                return 2 * full
            if risk is Risk.LOW:
                return LOW_RISK_RERUNS
            is_trusted = sources not in self._distrusted and self._steady_cases[sources] >= CASES_BEFORE_TRUST
        return TRUSTED_RERUNS if is_trusted else full

    def record_pass(self, execution: Execution, sources: RandomSources | None, reruns: int) -> None:
        if reruns > TRUSTED_RERUNS:
            with self._lock:
                self._steady |= _points(execution)
                self._steady_cases[sources] += 1

    def record_flake(self, execution: Execution, sources: RandomSources | None = None, reruns: int = 0) -> None:
        """A flake that fewer runs would have missed ends the trust in its sources."""
        with self._lock:
            self._flaked |= _points(execution)
            self._latest_flake = max(self._latest_flake, reruns)
            if reruns > TRUSTED_RERUNS:
                self._distrusted.add(sources)


def likely_runs(execution: Execution) -> int:
    """The runs that a case with new code will get, if no case flakes."""
    return SCREENING_RUNS + TRUSTED_RERUNS if execution.work >= EXPENSIVE_WORK else DEFLAKE_RUNS


def _points(execution: Execution) -> BitMap:
    return to_bitmap(execution.coverage.points) if execution.coverage else BitMap()


def suspects(stored: Mapping[str, BitMap], flaky: Sequence[BitMap]) -> list[str]:
    """Returns the ids of the stored cases that reach suspect code, the most suspect first."""
    flaked = BitMap().union(BitMap(), *flaky)
    if not flaked:
        return []
    flakes = _times_reached(flaky, flaked)
    shares = flakes / np.maximum(flakes + _times_reached(stored.values(), flaked), 1)
    suspect_code = to_bitmap((shares >= SUSPECT_SHARE).nonzero()[0])
    scores = {id: shares[to_features(points & suspect_code)].sum() for id, points in stored.items()}
    return sorted((id for id, score in scores.items() if score), key=lambda id: -scores[id])


def _times_reached(cases: Iterable[BitMap], among: BitMap) -> NDArray[np.int64]:
    """By the number of each point."""
    counts = np.zeros(among.max() + 1, np.int64)
    for points in cases:
        counts[to_features(points & among)] += 1
    return counts
