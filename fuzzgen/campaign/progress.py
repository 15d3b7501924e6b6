"""What a run tells whoever is watching."""

from dataclasses import dataclass
from typing import Self

from fuzzgen.toolchains.coverage import Share


@dataclass(frozen=True)
class Status:
    """The fast figures, which steer a run. The official ones come at its end."""

    task: str
    phase: str
    lines: Share
    branches: Share
    cases: int
    runs: int  # of either binary, since this process began the task
    done: float | None = None  # how far the phase has got, from 0 to 1
    dollars: float | None = None  # None without a model, or where its price is unknown
    tokens: int | None = None
    detail: str = ""  # a figure of the phase's own

    @classmethod
    def starting(cls, task: str) -> Self:
        return cls(task, "building", Share(0, 0), Share(0, 0), 0, 0)


class Watcher:
    """Watches in silence. Override either method to hear from a run, on any of its threads."""

    def say(self, message: str) -> None:
        """An event worth a line of its own."""

    def show(self, status: Status) -> None:
        """The state of things, a few times a second."""
