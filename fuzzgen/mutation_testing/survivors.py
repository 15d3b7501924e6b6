"""A set of surviving mutants, on which one case can be tried all at once."""

import random
import threading
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from fuzzgen.executor import Execution
from fuzzgen.mutation_testing.mutant_builder import Binary
from fuzzgen.mutation_testing.mutant_pool import MutantPool
from fuzzgen.mutation_testing.mutants import Mutant

MAX_UNSHARED = 4  # mutants with a binary of their own that one case is tried on


class Survivors:
    """Thread-safe. Every mutant in it has been built."""

    def __init__(self, pool: MutantPool, rng: random.Random, mutants: Iterable[Mutant] = ()) -> None:
        self.attempts = Counter[Mutant]()  # the cases that each has been tried on
        self._pool = pool
        self._rng = rng
        self._binaries: dict[Mutant, Binary] = {}
        self._lock = threading.Lock()
        for mutant in mutants:
            self.add(mutant)

    def __contains__(self, mutant: Mutant) -> bool:
        return mutant in self._binaries

    def snapshot(self) -> list[Mutant]:
        with self._lock:
            return list(self._binaries)

    def add(self, mutant: Mutant) -> None:
        binary = self._pool.builder.binary_of(mutant)
        with self._lock:
            self._binaries[mutant] = binary

    def remove(self, mutant: Mutant) -> None:
        with self._lock:
            self._binaries.pop(mutant, None)

    def remove_killed_by(self, test: Execution) -> None:
        for mutant in self.killed_by(test):
            self.remove(mutant)

    def is_killed_by(self, mutant: Mutant, execution: Execution) -> bool:
        return self._pool.runner.differs(self._pool.builder.binary_of(mutant), [mutant], execution)

    def killed_by(self, execution: Execution) -> Iterator[Mutant]:
        """Yields survivors that the case kills, and leaves them in the set.

        Two mutants of one line may exclude or cancel each other, so each line gets a random one.
        """
        with self._lock:
            built = list(self._binaries.items())
        reached = execution.coverage.points if execution.coverage else np.zeros(0, np.intp)
        is_reached = np.isin([mutant.point for mutant, _ in built], reached)
        candidates = [built[index] for index in np.flatnonzero(is_reached)]
        self._rng.shuffle(candidates)
        by_binary: dict[Binary, dict[int, Mutant]] = defaultdict(dict)
        for mutant, binary in candidates:
            by_binary[binary][mutant.point] = mutant
        unshared = [binary for binary in by_binary if not binary.numbers]
        for binary in by_binary.keys() - unshared[MAX_UNSHARED:]:
            mutants = list(by_binary[binary].values())
            self.attempts.update(mutants)
            yield from self._pool.runner.killed_among(binary, mutants, execution)
