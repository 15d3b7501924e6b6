"""How many tests a stub passes: a program that gives one fixed answer for each first argument."""

import hashlib
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple, Self

from fuzzgen.harness import Case, Observation, dumps, encode_observation


class Answer(NamedTuple):
    """What a stub sees of a test, and what it must do to pass."""

    first_argument: tuple[bytes, ...]  # empty if the test has no arguments
    expectation: bytes  # a digest

    @classmethod
    def of(cls, case: Case, expected: Observation) -> Self:
        return cls(case.steps[0].args[:1], digest_of(expected))


def digest_of(expected: Observation) -> bytes:
    return hashlib.sha256(dumps(encode_observation(expected))).digest()


def stub_passes(answers: Iterable[Answer]) -> int:
    """The best stub gives the commonest answer for each first argument.

    An answer that only one test expects does not count, as a stub could get it only by reading that test.
    """
    counts = Counter(answers)
    totals = Counter(answer.expectation for answer in counts.elements())
    best: Counter[tuple[bytes, ...]] = Counter()
    for answer, count in counts.items():
        if totals[answer.expectation] > 1:
            best[answer.first_argument] = max(best[answer.first_argument], count)
    return best.total()
