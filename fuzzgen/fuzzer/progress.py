"""Progress reports from a run."""

from dataclasses import dataclass
from typing import Self

from fuzzgen.coverage.model import Share


@dataclass(frozen=True)
class Status:
    """Progress, with coverage from the raw counters. The official tool's figures come when the run ends."""

    task: str
    phase: str
    lines: Share
    branches: Share
    cases: int
    runs: int  # executions of any binary, since this process began the task
    done: float | None = None  # how far the phase has got, from 0 to 1
    dollars: float | None = None  # None without a model, or where its price is unknown
    tokens: int | None = None
    detail: str = ""  # shown in place of the other figures, if given

    @classmethod
    def starting(cls, task: str) -> Self:
        return cls(task, "building", Share(0, 0), Share(0, 0), 0, 0)


class Watcher:
    """Receives progress, and by default ignores it. Override either method. Any thread of a run may call them."""

    def say(self, message: str) -> None:
        """Called with each message for the user."""

    def show(self, status: Status) -> None:
        """Called with the current status, a few times a second."""
