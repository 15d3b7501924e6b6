"""The seam between a run and whatever proposes its cases."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from fuzzgen.engine import Gate, Verdict
from fuzzgen.manual import Manual


class Funds(Protocol):
    """What a model may still use. Safe to use from several threads."""

    stopping: threading.Event  # set when the work is over, for whatever reason

    def tokens_left(self) -> int | None:
        """Input plus output tokens. None means no limit."""
        ...

    def dollars_left(self) -> float: ...

    def charge(self, input_tokens: int, output_tokens: int, dollars: float) -> None:
        """Books a model's call, and stores the total at once. Amounts may be negative, to correct an estimate."""
        ...


class Allowance(Funds, Protocol):
    """What is left of a task's budgets, which add up over its runs."""

    def taking_a_job(self) -> AbstractContextManager[None]:
        """For a proposer that is not parallel: one job rests while this lasts."""
        ...

    def take_runs(self, wanted: int) -> int:
        """Books up to `wanted` tries of a case, and says how many were granted."""
        ...


class Quarry(Protocol):
    """The mutants that no test tells from gold."""

    def wait(self) -> bool:
        """Until there are enough to describe. False if there will be none."""
        ...

    def describe(self) -> Iterator[str]:
        """One text for each that a model has not passed over, the most promising first."""
        ...

    def follow_up(self, verdict: Verdict) -> Verdict:
        """Keeps a case that gained no coverage after all, if it kills one of them."""
        ...


@dataclass(frozen=True)
class Brief:
    gate: Gate
    manual: Manual
    allowance: Allowance
    folder: Path  # the task's output folder
    seed: int
    examples: bool  # whether `program.examples` may be read
    say: Callable[[str], None]  # tells the user something, on a line of its own
    quarry: Quarry | None = None  # to be aimed at in place of the gaps


class Proposer(Protocol):
    """Offers cases to the gate, with its name as their origin. It supplies inputs, never expectations."""

    name: str
    parallel: bool  # whether every job may call `step` at once; otherwise it gets one thread, beside the jobs

    def step(self) -> str | None:
        """Does a short piece of work, and returns promptly once the allowance is stopping.

        Returns None to be called again, or else a word for why it has finished.
        """
        ...
