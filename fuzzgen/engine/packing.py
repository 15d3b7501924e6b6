"""Tells a script that packs many checks from an input that is merely long. One slip fails all that a test checks."""

import re
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from fuzzgen.engine.novelty import Numbers
from fuzzgen.engine.runner import Runner, Trial
from fuzzgen.engine.shrink import texts
from fuzzgen.engine.verdict import Refusal, Why
from fuzzgen.replay import Case

MOST_STEPS = 8
MOST_STATEMENTS = 24  # in a text that is not looked at more closely
CUTS = 12
MOST_PARTS = 4


def require_one_behaviour(runner: Runner, trial: Trial, gain: Numbers) -> None:
    """A shrunk case is packed if it can be cut short at many places, and each piece adds to its gain.

    A font or an archive that is cut short ends differently, and plain data gains all that it will at once.
    """
    advice = "split it into cases that test one behaviour each"
    if len(trial.case.steps) > MOST_STEPS:
        raise Refusal(Why.PACKED, f"it needs more than {MOST_STEPS} steps: {advice}")
    for text, put in texts(trial.case):
        if sum(1 for _ in _growing(runner, trial, gain, text, partial(put, trial.case))) > MOST_PARTS:
            raise Refusal(Why.PACKED, f"it is a long run of separate checks: {advice}")


def _growing(runner: Runner, whole: Trial, gain: Numbers, text: bytes, put: Callable[[bytes], Case]) -> Iterator[int]:
    """The gain of each beginning of the text that does the first part of what the whole does, and gains more."""
    ends = [found.end() for found in re.finditer(rb"[;\n]\s*", text)]
    if len(ends) <= MOST_STATEMENTS or b"\0" in text:
        return
    most, last = 0, whole.run.observation[-1]
    for cut in range(1, CUTS + 1):
        part = runner.measure(put(text[: ends[cut * len(ends) // CUTS - 1]]))
        outcome = part.run.observation[-1]
        if part.reading and outcome.succeeded and last.stdout.startswith(outcome.stdout):
            gained = int(np.isin(gain, part.reading.points).sum())
            if gained > most:
                yield (most := gained)
