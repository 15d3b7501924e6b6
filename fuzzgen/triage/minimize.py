"""Minimizes a case. It keeps its new features, its exit statuses, and its kinds of output and side effect.

This module decides whether a smaller case is still good. `reducer.py` makes the smaller cases.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fuzzgen.case import case_size
from fuzzgen.executor import Execution, Executor
from fuzzgen.executor.timeout import MIN_SECONDS
from fuzzgen.feedback import Features, Feedback
from fuzzgen.harness import Case, Observation
from fuzzgen.triage.dummies import simple_dummy_that_passes
from fuzzgen.triage.reducer import reduce_case

SMALL_CASE = 2 << 10  # bytes. In a case up to this size, every line of output is likely to be intended.

# For each step: its status, whether it wrote to stdout and to stderr, and the kinds of its side effects.
Shape = list[tuple[int, bool, bool, set[str]]]


@dataclass(frozen=True)
class Effort:
    """Limits on minimizing one case, in runs and in executed edges (about 300 million a second), but not in time."""

    runs: int
    work: int

    def runs_for(self, execution: Execution) -> int:
        """However slow the program is, a case gets one run for each doubling of its size past a few lines."""
        affordable = self.work // (execution.work + 1)
        doublings = (case_size(execution.case) // 200).bit_length()
        return min(self.runs, max(affordable, doublings))


NO_EFFORT = Effort(runs=0, work=0)
QUICK = Effort(runs=14, work=20_000_000)
THOROUGH = Effort(runs=120, work=300_000_000)


@dataclass(frozen=True)
class Goal:
    """What minimizing must preserve, beside the shape of the result."""

    features: Features
    preserve_intent: bool = False  # keeps command lines and messages too, so that the case's name stays true
    predicate: Callable[[Execution], bool] | None = None  # anything else, such as killing a mutant


def minimize(executor: Executor, feedback: Feedback, original: Execution, goal: Goal, effort: Effort) -> Execution:
    """Returns the execution of the smallest good case found. That is `original` itself if nothing could be removed."""
    best = original
    shape = _shape(original.observation)
    messages = _all_messages if case_size(original.case) <= SMALL_CASE else _error_messages

    def still_good(case: Case) -> bool:
        nonlocal best
        attempt = executor.run(case, timeout=MIN_SECONDS + 4 * original.seconds)
        good = (
            attempt.coverage is not None
            and _keeps_shape(_shape(attempt.observation), shape)
            and (not goal.preserve_intent or messages(attempt.observation) <= messages(original.observation))
            and bool(np.isin(goal.features, feedback.features(attempt), assume_unique=True, kind="table").all())
            and not simple_dummy_that_passes(case, attempt.observation)
            and (goal.predicate is None or goal.predicate(attempt))
        )
        if good:
            best = attempt
        return good

    reduce_case(original.case, still_good, effort.runs_for(original), goal.preserve_intent)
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


def _error_messages(observation: Observation) -> set[bytes]:
    """The first line of stderr of each failing step, without digits, as line numbers may change."""
    return {re.sub(rb"\d+", b"", outcome.stderr.partition(b"\n")[0]) for outcome in observation if outcome.status}


def _all_messages(observation: Observation) -> set[bytes]:
    """The error messages, and every line of stdout."""
    return _error_messages(observation).union(*(outcome.stdout.splitlines() for outcome in observation))


def _keeps_shape(reduced: Shape, original: Shape) -> bool:
    """A step may be removed only if another step has the same shape."""
    remaining = iter(original)
    return all(step in remaining for step in reduced) and all(step in reduced for step in original)
