"""Behaviours: named parts of a program's interface and input that a case exercises. Control cases confirm them."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import NamedTuple

from fuzzgen.case import case_id
from fuzzgen.executor import Execution, Executor
from fuzzgen.feedback.noise import may_differ_by_chance
from fuzzgen.harness import Case, Mask, Observation, Outcome, to_name
from fuzzgen.interface import Command, Interface
from fuzzgen.interface.help_text import reports_unknown_option

CACHED_CONTROLS = 500
MAX_OPTIONS = 6  # of one case, whose effects are looked for


class BehaviourKind(StrEnum):
    """In the order in which selection takes them."""

    COMMAND = "command"  # a subcommand, or the program itself, succeeds
    OPTION = "option"  # one spelling of an option changes the result
    VALUE = "value"  # a named value, a unit, or a number at which the result changes
    SYNTAX = "syntax"  # a way to write an option, such as --name=value or -abc
    INPUT = "input"  # a class of input, with no option
    ERROR = "error"  # a bad value or a bad input is rejected
    OPTION_INPUT = "option-input"  # a class of input, with an option
    PAIR = "pair"  # two options together, including one that overrides the other
    SCREEN = "screen"  # an action at a terminal changes one kind of screen into another
    EXCHANGE = "exchange"  # a kind of request, response or change to a file has a result of its own
    HIT_COUNT = "hit-count"  # a region of the code runs, or runs more often than before


class Behaviour(NamedTuple):
    kind: BehaviourKind
    command: str  # the words of the subcommand
    option: str = ""
    detail: str = ""


@dataclass(frozen=True)
class Claim:
    """A behaviour that a case is said to have, with the control cases that would prove it."""

    behaviour: Behaviour
    differs_from: tuple[Case, ...] = ()  # each must give another observation
    same_as: Case | None = None  # it must give the same one


def is_clean_success(observation: Observation) -> bool:
    """Whether the last step exits with 0 and has a result, and no argument parser complained."""
    last = observation[-1]
    return last.status == 0 and bool(last.shown or last.effects) and not reports_unknown_option(last.stderr)


class BehaviourFeedback:
    """Proves claims by running their controls. Thread-safe."""

    def __init__(self, executor: Executor, interface: Callable[[], Interface]) -> None:
        """`interface` returns what is known so far, as search may learn more."""
        self.interface = interface
        self._executor = executor
        self._controls: OrderedDict[str, Observation] = OrderedDict()
        self._lock = threading.Lock()

    def prove(self, execution: Execution, claims: Iterable[Claim]) -> frozenset[Behaviour]:
        """Returns the behaviours whose claims hold. An error must fail, and any other behaviour must succeed."""
        return frozenset(
            claim.behaviour
            for claim in claims
            if _ends_as_claimed(execution.observation, claim.behaviour.kind)
            and all(self._is_same(execution, control) is False for control in claim.differs_from)
            and (claim.same_as is None or self._is_same(execution, claim.same_as))
        )

    def claims_of(self, case: Case) -> Iterator[Claim]:
        """The claims that any case can make: its command works, and each option of its last step has an effect."""
        interface = self.interface()
        args = case.steps[-1].args
        command, start = interface.locate(args)
        if not any(to_name(arg) in ("--help", "-h") for arg in args):
            yield Claim(Behaviour(BehaviourKind.COMMAND, command.name))
        parts = ((interface.root, range(start)), (command, range(start, len(args))))
        uses = [(owner, *use) for owner, positions in parts for use in options_in(args, positions, owner)]
        for owner, name, span in uses[:MAX_OPTIONS]:
            without = (*args[: span.start], *args[span.stop :])
            control = replace(case, steps=(*case.steps[:-1], replace(case.steps[-1], args=without)))
            yield Claim(Behaviour(BehaviourKind.OPTION, owner.name, name), (control,))

    def _is_same(self, execution: Execution, control: Case) -> bool | None:
        """Returns None if the control could not be run. A difference that may be chance must be repeatable."""
        observation = self._observe(control)
        if observation is None:
            return None
        own = execution.observation
        if observation != own and any(map(_is_masked, own)):
            return self._executor.run(control.expecting(own)).observation == own
        if observation == own or not may_differ_by_chance(observation, own):
            return observation == own
        before, again, after = (self._executor.run(each).observation for each in (control, execution.case, control))
        return before != after or before == again

    def _observe(self, control: Case) -> Observation | None:
        """Returns None if the control could not be run, as it then proves nothing."""
        id = case_id(control)
        with self._lock:
            if id in self._controls:
                self._controls.move_to_end(id)
                return self._controls[id]
        execution = self._executor.run(control)
        if execution.harness_error:
            return None
        observation = execution.observation
        with self._lock:
            self._controls[id] = observation
            if len(self._controls) > CACHED_CONTROLS:
                self._controls.popitem(last=False)
        return observation


def _is_masked(outcome: Outcome) -> bool:
    """Whether triage has left out a part of it. An animation is masked in every run."""
    return bool(outcome.rules) or any(screen.mask != Mask() and not screen.moving for screen in outcome.screens)


def _ends_as_claimed(observation: Observation, kind: BehaviourKind) -> bool:
    """An option such as --verbose or --test may have its whole effect on stderr, or on the exit status."""
    last = observation[-1]
    if kind is BehaviourKind.ERROR:
        return last.status != 0
    if kind is BehaviourKind.SCREEN:
        return bool(last.screens)
    if kind is BehaviourKind.EXCHANGE:
        return bool(last.messages or last.progress) or is_clean_success(observation)
    if kind is BehaviourKind.OPTION:
        return (last.status == 0 or not (last.stderr or last.screens)) and not reports_unknown_option(last.stderr)
    return is_clean_success(observation)


def options_in(args: Sequence[bytes], positions: range, command: Command) -> Iterator[tuple[str, range]]:
    """Yields each of the command's options among the arguments, with the positions that it and its value take."""
    skip_until = 0
    for position in positions:
        arg = to_name(args[position])
        if arg == "--":
            return
        name = arg.partition("=")[0]
        has_attached_value = name not in command.options and not arg.startswith("--")
        option = command.options.get(name[:2] if has_attached_value else name)
        if position < skip_until or option is None or (has_attached_value and not option.value):
            continue
        skip_until = position + (2 if option.value and arg == option.name else 1)
        yield option.name, range(position, skip_until)
