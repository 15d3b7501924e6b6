"""Finds the survivors among many mutants, a few hundred at a time, while search works on those that are known."""

import random
import threading
import time
from collections.abc import Iterator, Sequence

from fuzzgen.corpus import CorpusEntry
from fuzzgen.executor import Execution
from fuzzgen.mutation_testing.mutant_builder import InvalidMutant
from fuzzgen.mutation_testing.mutant_pool import MutantPool
from fuzzgen.mutation_testing.mutants import Mutant
from fuzzgen.mutation_testing.survivors import Survivors

ROUND_SIZE = 400  # mutants that share a binary
QUICK_TESTS = 6  # that each is first tried on alone. Most are killed by one of them.
TIME_SHARE = 0.4  # of the time since it began, while there are survivors to work on
MAX_SURVIVORS = 400  # Running more at once too often changes a result that none of them changes alone.


class Discovery:
    """Thread-safe. It adds to `survivors`, and makes room there by dropping those that search has tried most."""

    def __init__(
        self,
        pool: MutantPool,
        tests: Sequence[CorpusEntry],
        mutants: Sequence[Mutant],
        survivors: Survivors,
        rng: random.Random,
    ) -> None:
        self.finished = False
        self._pool = pool
        self._tests = list(map(pool.runner.timed, tests))
        self._survivors = survivors
        self._rng = rng
        self._steps = self._all_steps(mutants)
        self._started = time.monotonic()
        self._seconds = 0.0
        self._lock = threading.Lock()

    def add_test(self, test: Execution) -> None:
        self._tests.append(test)

    def advance_if_due(self) -> bool:
        """Does a short piece of work, unless it has had its share or another thread is at it. Says whether it did."""
        started = time.monotonic()
        has_had_its_share = self._seconds > TIME_SHARE * (started - self._started) and self._survivors.snapshot()
        if self.finished or has_had_its_share or not self._lock.acquire(blocking=False):
            return False
        try:
            self.finished = not next(self._steps, False)
            self._seconds += time.monotonic() - started
        finally:
            self._lock.release()
        return True

    def _all_steps(self, mutants: Sequence[Mutant]) -> Iterator[bool]:
        shared = list(filter(self._pool.builder.is_known, mutants))
        alone = [mutant for mutant in mutants if not self._pool.builder.is_known(mutant)]
        for start in range(0, len(shared), ROUND_SIZE):
            yield from self._round(shared[start : start + ROUND_SIZE])
        for mutant in alone:
            yield from self._round([mutant])

    def _round(self, mutants: Sequence[Mutant]) -> Iterator[bool]:
        """Each mutant gets a few tests, and then all that are left get each test."""
        left = Survivors(self._pool, self._rng)
        for mutant in mutants:
            if self._survives_quick_tests(mutant):
                left.add(mutant)
            yield True
        for test in self._tests:
            left.remove_killed_by(test)
            yield True
        most_tried = sorted(self._survivors.snapshot(), key=self._survivors.attempts.__getitem__, reverse=True)
        for mutant in most_tried[: max(len(most_tried) + len(left.snapshot()) - MAX_SURVIVORS, 0)]:
            self._survivors.remove(mutant)
        for mutant in mutants:
            if mutant in left:
                self._survivors.add(mutant)
            else:
                self._pool.builder.discard(mutant)

    def _survives_quick_tests(self, mutant: Mutant) -> bool:
        try:
            binary = self._pool.builder.binary_of(mutant)
        except InvalidMutant:
            return False
        reaching = [test for test in self._tests if test.coverage and mutant.point in test.coverage]
        chosen = self._rng.sample(reaching, min(QUICK_TESTS, len(reaching)))
        return not any(self._pool.runner.differs(binary, [mutant], test, is_search=True) for test in chosen)
