"""How a rewrite's result differs from the original's, in terms that do not depend on the input's own data."""

import re
from dataclasses import dataclass
from enum import StrEnum
from itertools import zip_longest

from fuzzgen.case import input_text
from fuzzgen.harness import Case, Observation, Outcome, Screen

MAX_MESSAGE = 1_000  # bytes
MAX_MESSAGE_WORDS = 8
_WORD = re.compile(rb"[A-Za-z][A-Za-z'-]*")
_QUOTED = re.compile(rb"'[^']*'(?!\w)|\"[^\"]*\"|`[^`']*[`']")


class Kind(StrEnum):
    """The most serious come first."""

    CRASH = "crashes"
    HANG = "hangs"
    FLOOD = "writes far too much"
    FAILS = "fails where the original succeeds"
    NO_OUTPUT = "prints nothing"
    OUTPUT = "prints something else"
    ORDER = "prints lines in another order"
    SPACING = "prints other white space"
    ENDS = "ends at another moment"
    SCREEN = "shows something else"
    STYLE = "shows other colours, attributes or a cursor elsewhere"
    TERMINAL = "leaves the terminal in another state"
    REPLY = "answers a request differently"
    REQUEST = "sends other requests"
    FILES = "leaves other files"
    FLAKY = "gives results that change from run to run"
    WARNING = "writes something else to stderr"
    ACCEPTS = "succeeds where the original fails"
    STATUS = "fails with another exit status"
    ERROR_OUTPUT = "fails with other output"
    WORDING = "words an error differently"


# The symptom alone says what causes one of these.
SELF_EXPLANATORY = frozenset({Kind.HANG, Kind.FLOOD, Kind.FLAKY, Kind.WARNING, Kind.ACCEPTS, Kind.STATUS, Kind.WORDING})


@dataclass(frozen=True)
class Symptom:
    kind: Kind
    message: str = ""  # the fixed words of the message that goes with it

    def __str__(self) -> str:
        return f"{self.kind} ({self.message})" if self.message else str(self.kind)


def find_symptom(
    case: Case, expected: Observation, actual: Observation, known: dict[bytes, str] | None = None
) -> Symptom | None:
    """Describes the first step that differs. Returns None if none does.

    `known` keeps the fixed words of each message, which then stay the same if a later input happens to hold them.
    """
    for wanted, got in zip(expected, actual, strict=False):
        if wanted != got:
            kind, message = _classify(wanted, got)
            words = _fixed_words(message, input_text(case))
            return Symptom(kind, words if known is None else known.setdefault(message[:MAX_MESSAGE], words))
    return None


def _classify(expected: Outcome, actual: Outcome) -> tuple[Kind, bytes]:
    if actual.fault:
        return Kind.HANG if actual.fault == "hang" else Kind.FLOOD, b""
    if actual.status < 0:
        return Kind.CRASH, b""
    for wanted, got in zip(expected.screens, actual.screens, strict=False):
        if wanted != got:
            return _kind_of_screen(wanted, got), b""
    if expected.left != actual.left:
        return Kind.TERMINAL, b""
    if expected.status == actual.status and expected.stopped != actual.stopped:
        return Kind.ENDS, b""
    if expected.replies != actual.replies and expected.status == actual.status:
        return Kind.REPLY, b""
    if expected.requests != actual.requests and expected.status == actual.status:
        return Kind.REQUEST, b""
    if expected.status == 0 and actual.status != 0:
        return Kind.FAILS, _error_line(actual)
    if expected.status != actual.status:
        return Kind.ACCEPTS if actual.status == 0 else Kind.STATUS, _error_line(expected)
    if expected.status != 0 and expected.stderr != actual.stderr:
        return Kind.WORDING, _differing_line(expected.stderr, actual.stderr)
    if expected.stdout != actual.stdout:
        return Kind.ERROR_OUTPUT if expected.status else _kind_of_output(expected.stdout, actual.stdout), b""
    if expected.effects != actual.effects:
        return Kind.FILES, b""
    return Kind.WARNING, _differing_line(expected.stderr, actual.stderr)


def _kind_of_screen(expected: Screen, actual: Screen) -> Kind:
    if expected.running != actual.running:
        return Kind.ENDS
    return Kind.STYLE if (expected.lines, expected.moving) == (actual.lines, actual.moving) else Kind.SCREEN


def _kind_of_output(expected: bytes, actual: bytes) -> Kind:
    if not actual:
        return Kind.NO_OUTPUT
    if b"".join(expected.split()) == b"".join(actual.split()):
        return Kind.SPACING
    return Kind.ORDER if sorted(expected.splitlines()) == sorted(actual.splitlines()) else Kind.OUTPUT


def _error_line(outcome: Outcome) -> bytes:
    """The line that names the error. A traceback has it last."""
    lines = (outcome.stderr or outcome.stdout).strip().splitlines() or [b""]
    return lines[-1] if lines[0].startswith(b"Traceback") else lines[0]


def _differing_line(expected: bytes, actual: bytes) -> bytes:
    pairs = zip_longest(expected.splitlines(), actual.splitlines(), fillvalue=b"")
    return next((wanted or got for wanted, got in pairs if wanted != got), b"")


def _fixed_words(message: bytes, inputs: bytes) -> str:
    """Leaves out what a message quotes, and what it may have copied from the inputs."""
    given = set(_WORD.findall(inputs[:100_000]))
    words = _WORD.findall(_QUOTED.sub(b" ", message[:MAX_MESSAGE]))
    fixed = [word for word in words if word not in given and len(word) > 1 and word != b"executable"]
    return b" ".join(fixed[:MAX_MESSAGE_WORDS]).decode()
