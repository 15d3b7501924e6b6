"""Runs cases on mutants, one at a time or many at once."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from fuzzgen.corpus import CorpusEntry
from fuzzgen.executor import Execution
from fuzzgen.harness import Program
from fuzzgen.harness.formats import DEFAULT_HARNESS
from fuzzgen.mutation_testing.mutant_builder import Binary
from fuzzgen.mutation_testing.mutants import Mutant
from fuzzgen.mutation_testing.schemata import SWITCH_VARIABLE, switch_value
from fuzzgen.pool import Pool
from fuzzgen.sandbox import Mount, ReplayRequest, SandboxSpec, Worker
from fuzzgen.target import FuzzTarget

# A mutant that takes this much longer than the original is taken to hang.
TIMEOUT_FACTOR = 10
MIN_TIMEOUT = 0.3  # seconds
SEARCH_TIMEOUT_SHARE = 0.25


class MutantRunner:
    """Thread-safe."""

    def __init__(self, target: FuzzTarget, binaries: Path) -> None:
        self._target = target
        self._binaries = Mount(binaries, "/opt/mutants")
        spec = SandboxSpec((self._binaries, *target.reads), target.assets)
        self._workers = Pool(lambda: Worker(target.sandbox, spec))
        self._seconds: dict[str, float] = {}  # that each test takes with no mutant active, by id
        self._left_out: set[tuple[str, str]] = set()  # the names of binaries, each with the id of a test

    def close(self) -> None:
        self._workers.close()

    def fails_unchanged(self, binary: Binary, test: CorpusEntry) -> bool:
        """Runs a test with no mutant active, and notes how long it takes."""
        differs, seconds = self._run(self._program(binary, ()), test.execution)
        self._seconds[test.id] = max(seconds, self._seconds.get(test.id, 0))
        return differs

    def leave_out(self, binary: Binary, tests: Iterable[CorpusEntry]) -> None:
        self._left_out.update((binary.name, test.id) for test in tests)

    def timed(self, test: CorpusEntry) -> Execution:
        """A test that has not been timed is taken to be as slow as the slowest that has."""
        seconds = self._seconds.get(test.id) or max(self._seconds.values(), default=self._target.task.program.timeout)
        return replace(test.execution, seconds=seconds)

    def first_to_fail(self, binary: Binary, mutant: Mutant, tests: Iterable[CorpusEntry]) -> CorpusEntry | None:
        tests = (test for test in tests if (binary.name, test.id) not in self._left_out)
        return next((test for test in tests if self.differs(binary, [mutant], self.timed(test))), None)

    def differs(self, binary: Binary, active: Collection[Mutant], expected: Execution, is_search: bool = False) -> bool:
        """Whether the binary, with these mutants active, would fail the case as a test.

        Search waits less for a mutant that seems to hang.
        """
        program = self._program(binary, active)
        timeout = (MIN_TIMEOUT + TIMEOUT_FACTOR * expected.seconds) * (SEARCH_TIMEOUT_SHARE if is_search else 1)
        max_output = min(expected.ample_output, program.max_output)
        return self._run(replace(program, timeout=min(timeout, program.timeout), max_output=max_output), expected)[0]

    def killed_among(self, binary: Binary, mutants: Sequence[Mutant], expected: Execution) -> Iterator[Mutant]:
        """Yields mutants that the case kills. It runs all at once, and halves only a set that changes the result.

        It misses one that another hides, so it is for search, and never for a score.
        """
        if not self.differs(binary, mutants, expected, is_search=True):
            return
        if binary.numbers and self.differs(binary, (), expected, is_search=True):  # the case itself is unsteady
            return
        pending = [mutants]  # sets that change the result
        while pending:
            suspects = pending.pop()
            if len(suspects) == 1:
                yield suspects[0]
                continue
            halves = (suspects[: len(suspects) // 2], suspects[len(suspects) // 2 :])
            pending += (half for half in halves if self.differs(binary, half, expected, is_search=True))

    def _program(self, binary: Binary, active: Collection[Mutant]) -> Program:
        program = self._target.program(f"{self._target.sandbox.locate(self._binaries)}/{binary.name}")
        if not binary.numbers:
            return program
        switch = switch_value((binary.numbers[mutant] for mutant in active), binary.switch_length)
        return replace(program, env={**program.env, SWITCH_VARIABLE.encode(): switch})

    def _run(self, program: Program, expected: Execution) -> tuple[bool, float]:
        case = expected.as_test
        with self._workers.borrow() as worker:
            (run,) = worker.replay(ReplayRequest(program, [case]))
        normalize = DEFAULT_HARNESS.normalize
        return normalize(case, run.observation, program) != normalize(case, expected.observation, program), run.seconds
