"""Looks for any input that tells each survivor of a sample from the gold binary. It adds no test."""

import random
from collections import Counter
from collections.abc import Iterable

from fuzzgen.mutation_testing.case_source import CaseSource
from fuzzgen.mutation_testing.mutant_pool import MutantPool
from fuzzgen.mutation_testing.mutants import Mutant
from fuzzgen.mutation_testing.survivors import Survivors
from fuzzgen.proposers import policies
from fuzzgen.proposers.proposer import Proposals, ProposerContext

MIN_ATTEMPTS = 200  # cases that must reach a mutant, and not kill it, before it is called likely equivalent
MAX_REFUSALS = 3


class EquivalenceSearch:
    name = "search"
    parallel = True
    uses_model = False

    def __init__(self, context: ProposerContext, pool: MutantPool, mutants: Iterable[Mutant]) -> None:
        self._survivors = Survivors(pool, random.Random(context.seed), mutants)
        self._source = CaseSource(context, self._survivors)
        self._refusals = Counter[Mutant]()

    def likely_equivalent(self) -> set[Mutant]:
        return {mutant for mutant in self._survivors.snapshot() if self._survivors.attempts[mutant] >= MIN_ATTEMPTS}

    def propose(self) -> Proposals[str | None]:
        """A difference counts only on a case that passes screening, as a flaky one differs on any binary."""
        if not self._survivors.snapshot():
            return "done"
        for execution in (yield from self._source.next_batch()):
            killed = list(self._survivors.killed_by(execution))
            if not killed:
                continue
            (verdict,) = yield [policies.trial(execution.case)]
            self._refusals.update(() if verdict.kept else killed)
            for mutant in killed:
                if verdict.kept or self._refusals[mutant] >= MAX_REFUSALS:
                    self._survivors.remove(mutant)
        return None
