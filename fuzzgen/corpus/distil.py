"""Chooses a suite's tests from the corpus."""

from collections.abc import Sequence

import numpy as np

from fuzzgen.case import case_size
from fuzzgen.corpus.store import Kept


def distil(corpus: Sequence[Kept]) -> list[Kept]:
    """Drops cases, worst first, while every point stays covered. Each one left is there for a reason.

    This leaves many small tests where a smallest cover would leave a few large ones, which grade worse:
    one slip fails all that a test checks. A case that is there to kill a mutant displaces none, as it may miss what
    the other would catch.
    """
    reach = {kept.id: np.array(kept.points.to_array(), dtype=np.intp) for kept in corpus}
    holders = np.zeros(max((kept.points.max() + 1 for kept in corpus if kept.points), default=0), dtype=np.int32)
    for kept in corpus:
        holders[reach[kept.id]] += kept.reason != "mutant"
    dropped = set()
    for kept in sorted(corpus, key=_badness, reverse=True):
        if kept.reason == "coverage" and (holders[reach[kept.id]] > 1).all():
            holders[reach[kept.id]] -= 1
            dropped.add(kept.id)
    return [kept for kept in corpus if kept.id not in dropped]


def _badness(kept: Kept) -> tuple[bool, bool, int, str]:
    """A case that someone meant beats one that search found, a success beats an error, and small beats large."""
    failed = not all(outcome.succeeded for outcome in kept.observation)
    return kept.case.origin == "search", failed, case_size(kept.case), kept.id
