"""The timeout for cases that run in batches. It follows the program's speed, down and up."""

import statistics
import threading
from collections.abc import Sequence

MIN_SECONDS = 0.1  # what search finds within this is also fair to a rewrite in a slower language
MEDIAN_FACTOR = 6  # leaves room for a program that is slow to start, or a machine that is busy
SLOW_CASE_FACTOR = 2
DECAY = 0.8  # each timeout lowers the raised limit by this factor, so repeated hangs cost at most five times that limit


class AdaptiveTimeout:
    """A multiple of the median run, or more while slower cases are known to finish. Thread-safe.

    The median alone cannot rise again when usage errors are quick and valid cases are slow. So the 1st, 2nd, 4th, 8th
    and so on that time out are retried with more time, and one that then finishes raises the timeout.
    """

    def __init__(self, task_timeout: float, scale: float = 1.0) -> None:
        """`scale` multiplies the timeout, for a run whose result should depend less on the clock."""
        self.usual_seconds = 0.0  # the median of the last batch that mostly finished
        self._task_timeout = task_timeout
        self._scale = scale
        self._from_median = task_timeout / 2
        self._from_slow_cases = 0.0
        self._timeouts = 0
        self._lock = threading.Lock()

    @property
    def seconds(self) -> float:
        return min(max(self._from_median, self._from_slow_cases), self._task_timeout)

    @property
    def is_initial(self) -> bool:
        return self._from_median == self._task_timeout / 2

    def record_batch(self, durations: Sequence[float], timeout: float) -> None:
        """Records a batch that ran under `timeout`."""
        median = statistics.median_low(durations)
        if median < timeout:
            self.usual_seconds = median
            self._from_median = max(MIN_SECONDS, MEDIAN_FACTOR * median) * self._scale

    def expect_hangs(self) -> None:
        """A server or a full-screen program seldom ends by itself, so no median may ever lower the first timeout."""
        if self.is_initial:
            self._from_median = MIN_SECONDS * self._scale

    def record_timeout(self) -> bool:
        """Records a case that timed out. Returns whether to retry it with more time."""
        with self._lock:
            self._from_slow_cases *= DECAY
            self._timeouts += 1
            return self._timeouts.bit_count() == 1

    def record_finished(self, seconds: float) -> None:
        """Records a case that was given more time, and finished."""
        with self._lock:
            self._from_slow_cases = max(self._from_slow_cases, SLOW_CASE_FACTOR * seconds)
