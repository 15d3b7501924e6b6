"""What a proposer hands to the fuzzer, and what it gets back."""

from collections.abc import Callable
from dataclasses import dataclass

from fuzzgen.corpus import KeepReason
from fuzzgen.executor import Execution
from fuzzgen.feedback.behaviour import Claim
from fuzzgen.harness import Case, Observation
from fuzzgen.triage import RefusalReason
from fuzzgen.triage.minimize import THOROUGH, Effort

NO_GAIN = "it reaches no new line or branch, and shows no new behaviour"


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
    preserve_intent: bool = False  # minimizing keeps arguments and messages; a case that packs many checks is refused
    defer_deflaking: bool = False  # the deflaking runs may wait until the suite is frozen
    authored: bool = True  # a person or a model wrote it, so selection prefers it to a case that search generated
    ignore_search_coverage: bool = False  # features that only search's cases cover still count as new
    always_log_refusal: bool = True  # otherwise only the first few refusals of each reason are stored
    keep_distinct_success: bool = False  # keeps a success that is unlike every authored entry
    mutant: KillsMutant | None = None  # minimizing keeps the case killing it
    observe_only: bool = False  # it is only run, and its verdict is no-gain unless it crashes or hits a limit
    store: bool = True  # otherwise it is triaged, and then forgotten

    @property
    def keep_without_gain(self) -> bool:
        return self.reason != "coverage"


@dataclass(frozen=True)
class Candidate:
    case: Case
    policy: Policy = Policy()
    claims: tuple[Claim, ...] = ()  # it is kept, unminimized, if one holds that no entry has
    min_gain: int = 1  # the fewest new lines and branches for which a bulk case is triaged
    execution: Execution | None = None  # of a bulk case that a job's process has run already


@dataclass(frozen=True)
class Verdict:
    """The result of evaluating a candidate."""

    execution: Execution  # of a kept case as it was stored, minimized and named; of any other as it was proposed
    reason: RefusalReason | None = None  # why it was refused. None if the case was kept.
    detail: str = ""
    lines: int = 0  # new lines that it covers, or would have covered
    branches: int = 0
    behaviours: int = 0  # new ones that a kept case has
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

    def describe(self, kept_for: KeepReason = "coverage") -> str:
        """Says what a kept case gained, or why a case was refused. `kept_for` is the reason in its policy."""
        if not self.kept:
            return f"refused ({self.reason}): {self.detail}"
        return f"kept: {self.detail or self._gain(kept_for)}"

    def _gain(self, kept_for: KeepReason) -> str:
        if self.lines or self.branches:
            return f"+{self.lines} lines" + (f", +{self.branches} branches" if self.branches else "")
        if self.behaviours:
            return f"no new line, but {self.behaviours} new behaviour" + ("s" if self.behaviours > 1 else "")
        if kept_for == "coverage":
            return "no new line, but a new combination of lines and branches"
        return f"no new line ({kept_for})"

    def __str__(self) -> str:
        return self.describe()
