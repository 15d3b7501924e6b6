"""A base with other options or another input, and the candidates that are made from one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

from fuzzgen.executor import Execution
from fuzzgen.feedback.behaviour import Behaviour, BehaviourKind, Claim
from fuzzgen.harness import Case, Files, excerpt, from_name
from fuzzgen.interface import Command, Interface
from fuzzgen.options import Option
from fuzzgen.proposers import policies
from fuzzgen.proposers.candidate import Candidate
from fuzzgen.proposers.search.bases import Base
from fuzzgen.proposers.search.forms import Form
from fuzzgen.proposers.search.inputs import Input
from fuzzgen.proposers.search.mutable_case import MutableCase
from fuzzgen.proposers.search.stages import Stage

MAX_WORD_IN_NAME = 24  # bytes


@dataclass(frozen=True)
class Use:
    """An option as it is written on a command line, or an environment variable with its value."""

    option: Option
    words: tuple[bytes, ...]
    files: Files = field(default_factory=dict)  # that its value names
    trailing: bool = False  # whether it stands after the operands
    env: Mapping[bytes, bytes] = field(default_factory=dict)

    @property
    def value(self) -> bytes:
        if len(self.words) == 1:
            return self.words[0].removeprefix(from_name(self.option.name))
        return [*self.env.values(), *self.words][-1]

    @property
    def label(self) -> str:
        words = [*(name + b"=" + value for name, value in self.env.items()), *self.words]
        return " ".join(excerpt(word, MAX_WORD_IN_NAME) or "''" for word in words)


@dataclass(frozen=True)
class Variant:
    interface: Interface
    program: str  # its name
    base: Base
    form: Form
    input: Input
    uses: tuple[Use, ...] = ()
    terminal: bool = False  # whether stdout is one

    @property
    def command(self) -> Command:
        return self.base.command

    def using(self, *uses: Use) -> Self:
        return replace(self, uses=(*self.uses, *uses))

    def reading(self, data: bytes, description: str) -> Self:
        return replace(self, input=replace(self.input, data=data, description=description))

    @property
    def without_last_use(self) -> Self:
        return replace(self, uses=self.uses[:-1])

    @cached_property
    def case(self) -> Case:
        mutable = MutableCase(self.form.case(self.base.input, self.input.data))
        for use in reversed(self.uses):
            _, start = self.interface.locate(mutable.args)
            is_global = use.option.name in self.interface.root.options.keys() - self.command.options.keys()
            position = 0 if is_global else start
            position = len(mutable.args) if use.trailing else position
            mutable.args[position:position] = use.words
            mutable.files |= use.files
            mutable.env |= use.env
        mutable.tty += ("stdout",) if self.terminal else ()
        return mutable.case()

    def claim(
        self, kind: BehaviourKind, detail: str, differs_from: Sequence[Self] = (), same_as: Self | None = None
    ) -> Candidate:
        """A named candidate that claims one behaviour of its last option, or of its command if it has none."""
        option = self.uses[-1].option.name if self.uses else ""
        controls = tuple(variant.case for variant in differs_from)
        claim = Claim(Behaviour(kind, self.command.name, option, detail), controls, same_as.case if same_as else None)
        subject = " ".join([self.command.name or self.program, *(use.label for use in self.uses)])
        action = f"{'fails on' if kind is BehaviourKind.ERROR else 'reads'} {self.input.description}"
        if kind is BehaviourKind.ERROR and self.uses and self.input == self.base.input:
            action = "is rejected"  # the input is known to be valid
        name = f"{subject} {action}" + (" on a terminal" if self.terminal else "")
        return policies.bulk(replace(self.case, name=name), (claim,))


def run_variants(variants: Sequence[Variant]) -> Stage[Sequence[Execution]]:
    return (yield [variant.case for variant in variants])
