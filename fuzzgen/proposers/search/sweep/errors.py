"""Collects the failures that a sweep meets, and puts one for each kind of message first."""

import re

from fuzzgen.executor import Execution
from fuzzgen.feedback.behaviour import BehaviourKind
from fuzzgen.interface.help_text import reports_unknown_option
from fuzzgen.proposers.candidate import Candidate
from fuzzgen.proposers.search.sweep.variant import Variant


class ErrorFilter:
    def __init__(self) -> None:
        self._seen: set[str] = set()
        self._pending: list[Candidate] = []
        self._repeated: list[Candidate] = []  # a known message, for another class of input

    def add(self, variant: Variant, execution: Execution) -> None:
        """Queues a test of the failure, unless the same option has failed in the same way on a similar value."""
        last = execution.observation[-1]
        if last.status <= 0 or (variant.uses and reports_unknown_option(last.stderr)):
            return
        message = last.stderr.strip().partition(b"\n")[0].decode(errors="replace")
        words = re.findall(r"[A-Za-z]{3,}", re.sub(r"""(['"`]).*?['"`]""", "", message))
        echoed = b" ".join(variant.case.steps[-1].args).decode(errors="replace")
        words = [word for word in words if word not in echoed]
        detail = f"status {last.status}{', after output' if last.stdout else ''}: {' '.join(words[:8])}"
        takes_any_number = len(variant.uses) == 1 and not variant.uses[0].option.choices
        if takes_any_number and (shape := _number_shape(variant.uses[0].value)):
            detail += f", for a number like {shape}"
        key = f"{variant.uses[-1].option.name if variant.uses else ''} {detail}"
        if key not in self._seen:
            self._seen.add(key)
            self._pending.append(variant.claim(BehaviourKind.ERROR, detail))
        elif not variant.uses:
            self._repeated.append(variant.claim(BehaviourKind.ERROR, f"{detail}, on {variant.input.description}"))

    def take(self, limit: int) -> list[Candidate]:
        """New messages come first."""
        queue = [*self._pending, *self._repeated]
        self._pending = []
        self._repeated = queue[limit:]
        return queue[:limit]


def _number_shape(value: bytes) -> str:
    """Tells zero, a negative number, a fraction and a hexadecimal number apart. Empty for anything else."""
    return re.sub(r"[1-9][\da-f]*", "1", value.decode()) if re.fullmatch(rb"[-+]?\d[\dxa-f.]*", value) else ""
