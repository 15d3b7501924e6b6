"""Makes the cases that are tried on survivors: from the sweep and search, and by mutating cases that reach one."""

import math
import random
from collections import Counter, defaultdict, deque

from fuzzgen.case import case_size
from fuzzgen.executor import Execution
from fuzzgen.mutation_testing.mutants import Mutant
from fuzzgen.mutation_testing.survivors import Survivors
from fuzzgen.proposers import policies
from fuzzgen.proposers.candidate import Verdict
from fuzzgen.proposers.observing import observe_only
from fuzzgen.proposers.proposer import Proposals, ProposerContext
from fuzzgen.proposers.search import Search
from fuzzgen.triage import RefusalReason

BATCH = 16
UNDIRECTED_SHARE = 0.35  # of the batches
MAX_PARENTS = 40  # of one mutant
MAX_CASE = 64 << 10  # bytes


class CaseSource:
    """Thread-safe. Nothing that it proposes is stored."""

    def __init__(self, context: ProposerContext, survivors: Survivors) -> None:
        self._context = context
        self._survivors = survivors
        self._search = Search(context, recombines=True)
        self._rng = random.Random(context.seed)
        self._batches = Counter[Mutant]()
        self._parents: dict[int, deque[Execution]] = defaultdict(lambda: deque(maxlen=MAX_PARENTS))  # by point

    def next_batch(self) -> Proposals[list[Execution]]:
        verdicts: list[Verdict] = []
        mutant = min(self._survivors.snapshot(), key=self._effort, default=None)
        is_directed = mutant is not None and self._rng.random() >= UNDIRECTED_SHARE
        proposals = self._mutate_near(mutant) if mutant and is_directed else self._search.propose()
        yield from observe_only(proposals, lambda _, verdict: verdicts.append(verdict))
        return [verdict.execution for verdict in verdicts if _is_usable(verdict)]

    def _effort(self, mutant: Mutant) -> float:
        """A mutant that many other cases have reached needs fewer of its own."""
        return (1 + self._batches[mutant]) * math.sqrt(BATCH + self._survivors.attempts[mutant])

    def _mutate_near(self, mutant: Mutant) -> Proposals[str | None]:
        """A case that still reaches the mutant's line, with a new result, becomes a parent too."""
        self._batches[mutant] += 1
        parents = self._parents[mutant.point]
        if not parents:
            entries = [entry for entry in self._context.corpus.entries if mutant.point in entry.points]
            parents.extend(entry.execution for entry in self._rng.sample(entries, min(len(entries), MAX_PARENTS // 2)))
        chosen = list(parents.copy())
        cases = self._search.mutate_near(mutant.point, chosen, self._context.budget.take_runs(BATCH)) if chosen else []
        seen = [parent.observation for parent in chosen]
        for verdict in (yield [policies.bulk(case) for case in cases]):
            coverage = verdict.execution.coverage
            if _is_usable(verdict) and coverage and mutant.point in coverage and verdict.observation not in seen:
                seen.append(verdict.observation)
                parents.append(verdict.execution)
        return None


def _is_usable(verdict: Verdict) -> bool:
    is_clean = verdict.reason is RefusalReason.NO_GAIN and verdict.execution.coverage is not None
    return is_clean and case_size(verdict.case) < MAX_CASE
