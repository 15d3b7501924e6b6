"""What format 2 adds to a step and to its outcome."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ..v1 import replay as v1
from .actions import Action
from .screen import Awaited, Screen

FORMAT = 2


@dataclass(frozen=True)
class Step(v1.Step):
    terminal: tuple[int, int] | None = None  # its columns and rows
    actions: tuple[Action, ...] = ()
    # The screens that a test expects. They say when to go on, and are no part of the inputs.
    awaited: tuple[Awaited, ...] = field(default=(), compare=False)


@dataclass(frozen=True)
class Outcome(v1.Outcome):
    """A step at a terminal has screens in place of stdout and stderr. If it had to be stopped, its status is 0."""

    screens: tuple[Screen, ...] = ()  # the first one, and one after each action for as long as the program ran
    left: tuple[str, ...] = ()  # what a program that ended did not restore, such as "raw mode"

    @property
    def running(self) -> bool:
        return bool(self.screens) and self.screens[-1].running

    @property
    def shown(self) -> bytes:
        """What a user saw as the result: stdout, or the text of the screens."""
        if not self.screens:
            return self.stdout
        traits = (" ".join(values) + "\n" for screen in self.screens for _, values in screen.traits if values)
        return "".join([*(screen.text for screen in self.screens), *traits]).encode()


@dataclass(frozen=True)
class Case(v1.Case):
    steps: tuple[Step, ...] = (Step(),)

    @property
    def has_terminal(self) -> bool:
        return any(step.terminal for step in self.steps)

    def awaiting(self, screens: Sequence[Sequence[Awaited]]) -> Case:
        """The same case, which waits for the given screens of each step. Without them it waits until all is quiet."""
        if not self.has_terminal:
            return self
        padded = [*screens, *[()] * len(self.steps)]
        return replace(
            self, steps=tuple(replace(s, awaited=tuple(a)) for s, a in zip(self.steps, padded, strict=False))
        )

    def expecting(self, observation: Observation) -> Case:
        return self.awaiting([[Awaited.of(screen) for screen in outcome.screens] for outcome in observation])


Observation = tuple[Outcome, ...]


def without_styles(observation: Observation) -> Observation:
    """For grading on text alone."""
    return tuple(replace(each, screens=tuple(map(Screen.without_styles, each.screens))) for each in observation)
