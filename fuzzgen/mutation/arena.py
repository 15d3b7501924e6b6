"""Where one job builds mutants and runs cases on them."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from queue import SimpleQueue

from fuzzgen.build.rebuilding import Rebuilder
from fuzzgen.build.sources import Snapshot
from fuzzgen.corpus import Kept
from fuzzgen.engine import Subject
from fuzzgen.errors import FuzzgenError
from fuzzgen.mutation.mutants import Mutant
from fuzzgen.replay import Case, Observation, comparable
from fuzzgen.sandbox import Mount, Replay, Room, Worker

UNBUILT, SAME = "does not compile", "same binary"


class NoMutant(Exception):
    """The change gives no other program, so it does not count. The text says why."""


class Arena:
    """Not thread-safe. Binaries are shared with the other arenas, by name."""

    def __init__(self, subject: Subject, source: Snapshot, home: Path, binaries: Mount) -> None:
        home.mkdir()
        self._subject, self._binaries = subject, binaries
        self._rebuilder = Rebuilder(subject.task, source, home, subject.sandbox)
        self._worker = Worker(subject.sandbox, Room((binaries, *subject.reads), subject.assets))

    def close(self) -> None:
        self._rebuilder.worker.close()
        self._worker.close()

    def prepare(self, tests: Iterable[Kept], say: Callable[[str], None]) -> None:
        """Proves that the tests pass without a mutant, or every mutant would seem to be killed."""
        self._rebuilder.prepare(say)
        name = self._store(self._rebuilder.home.name, self._rebuilder.unchanged)
        if failed := self.first_to_fail(name, tests):
            raise FuzzgenError(
                f"the unchanged source, built again, fails the test {failed.id}: retire it, and run again"
            )

    def build(self, mutant: Mutant) -> str:
        """The name of its binary, which stays until it is discarded. Raises NoMutant."""
        name = f"{hash(mutant):x}".lstrip("-")
        if (self._binaries.source / name).exists():
            return name
        binary = self._rebuilder.with_change(mutant.file, mutant.source)
        if binary is None or binary == self._rebuilder.unchanged:
            raise NoMutant(SAME if binary else UNBUILT)
        return self._store(name, binary)

    def discard(self, binary: str) -> None:
        (self._binaries.source / binary).unlink(missing_ok=True)

    def first_to_fail(self, binary: str, tests: Iterable[Kept]) -> Kept | None:
        return next((test for test in tests if self.differs(binary, test.case, test.observation)), None)

    def differs(self, binary: str, case: Case, expected: Observation, seconds: float | None = None) -> bool:
        """Whether the binary would fail this as a test, with `seconds` for a step if they are given."""
        program = self._subject.program(f"{self._subject.sandbox.locate(self._binaries)}/{binary}")
        (run,) = self._worker.replay(Replay(replace(program, timeout=seconds or program.timeout), [case]))
        return comparable(case, run.observation, program) != comparable(case, expected, program)

    def _store(self, name: str, binary: bytes) -> str:
        (self._binaries.source / name).write_bytes(binary)
        (self._binaries.source / name).chmod(0o755)
        return name


class Arenas:
    """One for each job, lent to whichever thread asks."""

    def __init__(self, subject: Subject, source: Snapshot, folder: Path, jobs: int) -> None:
        binaries = Mount(folder / "binaries", "/opt/mutants")
        binaries.source.mkdir()
        binaries.source.chmod(0o755)
        self.all = [Arena(subject, source, folder / f"job-{job}", binaries) for job in range(jobs)]
        self._idle: SimpleQueue[Arena] = SimpleQueue()
        for arena in self.all:
            self._idle.put(arena)

    def close(self) -> None:
        for arena in self.all:
            arena.close()

    @contextmanager
    def borrow(self) -> Iterator[Arena]:
        arena = self._idle.get()
        try:
            yield arena
        finally:
            self._idle.put(arena)
