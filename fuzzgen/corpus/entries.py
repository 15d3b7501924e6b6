"""The kinds of case that a corpus stores."""

from dataclasses import dataclass
from typing import Literal

from pyroaring import BitMap

from fuzzgen.coverage.model import Coverage
from fuzzgen.executor import Execution
from fuzzgen.feedback import to_features
from fuzzgen.feedback.behaviour import Behaviour
from fuzzgen.harness import Case, Observation

# Why a case is kept: it covers something new, it kills a mutant, it was a test of an earlier suite, a user said so, or
# a rewrite differs on it.
KeepReason = Literal["coverage", "mutant", "inherited", "pinned", "challenge"]


@dataclass(frozen=True)
class CorpusEntry:
    """A case that has passed triage."""

    id: str
    case: Case
    reason: KeepReason
    points: BitMap  # the lines and branches that it reaches
    observation: Observation
    work: int = 0  # the number of edges that it executes
    programs: tuple[str, ...] = ()  # other programs that it starts
    deflaked: bool = False  # whether it has had the deflaking runs too
    authored: bool = False  # whether a person or a model wrote it, rather than search
    triage_version: int = 1
    behaviours: frozenset[Behaviour] = frozenset()  # those that it was shown to have

    @property
    def execution(self) -> Execution:
        return Execution(self.case, self.observation, Coverage(to_features(self.points), self.work))


@dataclass(frozen=True)
class StaleCase:
    """A case that waits to be evaluated again, with what it was kept for."""

    case: Case
    reason: KeepReason
    behaviours: frozenset[Behaviour]


@dataclass(frozen=True)
class RetiredCase:
    """A former test that the task file lists under [retired]."""

    id: str
    case: Case
    points: BitMap | None  # the code that was unique to it. None until it is measured on the current build.


@dataclass(frozen=True)
class RefusedCase:
    """A case that triage refused. If the reason is a crash, a hang or a flood, it is also a finding."""

    case: Case
    reason: str
    detail: str
