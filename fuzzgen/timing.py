"""Measures the time spent in each stage of a command, for `--verbose`."""

import logging
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

logger = logging.getLogger(__name__)


class StageTimes:
    """Totals over all threads, so they can add up to more than the time that has passed. Thread-safe."""

    def __init__(self) -> None:
        self._seconds: dict[str, float] = defaultdict(float)
        self._calls: Counter[str] = Counter()
        self._lock = threading.Lock()

    @contextmanager
    def measure(self, stage: str) -> Iterator[None]:
        started = time.perf_counter()
        try:
            yield
        finally:
            with self._lock:
                self._seconds[stage] += time.perf_counter() - started
                self._calls[stage] += 1

    def log(self) -> None:
        with self._lock:
            for stage, seconds in self._seconds.items():
                logger.info("time in %s: %.2f s (%d calls)", stage, seconds, self._calls[stage])
