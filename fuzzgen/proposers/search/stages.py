"""Runs a stage of search: a plan whose next cases depend on what the earlier ones did."""

from collections import deque
from collections.abc import Callable, Generator, Sequence
from functools import partial
from typing import TypeVar

from fuzzgen.executor import Execution
from fuzzgen.harness import Case
from fuzzgen.proposers.candidate import Candidate

T = TypeVar("T")

# A generator that runs cases with `executions = yield cases`, any number of times, and then returns a T.
# It yields a candidate in place of a case to claim a behaviour.
Stage = Generator[Sequence[Case | Candidate], Sequence[Execution], T]
StagedCase = tuple[Case | Candidate, Callable[[Execution], None]]


class StageRunner:
    """Hands out a stage's cases one at a time, so that they can share batches and jobs with mutations.

    The stage goes on when the executions of all its pending cases have been reported. Not thread-safe.
    """

    def __init__(self, stage: Stage[None]) -> None:
        self.finished = False
        self._stage = stage
        self._unsent: deque[tuple[int, Case | Candidate]] = deque()
        self._executions: dict[int, Execution] = {}
        self._expected: int | None = None  # None until the stage has started

    def next_case(self) -> StagedCase | None:
        """Returns a case, and the function to report its execution to. Returns None while there is no case to run."""
        while not self.finished and len(self._executions) == (self._expected or 0):
            self._advance()
        if not self._unsent:
            return None
        index, case = self._unsent.popleft()
        return case, partial(self._executions.__setitem__, index)

    def _advance(self) -> None:
        executions = [self._executions[index] for index in sorted(self._executions)]
        try:
            cases = next(self._stage) if self._expected is None else self._stage.send(executions)
        except StopIteration:
            self.finished = True
            return
        self._unsent = deque(enumerate(cases))
        self._executions = {}
        self._expected = len(cases)
