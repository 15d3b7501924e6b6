"""Strengthening: looks for cases on which a surviving mutant differs from the gold binary."""

import random
import threading
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from fuzzgen.case import case_size
from fuzzgen.corpus import CorpusEntry
from fuzzgen.executor import Execution
from fuzzgen.harness import Case, dumps, encode_inputs, excerpt
from fuzzgen.mutation_testing.case_source import CaseSource
from fuzzgen.mutation_testing.discovery import Discovery
from fuzzgen.mutation_testing.mutant_pool import MutantPool
from fuzzgen.mutation_testing.mutants import Mutant
from fuzzgen.mutation_testing.survivors import Survivors
from fuzzgen.proposers import policies
from fuzzgen.proposers.candidate import KillsMutant, Verdict
from fuzzgen.proposers.proposer import Proposals, ProposerContext
from fuzzgen.triage import RefusalReason

BATCH = 16
MAX_REFUSALS = 3  # after which a mutant is taken to differ only on cases that make no fair test
MAX_TIMES_SHOWN = 2  # after which a model is taken to have skipped a survivor
POLL_SECONDS = 0.25


class MutantKiller:
    """A proposer of cases that kill survivors, which is also a model's `SurvivorSource`."""

    name = "search"
    parallel = True
    uses_model = False
    subject = "mutants"

    def __init__(
        self, context: ProposerContext, pool: MutantPool, tests: Sequence[CorpusEntry], mutants: Sequence[Mutant]
    ) -> None:
        self.files: Mapping[str, Path] = {}
        self._context = context
        self._pool = pool
        rng = random.Random(context.seed)
        self._survivors = Survivors(pool, rng)
        self._discovery = Discovery(pool, tests, mutants, self._survivors, rng)
        self._source = CaseSource(context, self._survivors)
        test_ids = {test.id for test in tests}
        self._unselected = [entry for entry in context.corpus.entries if entry.id not in test_ids]
        self._refusals = Counter[Mutant]()
        self._times_shown = Counter[Mutant]()
        self._lock = threading.Lock()

    def propose(self) -> Proposals[str | None]:
        if self._discovery.advance_if_due():
            return None
        if not self._survivors.snapshot():
            self._context.budget.stopping.wait(0 if self._discovery.finished else POLL_SECONDS)
            return "done" if self._discovery.finished else None
        with self._lock:
            stored = [self._pool.runner.timed(self._unselected.pop()) for _ in self._unselected[:BATCH]]
        for execution in stored or (yield from self._source.next_batch()):
            yield from self._try_to_kill(execution)
        return None

    def wait(self) -> bool:
        """Blocks until there are survivors that a model has not skipped, or no more will be found."""
        while not self._not_skipped() and not self._discovery.finished:
            if self._context.budget.stopping.wait(POLL_SECONDS):
                break
        return bool(self._not_skipped())

    def describe(self) -> Iterator[str]:
        """Yields the survivors that a model has seen least, each with the smallest case that reaches it."""
        for mutant in sorted(self._not_skipped(), key=lambda each: (self._times_shown[each], each.file, each.start)):
            reaching = (entry.case for entry in self._context.corpus.entries if mutant.point in entry.points)
            nearest = excerpt(dumps(encode_inputs(min(reaching, key=case_size, default=Case()))))
            function = self._context.target.build.points[mutant.point].function
            changes = mutant.diff(context=5).split("\n", 3)[3].expandtabs(1)
            yield f"{mutant.file}:{mutant.line} {function}\n{changes}\nreached by: {nearest}"
            self._times_shown[mutant] += 1

    def follow_up(self, verdict: Verdict) -> Proposals[Verdict]:
        """Tries a model's case on each survivor that it reaches.

        A case that was kept with no new code may not be selected, so a kill must become its reason to be kept.
        """
        execution = verdict.execution
        if verdict.reason not in (None, RefusalReason.NO_GAIN) or not execution.coverage:
            return verdict
        reached = (mutant for mutant in self._survivors.snapshot() if mutant.point in execution.coverage)
        killed = [mutant for mutant in reached if self._survivors.is_killed_by(mutant, execution)]
        if verdict.kept and (verdict.lines or verdict.branches):
            for mutant in killed:
                self._survivors.remove(mutant)
        elif killed:
            return (yield from self._keep(execution, killed[0]))
        return verdict

    def _not_skipped(self) -> list[Mutant]:
        return [mutant for mutant in self._survivors.snapshot() if self._times_shown[mutant] < MAX_TIMES_SHOWN]

    def _try_to_kill(self, execution: Execution) -> Proposals[None]:
        if self._context.budget.stopping.is_set():
            return
        mutant = next(self._survivors.killed_by(execution), None)
        if mutant and mutant in self._survivors:
            yield from self._keep(execution, mutant)

    def _keep(self, execution: Execution, mutant: Mutant) -> Proposals[Verdict]:
        kills = KillsMutant(mutant.point, partial(self._survivors.is_killed_by, mutant))
        (verdict,) = yield [policies.kills_mutant(execution.case, kills)]
        if not verdict.kept:
            self._refusals[mutant] += 1
            if self._refusals[mutant] >= MAX_REFUSALS:
                self._survivors.remove(mutant)
            return verdict
        self._survivors.remove(mutant)
        self._survivors.remove_killed_by(verdict.execution)
        self._discovery.add_test(verdict.execution)
        return replace(verdict, detail=f"it kills the mutant at {mutant.file}:{mutant.line}")
