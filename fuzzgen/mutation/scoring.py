"""Tries a sample of mutants against a suite. Each fate is stored at once, so an interrupted scoring resumes."""

import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

from fuzzgen.build.cache import digest
from fuzzgen.corpus import Kept
from fuzzgen.engine import Gate
from fuzzgen.mutation.arena import Arenas, NoMutant
from fuzzgen.mutation.mutants import Mutant

FATES_NOTE = "mutants"  # by id, each fate with what it rests on; all under the key of the subject
KILLED, SURVIVED = "killed", "survived"


class Scorer:
    def __init__(self, gate: Gate, arenas: Callable[[], Arenas], jobs: int) -> None:
        """`arenas` is called only when a fate is not known, as the first call takes a whole build."""
        self._gate, self._arenas, self._jobs, self._lock = gate, arenas, jobs, threading.Lock()
        self._fates: dict[str, list[str]] = gate.corpus.note(FATES_NOTE, {}).get(gate.subject.key, {})

    def score(
        self, mutants: Iterator[Mutant], wanted: int, tests: Sequence[Kept], progress: Callable[[Counter[str]], None]
    ) -> dict[Mutant, str]:
        """The fates of the first `wanted` mutants that count, and of those before them that do not."""
        fates, counts = dict[Mutant, str](), Counter[str]()
        pool = ThreadPoolExecutor(self._jobs)
        try:
            while wave := list(islice(mutants, wanted - counts[KILLED] - counts[SURVIVED])):
                if not all(self._known(mutant, tests) for mutant in wave):
                    self._arenas()  # on this thread, where Ctrl-C can stop it
                for mutant, fate in zip(wave, pool.map(lambda each: self.fate(each, tests), wave), strict=True):
                    fates[mutant] = fate
                    counts[fate] += 1
                    progress(counts)
        finally:
            pool.shutdown(cancel_futures=True)
        return fates

    def fate(self, mutant: Mutant, tests: Iterable[Kept]) -> str:
        """Only a survivor's binary is kept."""
        if known := self._known(mutant, tests := _reaching(mutant, tests)):
            return known
        with self._arenas().borrow() as arena:
            try:
                binary = arena.build(mutant)
            except NoMutant as reason:
                return self._record(mutant, str(reason), "")
            if killer := arena.first_to_fail(binary, tests):
                arena.discard(binary)
                return self._record(mutant, KILLED, killer.id)
        return self._record(mutant, SURVIVED, digest([test.id for test in tests]))

    def _known(self, mutant: Mutant, tests: Iterable[Kept]) -> str | None:
        """A kill holds while its test is there, and a survival while the same tests reach the line."""
        fate, basis = self._fates.get(mutant.id, (None, ""))
        ids = [test.id for test in _reaching(mutant, tests)]
        return fate if basis in ("", digest(ids), *ids) else None

    def _record(self, mutant: Mutant, fate: str, basis: str) -> str:
        with self._lock:
            self._fates[mutant.id] = [fate, basis]
            self._gate.corpus.set_note(FATES_NOTE, {self._gate.subject.key: self._fates})
        return fate


def _reaching(mutant: Mutant, tests: Iterable[Kept]) -> list[Kept]:
    return sorted((test for test in tests if mutant.point in test.points), key=lambda test: (test.work, test.id))
