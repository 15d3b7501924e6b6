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
from fuzzgen.feedback.behaviour import is_clean_success
from fuzzgen.harness import LOOPBACK, Case, Observation
from fuzzgen.interface.help_text import reports_unknown_option
from fuzzgen.triage.dummies import simple_dummy_that_passes
from fuzzgen.triage.reducer import reduce_case

RUNS_FOR_ANIMATION = 4  # each waits for several frames
REALISTIC_INPUT = 64  # bytes. A case that succeeds keeps this much of each input, so that it still shows real use.

# An argument parser's warning is noise, and does not count as writing to stderr.
# For each step: its status, whether it wrote to stdout and to stderr, and the kinds of its side effects.
Shape = list[tuple[int, bool, bool, set[str]]]


@dataclass(frozen=True)
class Effort:
    """Limits on minimizing one case, in runs and in executed edges (about 300 million a second), but not in time."""

    runs: int
    work: int

    def runs_for(self, execution: Execution) -> int:
        """However slow the program is, a case gets one run for each doubling of its size past a few lines."""
        if any(screen.moving for outcome in execution.observation for screen in outcome.screens):
            return min(self.runs, RUNS_FOR_ANIMATION)
        affordable = self.work // (execution.work + 1)
        doublings = (case_size(execution.case) // 200).bit_length()
        return min(self.runs, max(affordable, doublings))


NO_EFFORT = Effort(runs=0, work=0)
LEAST = Effort(runs=14, work=0)  # only what the size of the case calls for
QUICK = Effort(runs=14, work=20_000_000)
THOROUGH = Effort(runs=120, work=300_000_000)


@dataclass(frozen=True)
class Goal:
    """What minimizing must preserve, beside the shape of the result."""

    features: Features
    preserve_intent: bool = False  # keeps command lines and messages too, so that the case's name stays true
    predicate: Callable[[Execution], bool] | None = None  # anything else, such as killing a mutant
    min_input: int = REALISTIC_INPUT


def minimize(
    executor: Executor,
    feedback: Feedback,
    original: Execution,
    goal: Goal,
    effort: Effort,
    should_stop: Callable[[], bool] = lambda: False,
) -> Execution:
    """Returns the execution of the smallest good case found. That is `original` itself if nothing could be removed.

    Once `should_stop` holds, no further run starts.
    """
    best = original
    shape = _shape(original.observation)
    messages = _messages(original.observation)
    original_sizes = _input_sizes(original.case) if is_clean_success(original.observation) else {}

    def still_good(case: Case) -> bool:
        nonlocal best
        sizes = _input_sizes(case).items()
        if any(0 < size < min(original_sizes.get(name, 0), goal.min_input) for name, size in sizes):
            return False  # but an input that is not needed at all may go
        if _is_told_loopback(original.case) and not _is_told_loopback(case):
            return False  # a server would still answer, but on every address
        attempt = executor.run(case, timeout=MIN_SECONDS + 4 * original.seconds)
        good = (
            attempt.coverage is not None
            and _keeps_shape(_shape(attempt.observation), shape)
            and (not goal.preserve_intent or _messages(attempt.observation) <= messages)
            and bool(np.isin(goal.features, feedback.features(attempt), assume_unique=True, kind="table").all())
            and not simple_dummy_that_passes(case, attempt.observation)
            and (goal.predicate is None or goal.predicate(attempt))
        )
        if good:
            best = attempt
        return good

    reduce_case(original.case, still_good, effort.runs_for(original), goal.preserve_intent, should_stop)
    return best


def _shape(observation: Observation) -> Shape:
    return [
        (
            -1 if outcome.fault else outcome.status,
            bool(outcome.shown),
            bool(outcome.stderr) and not (outcome.status == 0 and reports_unknown_option(outcome.stderr)),
            {entry.kind if entry else "removal" for entry in outcome.effects.values()},
        )
        for outcome in observation
    ]


def _is_told_loopback(case: Case) -> bool:
    live_steps = (step for step in case.steps if step.actions)
    return any(LOOPBACK.encode() in word for step in live_steps for word in (*step.args, *step.env.values()))


def _input_sizes(case: Case) -> dict[bytes, int]:
    """By file name. The empty name stands for stdin."""
    return {b"": sum(len(step.stdin) for step in case.steps)} | {n: len(entry.data) for n, entry in case.files.items()}


def _messages(observation: Observation) -> set[bytes]:
    """Every line that is printed or written. Of an error, only the first line, without its line numbers."""
    errors = {re.sub(rb"\d+", b"", outcome.stderr.partition(b"\n")[0]) for outcome in observation if outcome.status}
    files = [entry.data for outcome in observation for entry in outcome.effects.values() if entry]
    return errors.union(*(text.splitlines() for text in (*(outcome.shown for outcome in observation), *files)))


def _keeps_shape(reduced: Shape, original: Shape) -> bool:
    """A step may be removed only if another step has the same shape."""
    remaining = iter(original)
    return all(step in remaining for step in reduced) and all(step in reduced for step in original)
