"""The interface between the fuzzing loop and a proposer. A proposer reads the corpus, but runs and stores nothing."""

import threading
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, TypeVar

from fuzzgen.proposers.candidate import Candidate, Verdict
from fuzzgen.target import FuzzTarget
from fuzzgen.view import TaskView

T = TypeVar("T")

# A generator that proposes cases with `verdicts = yield candidates`, any number of times, and then returns a T.
Proposals = Generator[Sequence[Candidate], Sequence[Verdict], T]


def drive(proposals: Proposals[T], evaluate: Callable[[Sequence[Candidate]], Sequence[Verdict]]) -> T:
    """Evaluates each batch that the generator yields, and sends it the verdicts. Returns what it returns."""
    try:
        candidates = next(proposals)
        while True:
            candidates = proposals.send(evaluate(candidates))
    except StopIteration as end:
        result: T = end.value
        return result
    finally:
        proposals.close()


class Proposer(Protocol):
    name: str  # the origin of its cases
    parallel: bool  # whether every job calls `propose`. Otherwise the proposer gets one thread, beside the jobs.
    uses_model: bool  # whether it calls a language model

    def propose(self) -> Proposals[str | None]:
        """Does one short round of work, and returns promptly once the budget is stopping.

        Returns None to be called again, or else a word for why it has finished.
        """
        ...


class ModelBudget(Protocol):
    """What a model may still use. Thread-safe."""

    stopping: threading.Event  # set when the work is over, for whatever reason

    def tokens_left(self) -> int | None:
        """Input plus output tokens. None means no limit."""
        ...

    def dollars_left(self) -> float: ...

    def charge(self, input_tokens: int, output_tokens: int, dollars: float) -> None:
        """Records a call to the model, and stores the total at once. A negative amount corrects an estimate."""
        ...


class Budget(ModelBudget, Protocol):
    """What is left of a task's budgets, which add up over its runs."""

    def take_runs(self, wanted: int) -> int:
        """Reserves up to `wanted` cases of the --runs budget, and returns how many were granted."""
        ...

    def occupy_job(self) -> AbstractContextManager[None]:
        """Pauses one job, so that a proposer which is not parallel can run cases without exceeding --jobs."""
        ...


class SurvivorSource(Protocol):
    """Supplies a model with the wrong programs that no test catches."""

    subject: str  # "mutants" or "rewrites"
    files: Mapping[str, Path]  # that the model may read beside the original's, by name

    def wait(self) -> bool:
        """Blocks until there are enough survivors to describe. Returns False if there will be none."""
        ...

    def describe(self) -> Iterator[str]:
        """Yields a text for each survivor that the model has not skipped, the most promising first."""
        ...

    def follow_up(self, verdict: Verdict) -> Proposals[Verdict]:
        """Tries a model's case on the survivors, and proposes it again if it kills one. Returns the final verdict."""
        ...


@dataclass(frozen=True)
class ProposerContext(TaskView):
    """Everything that a proposer is given."""

    target: FuzzTarget
    budget: Budget
    seed: int
    examples: bool  # whether `program.examples` may be read
    say: Callable[[str], None]  # shows the user a message
    suite_size: int | None = None  # what selection aims at. None if only line and branch coverage is wanted.
    survivors: SurvivorSource | None = None  # if given, the model aims at these in place of the gaps
