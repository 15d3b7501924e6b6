"""Why a case is not kept."""

from enum import StrEnum


class RefusalReason(StrEnum):
    """The reasons for a refusal. docs/triage.md explains each."""

    NO_GAIN = "no-gain"
    INVALID = "invalid"
    RETIRED = "retired"
    DUMMY = "dummy"
    PACKED = "packed"
    SCREEN_CODES = "screen-codes"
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
    SOURCE = "source"
    HARNESS_ERROR = "harness-error"


# The reasons that point to a bug in the program.
FINDINGS = frozenset({RefusalReason.CRASH, RefusalReason.HANG, RefusalReason.FLOOD})


class Refusal(Exception):
    """Raised by a check that a case fails."""

    def __init__(
        self,
        reason: RefusalReason,
        detail: str,
        subject: str = "",
        reads: tuple[str, ...] = (),
        may_be_masked: bool = False,
    ) -> None:
        """`subject` is the path, program, call or condition at fault, in the same words for every case.

        `reads` are the host paths that the task would have to list in `program.reads`. `may_be_masked` says that the
        case may pass if it is screened again, as triage has since learned a rule for what varies.
        """
        super().__init__(f"{reason}: {detail}")
        self.reason = reason
        self.detail = detail
        self.subject = subject
        self.reads = reads
        self.may_be_masked = may_be_masked
