"""Finds facts of this day and this machine in output, where varying them is not possible."""

import getpass
import os
import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from fuzzgen.engine.subject import Subject
from fuzzgen.engine.verdict import Refusal, Why
from fuzzgen.replay import Case, Observation

# A file that a program has just made has the real time, however the clock is shifted.
_DATES = ("%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%m/%d/%y", "%m/%d/%Y", "%d/%m/%Y", "%d.%m.%Y", "%b %e %H", "%d %b %Y")
_DATE_PARTS = ("%Y", "%b %e", "%b %d", "%d %b", "%B", "%A", "%H:%M", "%m-%d", "%m/%d")


def input_text(case: Case) -> bytes:
    steps = (text for step in case.steps for text in (*step.args, step.stdin, *step.env.values()))
    return b"\0".join([*steps, *case.files, *(entry.data for entry in case.files.values())])


def output_text(observation: Observation) -> bytes:
    streams = (text for outcome in observation for text in (outcome.stdout, outcome.stderr, *outcome.effects))
    files = (entry.data for outcome in observation for entry in outcome.effects.values() if entry)
    return b"\0".join([*streams, *files])


def forbid_telltales(subject: Subject, case: Case, observation: Observation) -> None:
    output = output_text(observation)
    for why, what, fact, tail in _facts(subject):
        text = fact.encode()
        suspect = text in output and text not in input_text(case)
        if suspect and re.search(rb"(?<![0-9A-Za-z])" + re.escape(text) + tail, output):
            raise Refusal(why, f"its output holds {what} ({fact})")


def _facts(subject: Subject) -> Iterator[tuple[Why, str, str, bytes]]:
    now, ends = datetime.now(UTC), rb"(?![0-9a-z])"
    for moment in (now, now - timedelta(minutes=1)):
        for form in _DATES if subject.clock_shifts else _DATES + _DATE_PARTS:
            yield Why.DATE, "today's date or time", moment.strftime(form), ends
        yield Why.DATE, "the seconds since 1970", str(int(moment.timestamp()))[:-4], rb"\d{4}"
    yield Why.MACHINE, "the kernel's version", os.uname().release, ends
    if not subject.sandbox.isolates:
        yield Why.MACHINE, "the host name", os.uname().nodename, ends
        yield Why.USER, "the user's name", getpass.getuser(), ends
