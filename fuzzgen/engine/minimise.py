"""What shrinking must preserve of a case: its gain, its exit statuses and its kinds of output and side effect."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fuzzgen.case import case_size
from fuzzgen.engine.dummies import simple_dummy_that_passes
from fuzzgen.engine.novelty import Numbers
from fuzzgen.engine.runner import SCOUTING_SECONDS, Runner, Trial
from fuzzgen.engine.shrink import shrink
from fuzzgen.replay import Case, Observation

LEGIBLE = 2 << 10  # bytes of a case in which a model is likely to have meant every part

Shape = list[tuple[int, bool, bool, set[str]]]


@dataclass(frozen=True)
class Effort:
    """How hard to shrink. It is counted in runs and in edges, about 300 million a second, and never by the clock."""

    runs: int
    work: int

    def calls(self, case: Case, work: int) -> int:
        """However slow the program, a case gets a try for each doubling of its size past a few lines."""
        return min(self.runs, max(self.work // (work + 1), (case_size(case) // 200).bit_length()))


NONE, QUICK, THOROUGH = Effort(0, 0), Effort(14, 20_000_000), Effort(120, 300_000_000)


@dataclass(frozen=True)
class Foil:
    """A mutant that a case is kept for."""

    point: int  # of its line
    is_killed: Callable[[Case, Observation], bool]


def minimise(runner: Runner, trial: Trial, gain: Numbers, calls: int, foil: Foil | None = None) -> Trial:
    """The trial of the smallest case found, which is `trial` itself if nothing could go."""
    best, shape = trial, _shape(trial.run.observation)
    said = _sayings if case_size(trial.case) <= LEGIBLE else _complaints

    def still_good(case: Case) -> bool:
        nonlocal best
        attempt = runner.measure(case, seconds=SCOUTING_SECONDS + 4 * trial.run.seconds)
        observation = attempt.run.observation
        good = (
            attempt.reading is not None
            and _keeps_shape(_shape(observation), shape)
            and (case.origin != "agent" or said(observation) <= said(trial.run.observation))
            and bool(np.isin(gain, attempt.reading.points, assume_unique=True, kind="table").all())
            and not simple_dummy_that_passes(case, observation)
            and (foil is None or foil.is_killed(case, observation))
        )
        best = attempt if good else best
        return good

    shrink(trial.case, still_good, calls)
    return best


def _shape(observation: Observation) -> Shape:
    return [
        (
            -1 if outcome.fault else outcome.status,
            bool(outcome.stdout),
            bool(outcome.stderr),
            {entry.kind if entry else "removal" for entry in outcome.effects.values()},
        )
        for outcome in observation
    ]


def _complaints(observation: Observation) -> set[bytes]:
    """A model's case is named for its error, so it must not come to fail for another. Only positions may move."""
    return {re.sub(rb"\d+", b"", outcome.stderr.partition(b"\n")[0]) for outcome in observation if outcome.status}


def _sayings(observation: Observation) -> set[bytes]:
    """Nor may a small one come to print something else. It may print less."""
    return _complaints(observation).union(*(outcome.stdout.splitlines() for outcome in observation))


def _keeps_shape(shrunk: Shape, original: Shape) -> bool:
    """A step may go only if it did nothing of a kind that the others do not."""
    remaining = iter(original)
    return all(step in remaining for step in shrunk) and all(step in shrunk for step in original)
