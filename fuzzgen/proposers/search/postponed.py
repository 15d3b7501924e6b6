"""In a large program most seeds reach something new, and triage cannot keep up. The largest gains then go first."""

import heapq
import itertools

from fuzzgen.executor import Execution
from fuzzgen.feedback import CoverageFeedback, CoverageMap, Features
from fuzzgen.harness import Case
from fuzzgen.proposers.candidate import Verdict
from fuzzgen.triage import RefusalReason

KEPT_WITHOUT_LIMIT = 200
LARGE_PROGRAM = 50_000  # points. It has a least gain from the start, in proportion to its size.
POINTS_PER_FIRST_GAIN = 2_000
RUNS_PER_TRIAGE = 25  # Triage costs about this many runs, so it gets half of the time.
RISE = 1.05  # of the least gain, with each case that is triaged
MAX_POSTPONED = 5_000


class Postponed:
    """Sets the least gain for which a case is triaged, and holds the cases that have less until it has fallen."""

    def __init__(self, coverage: CoverageMap) -> None:
        self._coverage = coverage
        points = len(coverage.wanted)
        self._level = points / POINTS_PER_FIRST_GAIN if points > LARGE_PROGRAM else 1.0
        self._triaged = KEPT_WITHOUT_LIMIT if points > LARGE_PROGRAM else 0
        self._heap: list[tuple[int, int, Case, Features]] = []  # the largest gain first, with the new features
        self._held: set[bytes] = set()  # the same features
        self._order = itertools.count()

    @property
    def min_gain(self) -> int:
        """In lines and branches."""
        return int(self._level)

    def record_runs(self, count: int) -> None:
        self._level = max(self._level / RISE ** (count / RUNS_PER_TRIAGE), 1.0)

    def observe(self, verdict: Verdict, min_gain: int) -> None:
        """`min_gain` is that of the verdict's candidate."""
        self.record_runs(1)
        if verdict.lines or verdict.branches:
            self._triaged += 1
            self._level *= RISE if self._triaged > KEPT_WITHOUT_LIMIT else 1
        elif min_gain > 1 and verdict.reason is RefusalReason.NO_GAIN:
            self._hold_if_new(verdict.execution, min_gain)

    def next_case(self) -> Case | None:
        """Returns one whose gain is large enough by now."""
        while self._heap and -self._heap[0][0] >= self.min_gain:
            _, order, case, features = heapq.heappop(self._heap)
            self._held.discard(features.tobytes())
            still_new = self._coverage.novel(features)
            if len(still_new) >= self.min_gain:
                return case
            if len(still_new):
                heapq.heappush(self._heap, (-len(still_new), order, case, still_new))
        return None

    def _hold_if_new(self, execution: Execution, min_gain: int) -> None:
        new = self._coverage.novel(CoverageFeedback().features(execution))
        if not 0 < len(new) < min_gain or new.tobytes() in self._held:
            return
        if len(self._heap) >= MAX_POSTPONED:
            self._heap = heapq.nsmallest(MAX_POSTPONED // 2, self._heap)
            self._held = {features.tobytes() for *_, features in self._heap}
        self._held.add(new.tobytes())
        heapq.heappush(self._heap, (-len(new), next(self._order), execution.case, new))
