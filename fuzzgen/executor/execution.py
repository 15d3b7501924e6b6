"""The result of running a case, and the interface of whatever runs it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from fuzzgen.coverage.model import Coverage
from fuzzgen.harness import Case, Observation, Outcome

MIN_AMPLE_OUTPUT = 1 << 20  # bytes


@dataclass(frozen=True)
class Execution:
    """A case, and what one binary did with it."""

    case: Case
    observation: Observation = ()  # an outcome for each step that ran
    coverage: Coverage | None = None  # None if the binary is not instrumented, or wrote no counters
    seconds: float = 0.0
    crash: Outcome | None = None  # the first step that ended in a signal or a panic
    lingered: bool = False  # whether a process outlived the case
    harness_error: str = ""  # why fuzzgen could not run the case, if it could not
    killed_parent: bool = False  # whether it killed the process that started it
    is_forked: bool = False  # whether a fork server ran it, whose observation may differ from the harness's

    @property
    def as_test(self) -> Case:
        """The case with the guidance of this observation: what to wait for, and how to normalize the result."""
        return self.case.expecting(self.observation)

    @property
    def ample_output(self) -> int:
        """A limit on the bytes that another binary writes for this case, past which it surely differs."""
        streams = sum(len(outcome.stdout) + len(outcome.stderr) for outcome in self.observation)
        streams += sum(each.max_size for outcome in self.observation for each in outcome.rules.encoded)
        files = sum(len(entry.data) for outcome in self.observation for entry in outcome.effects.values() if entry)
        return MIN_AMPLE_OUTPUT + 4 * (streams + files)

    @property
    def work(self) -> int:
        """The number of executed edges, which measures cost without a clock."""
        return self.coverage.work if self.coverage else 0


class Executor(Protocol):
    """Runs cases on the instrumented binary. Thread-safe."""

    def run_batch(self, cases: Sequence[Case]) -> list[Execution]:
        """Runs many cases quickly, and gives up early on one that is slow or prints much."""
        ...

    def run(self, case: Case, timeout: float | None = None) -> Execution:
        """Runs one case under the task's own limits, or with a shorter `timeout` in seconds."""
        ...
