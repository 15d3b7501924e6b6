"""What search must know about one kind of surroundings."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Protocol

from fuzzgen.executor import Execution
from fuzzgen.harness import PLACEHOLDERS, Case
from fuzzgen.proposers.search.mutable_case import SEARCH_LABELS, MutableCase
from fuzzgen.proposers.search.mutation_context import MutationContext
from fuzzgen.proposers.search.stages import Stage

HOST = b"127.0.0.1"
PORT = PLACEHOLDERS[0]
ADDRESS = HOST + b":" + PORT

Variant = tuple[str, Case]  # a short description, and the case


class Scenario(Protocol):
    def find_starts(self) -> Stage[list[Execution]]:
        """Returns cases in which the program makes use of these surroundings. It runs none if nothing suggests them."""
        ...

    def owns(self, case: Case) -> bool: ...

    def variants(self, execution: Execution) -> Iterator[Variant]:
        """Yields the case with one thing changed in its surroundings, the likeliest to matter first."""
        ...

    def mutate(self, mutable: MutableCase, context: MutationContext) -> None: ...


def with_last_step(case: Case, **changes: Any) -> Case:
    return replace(case, steps=(*case.steps[:-1], replace(case.steps[-1], **changes)), **SEARCH_LABELS)
