"""Refuses output that contains today's date or a fact about this machine, for facts that triage cannot vary."""

import getpass
import os
import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from fuzzgen.case import input_text
from fuzzgen.executor import Execution
from fuzzgen.harness import Case, Observation
from fuzzgen.target import FuzzTarget
from fuzzgen.triage.refusal import Refusal, RefusalReason

# A file that a program has just made has the real time, however the clock is shifted.
_DATES = ("%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%m/%d/%y", "%m/%d/%Y", "%d/%m/%Y", "%d.%m.%Y", "%b %e %H", "%d %b %Y")
_DATE_PARTS = ("%Y", "%b %e", "%b %d", "%d %b", "%B", "%A", "%H:%M", "%m-%d", "%m/%d")


def output_text(observation: Observation) -> bytes:
    streams = (text for outcome in observation for text in (outcome.shown, outcome.stderr, *outcome.effects))
    files = (entry.data for outcome in observation for entry in outcome.effects.values() if entry)
    return b"\0".join([*streams, *files])


def forbid_host_leaks(target: FuzzTarget, case: Case, observation: Observation) -> None:
    output = output_text(observation)
    for reason, what, fact, tail in _facts(target):
        text = fact.encode()
        suspect = text in output and text not in input_text(case)
        if suspect and re.search(rb"(?<![0-9A-Za-z])" + re.escape(text) + tail, output):
            raise Refusal(reason, f"its output holds {what} ({fact})", what)


def holds_the_time(execution: Execution) -> bool:
    """Whether a result that has just been recorded holds today's date, or the time of day."""
    output = output_text(execution.observation)
    now = datetime.now(UTC)
    return any(now.strftime(form).encode() in output for form in (*_DATES, "%H:%M"))


def _facts(target: FuzzTarget) -> Iterator[tuple[RefusalReason, str, str, bytes]]:
    """Yields the reason, a description, the text to look for, and a pattern for what must follow that text."""
    now = datetime.now(UTC)
    ends = rb"(?![0-9a-z])"
    for moment in (now, now - timedelta(minutes=1)):
        for form in _DATES if target.tools.faketime else _DATES + _DATE_PARTS:
            yield RefusalReason.DATE, "today's date or time", moment.strftime(form), ends
        yield RefusalReason.DATE, "the seconds since 1970", str(int(moment.timestamp()))[:-4], rb"\d{4}"
    yield RefusalReason.MACHINE, "the kernel's version", os.uname().release, ends
    if not target.sandbox.isolates:
        yield RefusalReason.MACHINE, "the host name", os.uname().nodename, ends
        yield RefusalReason.USER, "the user's name", getpass.getuser(), ends
