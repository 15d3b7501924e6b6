"""For programs that read a language: inputs such as `print(1)`, used as templates to print the value of other terms."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass

from fuzzgen.harness import Case, Outcome
from fuzzgen.proposers.search import syntax
from fuzzgen.proposers.search.mutable_case import MutableCase, Slot
from fuzzgen.proposers.search.scheduler import ParentScheduler
from fuzzgen.proposers.search.value_generator import ValueGenerator

MAX_LENGTH = 60  # bytes
MAX_TEMPLATES = 3
MAX_BARE_CALLS = 100
CALLS_PER_FUNCTION = 300
_ONE_CALL = re.compile(rb"\s*([A-Za-z_][\w.:]* ?\()(.+)(\);?)\s*")


@dataclass(frozen=True)
class PrintTemplate:
    case: Case
    slot: Slot
    before: bytes
    after: bytes

    def filled_with(self, term: bytes) -> bytes:
        return self.before + term + self.after + b"\n"


class PrintTemplates:
    def __init__(self, generator: ValueGenerator) -> None:
        self._generator = generator
        self._templates: list[PrintTemplate] = []
        self._bare_calls: list[tuple[Case, Slot]] = []  # a query language prints a call's value by itself

    def learn(self, case: Case, outcome: Outcome) -> None:
        """Takes a line that is one call as a template, if the case printed what is between its brackets.

        A word that another input holds too may have come from there, and proves nothing.
        """
        mutable = MutableCase(case)
        is_plain_success = outcome.succeeded and not outcome.stderr and not mutable.tty and not mutable.earlier
        if not is_plain_success or len(self._templates) >= MAX_TEMPLATES:
            return
        for slot in mutable.slots():
            if _ONE_CALL.fullmatch(mutable[slot][: MAX_LENGTH + 1]) and len(self._bare_calls) < MAX_BARE_CALLS:
                self._bare_calls.append((case, slot))
            for call in filter(None, map(_ONE_CALL.fullmatch, mutable[slot][: syntax.MAX_PARSED].splitlines())):
                before, arguments, after = call.groups()
                words = re.findall(rb"\w{2,}|\d", arguments)
                other_inputs = b"\n".join(mutable[other] for other in mutable.slots() if other != slot)
                printed = words and all(word in outcome.stdout and word not in other_inputs for word in words)
                is_new = all(before != template.before for template in self._templates)
                if printed and before not in outcome.stdout and len(call[0]) < MAX_LENGTH and is_new:
                    self._templates.append(PrintTemplate(case, slot, before, after))

    def function_calls(self, scheduler: ParentScheduler) -> Iterator[MutableCase]:
        """Seeds that call each documented function in turn, with arguments that its description suggests."""
        generator = self._generator
        for signature in generator.dictionary.signatures.items * CALLS_PER_FUNCTION:
            generator.hints = list(signature.hints)
            if self._templates:
                template = generator.rng.choice(self._templates[:1] * 3 + self._templates)
                mutable = MutableCase(template.case)
                mutable[template.slot] = template.filled_with(generator.call(signature))
            elif self._bare_calls:
                case, slot = generator.rng.choice(self._bare_calls)
                mutable = MutableCase(case)
                mutable[slot] = generator.call(signature)
            else:
                mutable = MutableCase(scheduler.pick().case if scheduler.parents else Case())
                mutable[mutable.random_slot(generator.rng)] = generator.call(signature)
            yield mutable

    def make_visible(self, case: Case) -> Iterator[MutableCase]:
        """For a case that reached new code but printed nothing: prints its last line, or the last variable it set."""
        for template, wrap_last_line in itertools.product(self._templates[:1], (True, False)):
            mutable = MutableCase(case)
            slot = mutable.random_slot(self._generator.rng)
            *lines, last = mutable[slot].rstrip().split(b"\n")
            variable = [b"1", *re.findall(rb"(\w+) *=[^=]", mutable[slot])][-1]
            ending = [template.filled_with(last)] if wrap_last_line else [last, template.filled_with(variable)]
            mutable[slot] = b"\n".join([*lines, *ending])
            yield mutable
