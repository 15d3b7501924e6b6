"""Tries a sample of mutants against a suite. Each fate is stored at once, so an interrupted scoring resumes."""

import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

from fuzzgen.build.cache import digest
from fuzzgen.corpus import CorpusEntry, MetadataKey
from fuzzgen.mutation_testing.mutant_runner import MutantRunner, NoMutant
from fuzzgen.mutation_testing.mutants import Mutant
from fuzzgen.pool import Pool
from fuzzgen.view import TaskView

# By the key of the target and then by mutant id: its fate, and the tests that the fate depends on.
FATES = MetadataKey[dict[str, dict[str, list[str]]]]("mutants", dict[str, dict[str, list[str]]], "{}")
KILLED, SURVIVED = "killed", "survived"


class Scorer:
    def __init__(self, view: TaskView, runners: Callable[[], Pool[MutantRunner]], jobs: int) -> None:
        """`runners` is called only when a fate is not known, as the first call takes a whole build."""
        self._view, self._runners, self._jobs, self._lock = view, runners, jobs, threading.Lock()
        self._fates: dict[str, list[str]] = view.corpus.metadata.get(FATES).get(view.target.key, {})

    def score(
        self,
        mutants: Iterator[Mutant],
        wanted: int,
        tests: Sequence[CorpusEntry],
        progress: Callable[[Counter[str]], None],
    ) -> dict[Mutant, str]:
        """The fates of the first `wanted` mutants that count, and of those before them that do not."""
        fates, counts = dict[Mutant, str](), Counter[str]()
        pool = ThreadPoolExecutor(self._jobs)
        try:
            while wave := list(islice(mutants, wanted - counts[KILLED] - counts[SURVIVED])):
                if not all(self._known(mutant, tests) for mutant in wave):
                    self._runners()  # on this thread, where Ctrl-C can stop it
                for mutant, fate in zip(wave, pool.map(lambda each: self.fate(each, tests), wave), strict=True):
                    fates[mutant] = fate
                    counts[fate] += 1
                    progress(counts)
        finally:
            pool.shutdown(cancel_futures=True)
        return fates

    def fate(self, mutant: Mutant, tests: Iterable[CorpusEntry]) -> str:
        """Only a survivor's binary is kept."""
        if known := self._known(mutant, tests := _reaching(mutant, tests)):
            return known
        with self._runners().borrow() as runner:
            try:
                binary = runner.build(mutant)
            except NoMutant as reason:
                return self._record(mutant, str(reason), "")
            if killer := runner.first_to_fail(binary, tests):
                runner.discard(binary)
                return self._record(mutant, KILLED, killer.id)
        return self._record(mutant, SURVIVED, digest([test.id for test in tests]))

    def _known(self, mutant: Mutant, tests: Iterable[CorpusEntry]) -> str | None:
        """A kill holds while its test is there, and a survival while the same tests reach the line."""
        fate, basis = self._fates.get(mutant.id, (None, ""))
        ids = [test.id for test in _reaching(mutant, tests)]
        return fate if basis in ("", digest(ids), *ids) else None

    def _record(self, mutant: Mutant, fate: str, basis: str) -> str:
        with self._lock:
            self._fates[mutant.id] = [fate, basis]
            self._view.corpus.metadata.set(FATES, {self._view.target.key: self._fates})
        return fate


def _reaching(mutant: Mutant, tests: Iterable[CorpusEntry]) -> list[CorpusEntry]:
    return sorted((test for test in tests if mutant.point in test.points), key=lambda test: (test.work, test.id))
