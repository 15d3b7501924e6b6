"""For programs that read a language: short inputs that print, such as `print(1)`, used to show other terms' values."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass

from fuzzgen.harness import Case, Outcome
from fuzzgen.proposers.search import syntax
from fuzzgen.proposers.search.mutable_case import MutableCase, Slot
from fuzzgen.proposers.search.scheduler import ParentScheduler
from fuzzgen.proposers.search.text_mutators import ValueGenerator

LONGEST = 60  # bytes
KEPT = 3
_ONE_CALL = re.compile(rb"\s*([A-Za-z_][\w.:]* ?\()(.+)(\);?)\s*")


@dataclass(frozen=True)
class PrintTemplate:
    case: Case
    slot: Slot
    before: bytes
    after: bytes

    def saying(self, term: bytes) -> bytes:
        return self.before + term + self.after + b"\n"


class PrintTemplates:
    def __init__(self, generator: ValueGenerator) -> None:
        self._writer = generator
        self._voices: list[PrintTemplate] = []

    def learn(self, case: Case, outcome: Outcome) -> None:
        """Takes a line that is one call for a voice if the case printed something from between its brackets."""
        mutable = MutableCase(case)
        if not outcome.succeeded or outcome.stderr or mutable.tty or mutable.earlier or len(self._voices) >= KEPT:
            return
        for slot in mutable.slots():
            for call in filter(None, map(_ONE_CALL.fullmatch, mutable[slot][: syntax.MAX_PARSED].splitlines())):
                said = re.findall(rb"\w{2,}|\d", call[2])
                heard = any(word in outcome.stdout for word in said) and call[1] not in outcome.stdout
                if heard and len(call[0]) < LONGEST and all(call[1] != voice.before for voice in self._voices):
                    self._voices.append(PrintTemplate(case, slot, call[1], call[3]))

    def function_calls(self, scheduler: ParentScheduler) -> Iterator[MutableCase]:
        """Calls each function of the docs in turn, again and again, with arguments that its description suggests."""
        generator = self._writer
        for signature in itertools.cycle(generator.dictionary.signatures.items):
            generator.hints = list(signature.hints)
            if self._voices:
                voice = generator.rng.choice(self._voices[:1] * 3 + self._voices)
                mutable = MutableCase(voice.case)
                mutable[voice.slot] = voice.saying(generator.call(signature))
            else:
                mutable = MutableCase(scheduler.pick().case if scheduler.parents else Case())
                mutable[mutable.some_slot(generator.rng)] = generator.call(signature)
            yield mutable

    def make_visible(self, case: Case) -> Iterator[MutableCase]:
        """A case that reached new code but showed nothing, with its last line put inside a voice, and before one."""
        for voice, inside in itertools.product(self._voices[:1], (True, False)):
            mutable = MutableCase(case)
            slot = mutable.some_slot(self._writer.rng)
            *head, last = mutable[slot].rstrip().split(b"\n")
            variable = re.findall(rb"(\w+) *=[^=]", b"\n".join([*head, last]))[-1:] or [b"1"]
            mutable[slot] = b"\n".join(
                [*head, *([voice.saying(last)] if inside else [last, voice.saying(variable[0])])]
            )
            yield mutable
