"""What the gate says of a case."""

from dataclasses import dataclass
from enum import StrEnum

from fuzzgen.replay import Case, Observation
from fuzzgen.toolchains.coverage import Reading


class Why(StrEnum):
    """The reasons for a refusal. docs/triage.md explains each."""

    NO_GAIN = "no-gain"
    INVALID = "invalid"
    RETIRED = "retired"
    DUMMY = "dummy"
    PACKED = "packed"
    CRASH = "crash"
    HANG = "hang"
    FLOOD = "flood"
    SLOW = "slow"
    LINGERS = "lingers"
    UNMEASURED = "unmeasured"
    FLAKY = "flaky"
    BUILD = "build"
    DATE = "date"
    USER = "user"
    MACHINE = "machine"
    PLACE = "place"
    FILE_ORDER = "file-order"
    HOST_FILE = "host-file"
    ESCAPES = "escapes"


FINDINGS = frozenset({Why.CRASH, Why.HANG, Why.FLOOD})


class Refusal(Exception):
    def __init__(self, why: Why, detail: str) -> None:
        super().__init__(f"{why}: {detail}")
        self.why, self.detail = why, detail


@dataclass(frozen=True)
class Verdict:
    case: Case  # as it was kept, which is named and may be shrunk, or else as it was offered
    why: Why | None = None  # None: it was kept
    detail: str = ""
    lines: int = 0  # that it gained, or would have gained
    branches: int = 0
    observation: Observation = ()
    reading: Reading | None = None

    @property
    def kept(self) -> bool:
        return self.why is None

    def __str__(self) -> str:
        if self.kept:
            gained = f"+{self.lines} lines" + (f", +{self.branches} branches" if self.branches else "")
            return f"kept: {self.detail or gained}"
        return f"refused ({self.why}): {self.detail}"
