"""Runs chosen cases on one rewrite, and minimizes and groups those on which it differs."""

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from fuzzgen.case import case_id
from fuzzgen.differential.groups import Group, Groups, Mismatch
from fuzzgen.differential.profile import Profile
from fuzzgen.differential.rewrite import Rewrite
from fuzzgen.differential.spectrum import CaseQueue, Spectrum
from fuzzgen.differential.symptom import SELF_EXPLANATORY, Kind, Symptom, find_symptom
from fuzzgen.executor import Execution
from fuzzgen.feedback.noise import may_differ_by_chance
from fuzzgen.harness import Observation
from fuzzgen.harness.formats import DEFAULT_HARNESS
from fuzzgen.triage.host_leaks import holds_the_time

FAILURES_GROUPED_AT_ONCE = 3
MAX_FULL_TIMEOUTS = 2  # after which a run that exceeds the short timeout is taken to hang
MINIMIZING_RUNS = 24
MINIMIZING_RUNS_FOR_MESSAGE = 6
EXPENSIVE = frozenset({Kind.HANG, Kind.FLOOD, Kind.FLAKY})  # to reproduce, so their cases are not minimized

# Takes an execution, a predicate and a number of runs. Returns the smallest execution found that satisfies it.
Minimizer = Callable[[Execution, Callable[[Execution], bool], int], Execution]


class Comparison:
    """Thread-safe."""

    def __init__(
        self, rewrite: Rewrite, slots: int, profile: Callable[[Execution], Profile], minimize: Minimizer
    ) -> None:
        self.rewrite = rewrite
        self.seconds = 0.0  # spent on cases from the queue
        self.passes: dict[str, bool] = {}  # whether it passed each case that was compared, by id
        self._profile = profile
        self._minimize = minimize
        self._spectrum = Spectrum(slots)
        self._queue = CaseQueue(self._spectrum)
        self._groups = Groups(self._spectrum)
        self._known_messages: dict[bytes, str] = {}
        self._full_timeouts = 0
        self._failed_tests = 0
        self._lock = threading.Lock()

    @property
    def has_work(self) -> bool:
        return bool(self._queue)

    @property
    def hangs_often(self) -> bool:
        return self._full_timeouts >= MAX_FULL_TIMEOUTS

    def groups(self) -> Sequence[Group]:
        with self._lock:
            return self._groups.merged()

    def offer(self, execution: Execution, profile: Profile) -> None:
        with self._lock:
            self._queue.push(execution, profile)

    def grade(self, test: Execution) -> Mismatch | None:
        """Runs a test of the suite. The first failures are grouped at once, and the others if there is time."""
        profile = self._profile(test)
        mismatch = self.compare(test, profile)
        self.passes[case_id(test.case)] = mismatch is None
        with self._lock:
            self._spectrum.record_run(profile)
            self._failed_tests += mismatch is not None
            is_early = self._failed_tests <= FAILURES_GROUPED_AT_ONCE
        if mismatch and is_early and mismatch.symptom.kind not in EXPENSIVE:
            self._group(mismatch)
        elif mismatch:
            self.offer(test, profile)
        return mismatch

    def run_next(self) -> None:
        started = time.monotonic()
        with self._lock:
            queued = self._queue.pop() if self._queue else None
        if queued and not self.passes.get(case_id(queued[0].case)):
            self.examine(*queued)
        self.seconds += time.monotonic() - started

    def examine(self, execution: Execution, profile: Profile) -> tuple[Symptom | None, bool]:
        """Runs a case, and groups it if the rewrite differs. Returns the symptom, and whether its group is new."""
        with self._lock:
            self._spectrum.record_run(profile)
        mismatch = self.compare(execution, profile)
        self.passes[case_id(execution.case)] = mismatch is None
        return (None, False) if mismatch is None else self._group(mismatch)

    def _group(self, mismatch: Mismatch) -> tuple[Symptom, bool]:
        with self._lock:
            group = self._groups.find(mismatch)
            if group and not _is_due_for_check(group):
                group.cases += 1
                group.ids.add(case_id(mismatch.execution.case))
                return mismatch.symptom, False
        minimized = self._minimized(mismatch)
        with self._lock:
            return minimized.symptom, self._groups.add(mismatch, minimized)

    def compare(self, execution: Execution, profile: Profile) -> Mismatch | None:
        actual = self.rewrite.run(execution)
        if actual[-1].fault == "hang" and not self.hangs_often:
            actual = self.rewrite.run(execution, is_patient=True)
            self._full_timeouts += actual[-1].fault == "hang"
        return self._judge(execution, profile, actual)

    def _judge(self, execution: Execution, profile: Profile, actual: Observation) -> Mismatch | None:
        case = execution.case
        expected = DEFAULT_HARNESS.normalize(case, execution.observation, self.rewrite.program)
        actual = DEFAULT_HARNESS.normalize(case, actual, self.rewrite.program)
        symptom = find_symptom(case, expected, actual, self._known_messages)
        if symptom and self._may_differ_by_chance(execution, expected, actual):
            symptom = None
        with self._lock:
            self._spectrum.record_result(profile, passed=symptom is None)
        return Mismatch(execution, profile, actual, symptom) if symptom else None

    def _may_differ_by_chance(self, execution: Execution, expected: Observation, actual: Observation) -> bool:
        """A case that has not been triaged has no masks yet. It is excused if the original printed the present time."""
        is_triaged = any(outcome.rules for outcome in expected)
        return not is_triaged and may_differ_by_chance(expected, actual) and holds_the_time(execution)

    def _minimized(self, mismatch: Mismatch) -> Mismatch:
        """Returns a smaller case with the same symptom. If a second run differs from the first, that is the symptom."""
        if mismatch.symptom.kind in EXPENSIVE:
            return mismatch
        again = self.compare(mismatch.execution, mismatch.profile)
        if again is None or again.actual != mismatch.actual:
            return replace(mismatch, symptom=Symptom(Kind.FLAKY))
        best = mismatch

        def still_differs(attempt: Execution) -> bool:
            nonlocal best
            actual = self.rewrite.run(attempt)
            smaller = self._judge(attempt, self._profile(attempt), actual)
            if smaller and smaller.symptom == mismatch.symptom:
                best = smaller
            return best is smaller

        runs = MINIMIZING_RUNS_FOR_MESSAGE if mismatch.symptom.kind in SELF_EXPLANATORY else MINIMIZING_RUNS
        self._minimize(mismatch.execution, still_differs, runs)
        return best


def _is_due_for_check(group: Group) -> bool:
    """Minimizing a group's 2nd, 4th, 8th and later cases gives it more examples, and finds another cause within it."""
    return group.first.symptom.kind not in SELF_EXPLANATORY and (group.cases + 1).bit_count() == 1
