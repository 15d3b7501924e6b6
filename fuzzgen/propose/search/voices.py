"""For programs that read a language: short inputs that print, such as `print(1)`, used to show other terms' values."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass

from fuzzgen.propose.search import syntax
from fuzzgen.propose.search.draft import Draft, Slot
from fuzzgen.propose.search.pool import Pool
from fuzzgen.propose.search.text import Writer
from fuzzgen.replay import Case, Outcome

LONGEST = 60  # bytes
KEPT = 3
_ONE_CALL = re.compile(rb"\s*([A-Za-z_][\w.:]* ?\()(.+)(\);?)\s*")


@dataclass(frozen=True)
class Voice:
    case: Case
    slot: Slot
    before: bytes
    after: bytes

    def saying(self, term: bytes) -> bytes:
        return self.before + term + self.after + b"\n"


class Voices:
    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._voices: list[Voice] = []

    def listen(self, case: Case, outcome: Outcome) -> None:
        """Takes a line that is one call for a voice if the case printed something from between its brackets."""
        draft = Draft(case)
        if not outcome.succeeded or outcome.stderr or draft.tty or draft.earlier or len(self._voices) >= KEPT:
            return
        for slot in draft.slots():
            for call in filter(None, map(_ONE_CALL.fullmatch, draft[slot][: syntax.MAX_PARSED].splitlines())):
                said = re.findall(rb"\w{2,}|\d", call[2])
                heard = any(word in outcome.stdout for word in said) and call[1] not in outcome.stdout
                if heard and len(call[0]) < LONGEST and all(call[1] != voice.before for voice in self._voices):
                    self._voices.append(Voice(case, slot, call[1], call[3]))

    def calls(self, pool: Pool) -> Iterator[Draft]:
        """Calls each function of the docs in turn, again and again, with arguments that its description suggests."""
        writer = self._writer
        for signature in itertools.cycle(writer.lore.signatures.items):
            writer.hints = list(signature.hints)
            if self._voices:
                voice = writer.rng.choice(self._voices[:1] * 3 + self._voices)
                draft = Draft(voice.case)
                draft[voice.slot] = voice.saying(writer.call(signature))
            else:
                draft = Draft(pool.pick().case if pool.parents else Case())
                draft[draft.some_slot(writer.rng)] = writer.call(signature)
            yield draft

    def amplify(self, case: Case) -> Iterator[Draft]:
        """A case that reached new code but showed nothing, with its last line put inside a voice, and before one."""
        for voice, inside in itertools.product(self._voices[:1], (True, False)):
            draft = Draft(case)
            slot = draft.some_slot(self._writer.rng)
            *head, last = draft[slot].rstrip().split(b"\n")
            subject = re.findall(rb"(\w+) *=[^=]", b"\n".join([*head, last]))[-1:] or [b"1"]
            draft[slot] = b"\n".join([*head, *([voice.saying(last)] if inside else [last, voice.saying(subject[0])])])
            yield draft
