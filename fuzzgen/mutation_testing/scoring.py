"""Runs a suite on a sample of mutants. Each mutant's status is stored at once, so interrupted scoring can resume."""

import math
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache

from fuzzgen.build.cache import digest
from fuzzgen.corpus import CorpusEntry, MetadataKey
from fuzzgen.mutation_testing.mutant_builder import InvalidMutant
from fuzzgen.mutation_testing.mutant_pool import MutantPool
from fuzzgen.mutation_testing.mutants import Mutant
from fuzzgen.view import TaskView

# Each mutant's status and the tests that it depends on, by target key and then by mutant id.
MUTANT_STATUSES = MetadataKey[dict[str, dict[str, list[str]]]]("mutants", dict[str, dict[str, list[str]]], "{}")
KILLED = "killed"
SURVIVED = "survived"
WORK_PER_RUN = 400_000  # counted edges that cost about as much as starting the program
SPARE_MUTANTS = 1.5  # this many times the wanted number are built together, as some will not compile


class Scorer:
    def __init__(self, view: TaskView, pool: Callable[[], MutantPool], jobs: int) -> None:
        """`pool` is called only when a status is not stored, because its first call takes a whole build."""
        self._view = view
        self._pool = pool
        self._require_sound_build = cache(lambda: pool().require_sound_build())
        self._jobs = jobs
        self._lock = threading.Lock()
        self._statuses: dict[str, list[str]] = view.corpus.metadata.get(MUTANT_STATUSES).get(view.target.key, {})

    def score(
        self,
        mutants: Sequence[Mutant],
        wanted: int,
        tests: Sequence[CorpusEntry],
        progress: Callable[[Counter[str]], None],
    ) -> dict[Mutant, str]:
        """Scores mutants until `wanted` are killed or survive.

        Returns their statuses, and those of the invalid mutants met on the way.
        """
        statuses = dict[Mutant, str]()
        counts = Counter[str]()
        offered = 0  # to a shared binary
        threads = ThreadPoolExecutor(self._jobs)
        try:
            while batch := mutants[len(statuses) :][: wanted - counts[KILLED] - counts[SURVIVED]]:
                # Builds start on this thread, where Ctrl-C can interrupt them.
                unknown = [mutant for mutant in batch if not self._stored_status(mutant, tests)]
                if unknown and len(statuses) + len(batch) > offered:
                    offered = len(statuses) + math.ceil(SPARE_MUTANTS * wanted)
                    ahead = mutants[len(statuses) : offered]
                    self._pool().build_together(each for each in ahead if not self._stored_status(each, tests))
                if not all(self._pool().builder.is_known(mutant) for mutant in unknown):
                    self._require_sound_build()
                results = threads.map(lambda each: self.classify(each, tests), batch)
                for mutant, status in zip(batch, results, strict=True):
                    statuses[mutant] = status
                    counts[status] += 1
                    progress(counts)
        finally:
            threads.shutdown(cancel_futures=True)
        return statuses

    def classify(self, mutant: Mutant, tests: Iterable[CorpusEntry]) -> str:
        """Returns the mutant's status, building and testing it if necessary. Only a survivor's binary is kept."""
        tests = _tests_reaching(mutant, tests)
        if known := self._stored_status(mutant, tests):
            return known
        pool = self._pool()
        try:
            binary = pool.builder.binary_of(mutant)
        except InvalidMutant as reason:
            return self._record(mutant, str(reason), "")
        if killer := pool.runner.first_to_fail(binary, mutant, tests):
            pool.builder.discard(mutant)
            return self._record(mutant, KILLED, killer.id)
        return self._record(mutant, SURVIVED, digest([test.id for test in tests]))

    def _stored_status(self, mutant: Mutant, tests: Iterable[CorpusEntry]) -> str | None:
        """Returns the stored status if it is still valid.

        A kill is valid while the killing test exists, and a survival while the same tests reach the line.
        """
        status, depends_on = self._statuses.get(mutant.id, (None, ""))
        ids = [test.id for test in _tests_reaching(mutant, tests)]
        return status if depends_on in ("", digest(ids), *ids) else None

    def _record(self, mutant: Mutant, status: str, depends_on: str) -> str:
        with self._lock:
            self._statuses[mutant.id] = [status, depends_on]
            self._view.corpus.metadata.set(MUTANT_STATUSES, {self._view.target.key: self._statuses})
        return status


def _tests_reaching(mutant: Mutant, tests: Iterable[CorpusEntry]) -> list[CorpusEntry]:
    """Cheap tests come first. Those of about the same cost are mixed, as similar tests kill the same mutants."""
    reaching = (test for test in tests if mutant.point in test.points)
    return sorted(reaching, key=lambda test: (test.work // WORK_PER_RUN, test.id))
