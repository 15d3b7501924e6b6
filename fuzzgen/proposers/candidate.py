"""What a proposer hands to the fuzzer, and what it gets back."""

from collections.abc import Callable
from dataclasses import dataclass

from fuzzgen.corpus import KeepReason
from fuzzgen.executor import Execution
from fuzzgen.harness import Case, Observation
from fuzzgen.triage import RefusalReason
from fuzzgen.triage.minimize import THOROUGH, Effort


@dataclass(frozen=True)
class KillsMutant:
    """The mutant that a case is kept for."""

    point: int  # the coverage point of the mutated line
    is_killed_by: Callable[[Execution], bool]


@dataclass(frozen=True)
class Policy:
    """How much checking and minimizing a candidate gets before it is stored. The default suits a user's case."""

    reason: KeepReason = "coverage"  # why it would be kept
    bulk: bool = False  # runs in a batch with a short timeout, and is dropped early if it has nothing new
    effort: Effort = THOROUGH  # for minimizing
    preserve_intent: bool = False  # minimizing keeps arguments and messages; a bundle of many checks is refused
    defer_deflaking: bool = False  # the deflaking runs may wait until the suite is frozen
    authored: bool = True  # a person or a model wrote it, so selection prefers it to a case that search generated
    ignore_search_coverage: bool = False  # features that only search's cases cover still count as new
    always_log_refusal: bool = True  # otherwise only the first few refusals of each reason are stored
    mutant: KillsMutant | None = None  # minimizing keeps the case killing it

    @property
    def keep_without_gain(self) -> bool:
        return self.reason != "coverage"


@dataclass(frozen=True)
class Candidate:
    case: Case
    policy: Policy = Policy()


@dataclass(frozen=True)
class Verdict:
    """The result of evaluating a candidate."""

    execution: Execution  # of a kept case as it was stored, minimized and named; of any other as it was proposed
    reason: RefusalReason | None = None  # why it was refused. None if the case was kept.
    detail: str = ""
    lines: int = 0  # new lines that it covers, or would have covered
    branches: int = 0
    unminimized: Execution | None = None  # of a kept case, as it was proposed
    missing_files: tuple[bytes, ...] = ()  # that a kept case looked for in its own folders, and did not find

    @property
    def kept(self) -> bool:
        return self.reason is None

    @property
    def case(self) -> Case:
        return self.execution.case

    @property
    def observation(self) -> Observation:
        return self.execution.observation

    def __str__(self) -> str:
        if self.kept:
            gained = f"+{self.lines} lines" + (f", +{self.branches} branches" if self.branches else "")
            return f"kept: {self.detail or gained}"
        return f"refused ({self.reason}): {self.detail}"
