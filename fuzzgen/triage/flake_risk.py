"""Decides how many deflaking runs a case gets, from what is known of its code and of the cases before it."""

import threading
from collections import Counter
from collections.abc import Mapping, Sequence
from enum import Enum, auto

from pyroaring import BitMap

from fuzzgen.executor import Execution
from fuzzgen.executor.conditions import DEFLAKE_RUNS
from fuzzgen.feedback import to_bitmap
from fuzzgen.triage.questions import RandomSources

SCREENING_RUNS = 2
GO_RUNS = 52  # Go flips a small map's order one run in eight, which this many miss one time in 1,036
LOW_RISK_RERUNS = 3  # enough to try each machine once
TRUSTED_RERUNS = 5  # with the instrumented and screening runs, a coin toss passes these one time in 128 or fewer
EXPENSIVE_WORK = 5_000_000  # executed edges, or several milliseconds. Below this, fewer runs would save little.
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
            if reruns > TRUSTED_RERUNS:
                self._distrusted.add(sources)


def _points(execution: Execution) -> BitMap:
    return to_bitmap(execution.coverage.points) if execution.coverage else BitMap()


def suspects(stored: Mapping[str, BitMap], flaky: Sequence[BitMap]) -> list[str]:
    """Returns the ids of the stored cases that reach suspect code, the most suspect first."""
    flakes = Counter(point for points in flaky for point in points)
    flaked = BitMap(flakes)
    shared = {id: points & flaked for id, points in stored.items()}
    passes = Counter(point for points in shared.values() for point in points)
    shares = {point: flakes[point] / (flakes[point] + count) for point, count in passes.items()}
    suspect_code = BitMap(point for point, share in shares.items() if share >= SUSPECT_SHARE)
    scores = {id: sum(shares[point] for point in points & suspect_code) for id, points in shared.items()}
    return sorted((id for id, score in scores.items() if score), key=lambda id: -scores[id])
