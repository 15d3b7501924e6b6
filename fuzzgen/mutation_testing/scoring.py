"""Runs a suite on a sample of mutants. Each mutant's status is stored at once, so interrupted scoring can resume."""

import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

from fuzzgen.build.cache import digest
from fuzzgen.corpus import CorpusEntry, MetadataKey
from fuzzgen.mutation_testing.mutant_runner import InvalidMutant, MutantRunner
from fuzzgen.mutation_testing.mutants import Mutant
from fuzzgen.pool import Pool
from fuzzgen.view import TaskView

# Each mutant's status and the tests that it depends on, by target key and then by mutant id.
MUTANT_STATUSES = MetadataKey[dict[str, dict[str, list[str]]]]("mutants", dict[str, dict[str, list[str]]], "{}")
KILLED = "killed"
SURVIVED = "survived"


class Scorer:
    def __init__(self, view: TaskView, runners: Callable[[], Pool[MutantRunner]], jobs: int) -> None:
        """`runners` is called only when a status is not stored, because its first call takes a whole build."""
        self._view = view
        self._runners = runners
        self._jobs = jobs
        self._lock = threading.Lock()
        self._statuses: dict[str, list[str]] = view.corpus.metadata.get(MUTANT_STATUSES).get(view.target.key, {})

    def score(
        self,
        mutants: Iterator[Mutant],
        wanted: int,
        tests: Sequence[CorpusEntry],
        progress: Callable[[Counter[str]], None],
    ) -> dict[Mutant, str]:
        """Scores mutants until `wanted` are killed or survive.

        Returns their statuses, and those of the invalid mutants met on the way.
        """
        statuses = dict[Mutant, str]()
        counts = Counter[str]()
        pool = ThreadPoolExecutor(self._jobs)
        try:
            while batch := list(islice(mutants, wanted - counts[KILLED] - counts[SURVIVED])):
                if not all(self._stored_status(mutant, tests) for mutant in batch):
                    self._runners()  # build on this thread, where Ctrl-C can interrupt it
                for mutant, status in zip(batch, pool.map(lambda each: self.classify(each, tests), batch), strict=True):
                    statuses[mutant] = status
                    counts[status] += 1
                    progress(counts)
        finally:
            pool.shutdown(cancel_futures=True)
        return statuses

    def classify(self, mutant: Mutant, tests: Iterable[CorpusEntry]) -> str:
        """Returns the mutant's status, building and testing it if necessary. Only a survivor's binary is kept."""
        tests = _tests_reaching(mutant, tests)
        if known := self._stored_status(mutant, tests):
            return known
        with self._runners().borrow() as runner:
            try:
                binary = runner.build(mutant)
            except InvalidMutant as reason:
                return self._record(mutant, str(reason), "")
            if killer := runner.first_to_fail(binary, tests):
                runner.discard(binary)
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
    return sorted((test for test in tests if mutant.point in test.points), key=lambda test: (test.work, test.id))
