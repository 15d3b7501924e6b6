"""Refuses a script that packs many separate checks into one case, since one mistake in a rewrite fails them all."""

import re
from collections.abc import Iterator

import numpy as np

from fuzzgen.executor import Execution, Executor
from fuzzgen.feedback import Features, Feedback
from fuzzgen.triage.reducer import texts
from fuzzgen.triage.refusal import Refusal, RefusalReason

MAX_STEPS = 8
MAX_UNCHECKED_STATEMENTS = 24  # a text with no more than this is never packed
PREFIXES = 12  # that are tried of a longer text
MAX_GAINING_PREFIXES = 4
MAX_TEXTS = 4  # only a case's longest texts are tried, which bounds the runs


def require_not_packed(executor: Executor, feedback: Feedback, execution: Execution, new: Features) -> None:
    """A minimized case is packed if many prefixes of one of its texts succeed, and each has more of the new features.

    An input that is only long passes: a truncated font or archive fails, and plain data gains everything at once.
    So does a text that the program prints back or stores in a file, as in a round trip.
    """
    advice = "split it into cases that test one behaviour each"
    if len(execution.case.steps) > MAX_STEPS:
        raise Refusal(RefusalReason.PACKED, f"it needs more than {MAX_STEPS} steps: {advice}")
    if execution.case.is_live:
        return
    whole_output = execution.observation[-1].stdout
    for text, with_text in sorted(texts(execution.case), key=lambda found: -len(found[0]))[:MAX_TEXTS]:
        best_gain = 0
        gaining_prefixes = 0
        for prefix in _prefixes(text):
            attempt = executor.run(with_text(execution.case, prefix))
            outcome = attempt.observation[-1]
            gain = int(np.isin(new, feedback.features(attempt)).sum())
            is_data = prefix in outcome.stdout or _changed_files(attempt) != _changed_files(execution)
            if outcome.succeeded and not is_data and whole_output.startswith(outcome.stdout) and gain > best_gain:
                best_gain = gain
                gaining_prefixes += 1
        if gaining_prefixes > MAX_GAINING_PREFIXES:
            raise Refusal(RefusalReason.PACKED, f"it is a long run of separate checks: {advice}")


def _changed_files(execution: Execution) -> list[object]:
    return [outcome.effects for outcome in execution.observation]


def _prefixes(text: bytes) -> Iterator[bytes]:
    """Evenly spaced prefixes that end with a whole statement."""
    ends = [found.end() for found in re.finditer(rb"[;\n]\s*", text)]
    if len(ends) > MAX_UNCHECKED_STATEMENTS and b"\0" not in text:
        for number in range(1, PREFIXES + 1):
            yield text[: ends[number * len(ends) // PREFIXES - 1]]
