"""Starts: the cases from which search at a terminal and search in scenarios begin their sweeps."""

import numpy as np

from fuzzgen.executor import Execution
from fuzzgen.feedback import CoverageFeedback

MAX_STARTS = 8
MIN_NEW_POINTS = 5  # that a further start must add

NOTES = "".join(
    [
        "Notes for the week\n\nBuy lemons, rice and 2 candles.\n\tAn indented line with a tab\n",
        "A café in 日本 is open late.\n",
        "A long line: " + "the river runs past the garden and " * 4 + "ends.\n\n",
        *(f"item {number}: {['apple', 'banana', 'cherry'][number % 3]}\n" for number in range(1, 41)),
    ]
).encode()


def best_starts(executions: list[Execution]) -> list[Execution]:
    """The one that covers most, and then those that add most to it. An earlier one wins if it does almost as well."""
    features = CoverageFeedback().features
    chosen: list[Execution] = []
    covered = np.zeros(0, np.intp)
    while executions and len(chosen) < MAX_STARTS:
        gains = [len(np.setdiff1d(features(each), covered, assume_unique=True)) for each in executions]
        if chosen and max(gains) < MIN_NEW_POINTS:
            break
        chosen.append(executions.pop(next(at for at, gain in enumerate(gains) if gain >= 0.9 * max(gains))))
        covered = np.union1d(covered, features(chosen[-1]))
    return chosen
