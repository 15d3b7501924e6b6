"""Gives each test in a stock repository a branch of its own, so that few tests expect the same result."""

import itertools
import random
from dataclasses import replace

from fuzzgen.harness import Case, Entry
from fuzzgen.proposers.candidate import Candidate

TOPICS = (b"peel", b"ripen", b"sort", b"weigh", b"wash", b"pack", b"label")
_HEADS = b".git/refs/heads/"


class OwnBranches:
    def __init__(self, rng: random.Random) -> None:
        self._rng = rng
        self._names = (b"%s-%d" % (topic, number) for number in itertools.count(1) for topic in TOPICS)

    def add_to(self, candidate: Candidate) -> Candidate:
        """The controls of its claims get the branch too. A case with no repository stays as it is."""
        tips = [entry.data for name, entry in candidate.case.fixture.items() if name.startswith(_HEADS) and entry.data]
        if not tips:
            return candidate
        branch = {_HEADS + next(self._names): Entry(data=self._rng.choice(tips))}

        def with_branch(case: Case) -> Case:
            others = {name: entry for name, entry in case.files.items() if not name.startswith(_HEADS)}
            return replace(case, files=others | branch) if case.fixture == candidate.case.fixture else case

        claims = (replace(each, differs_from=tuple(map(with_branch, each.differs_from))) for each in candidate.claims)
        return replace(candidate, case=with_branch(candidate.case), claims=tuple(claims))
