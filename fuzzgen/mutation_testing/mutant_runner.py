"""Builds mutants and runs cases on them. Each job has its own runner."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from fuzzgen.build.rebuilder import Rebuilder
from fuzzgen.build.sources import Snapshot
from fuzzgen.corpus import CorpusEntry
from fuzzgen.errors import FuzzgenError
from fuzzgen.harness import Case, Observation
from fuzzgen.harness.formats import DEFAULT_HARNESS
from fuzzgen.mutation_testing.mutants import Mutant
from fuzzgen.sandbox import Mount, ReplayRequest, SandboxSpec, Worker
from fuzzgen.target import FuzzTarget

DOES_NOT_COMPILE = "does not compile"
SAME_BINARY = "same binary"


class InvalidMutant(Exception):
    """The mutant does not compile or gives the same binary, so it is not scored. The message says which."""


class MutantRunner:
    """Builds and runs mutants. Not thread-safe. All runners share one folder of binaries."""

    def __init__(self, target: FuzzTarget, source: Snapshot, home: Path, binaries: Mount) -> None:
        home.mkdir()
        self._target = target
        self._binaries = binaries
        self._rebuilder = Rebuilder(target.task, source, home, target.sandbox)
        self._worker = Worker(target.sandbox, SandboxSpec((binaries, *target.reads), target.assets))

    def close(self) -> None:
        self._rebuilder.worker.close()
        self._worker.close()

    def prepare(self, tests: Iterable[CorpusEntry], say: Callable[[str], None]) -> None:
        """Builds the unchanged source and checks that the tests pass on it.

        Otherwise every mutant would seem killed.
        """
        self._rebuilder.prepare(say)
        name = self._store(self._rebuilder.home.name, self._rebuilder.unchanged)
        if failed := self.first_to_fail(name, tests):
            raise FuzzgenError(
                f"the unchanged source, built again, fails the test {failed.id}: retire it, and run again"
            )

    def build(self, mutant: Mutant) -> str:
        """Builds the mutant and returns its binary's name, which is valid until `discard`. Raises `InvalidMutant`."""
        name = f"{hash(mutant):x}".lstrip("-")
        if (self._binaries.source / name).exists():
            return name
        binary = self._rebuilder.build_with_change(mutant.file, mutant.source)
        if binary is None or binary == self._rebuilder.unchanged:
            raise InvalidMutant(SAME_BINARY if binary else DOES_NOT_COMPILE)
        return self._store(name, binary)

    def discard(self, binary: str) -> None:
        (self._binaries.source / binary).unlink(missing_ok=True)

    def first_to_fail(self, binary: str, tests: Iterable[CorpusEntry]) -> CorpusEntry | None:
        return next((test for test in tests if self.differs(binary, test.case, test.observation)), None)

    def differs(self, binary: str, case: Case, expected: Observation, seconds: float | None = None) -> bool:
        """Returns whether the binary fails this case as a test. `seconds` overrides the timeout of a step."""
        program = self._target.program(f"{self._target.sandbox.locate(self._binaries)}/{binary}")
        (run,) = self._worker.replay(ReplayRequest(replace(program, timeout=seconds or program.timeout), [case]))
        return DEFAULT_HARNESS.failure(case, expected, run.observation, program) is not None

    def _store(self, name: str, binary: bytes) -> str:
        (self._binaries.source / name).write_bytes(binary)
        (self._binaries.source / name).chmod(0o755)
        return name


def make_runners(target: FuzzTarget, source: Snapshot, folder: Path, jobs: int) -> list[MutantRunner]:
    """Makes a runner for each job, below `folder`."""
    binaries = Mount(folder / "binaries", "/opt/mutants")
    binaries.source.mkdir()
    binaries.source.chmod(0o755)
    return [MutantRunner(target, source, folder / f"job-{job}", binaries) for job in range(jobs)]
