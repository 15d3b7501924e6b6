"""How search hands its mutations to other processes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from fuzzgen.interface import Interface
from fuzzgen.proposers.candidate import Verdict
from fuzzgen.proposers.proposer import Proposals
from fuzzgen.proposers.search.bases import Base
from fuzzgen.proposers.search.inputs import Input
from fuzzgen.proposers.search.setup import Setup


@dataclass(frozen=True)
class ProgramUsage:
    """What search has found out about how the program is used. With the corpus, it is all that mutation needs."""

    interface: Interface
    setup: Setup
    bases: Sequence[Base]
    accepted_inputs: Sequence[Input]


class Jobs(Protocol):
    """Processes that each mutate and run cases by themselves. Thread-safe."""

    @property
    def round_size(self) -> int:
        """How many cases are worth a request. It is 0 if there is no process to ask."""
        ...

    def mutate(self, count: int, usage: ProgramUsage) -> Proposals[list[Verdict]]:
        """Has one process try `count` cases. Proposes those that may have something new, and returns their verdicts."""
        ...
