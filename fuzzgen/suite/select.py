"""Selects a suite's tests from the corpus."""

from collections.abc import Sequence

import numpy as np

from fuzzgen.case import case_size
from fuzzgen.corpus import CorpusEntry
from fuzzgen.feedback import to_features


def select_tests(entries: Sequence[CorpusEntry]) -> list[CorpusEntry]:
    """Drops entries, worst first, while every line and branch stays covered.

    This leaves many small tests, where a minimum set cover would leave a few large ones. Large tests grade worse, as
    one mistake fails all that a test checks. A case that is kept to kill a mutant displaces no other, as it may miss
    what the other would catch.
    """
    points = {entry.id: to_features(entry.points) for entry in entries}
    size = max((entry.points.max() + 1 for entry in entries if entry.points), default=0)
    cover_counts = np.zeros(size, dtype=np.int32)
    for entry in entries:
        if entry.reason != "mutant":
            cover_counts[points[entry.id]] += 1
    dropped = set()
    for entry in sorted(entries, key=_preference, reverse=True):
        if entry.reason == "coverage" and (cover_counts[points[entry.id]] > 1).all():
            cover_counts[points[entry.id]] -= 1
            dropped.add(entry.id)
    return [entry for entry in entries if entry.id not in dropped]


def _preference(entry: CorpusEntry) -> tuple[bool, bool, int, str]:
    """Sorts the best first: authored before generated, a success before an error, and small before large."""
    failed = not all(outcome.succeeded for outcome in entry.observation)
    return not entry.authored, failed, case_size(entry.case), entry.id
