"""Strengthening: looks for cases on which a surviving mutant differs from the gold binary."""

import random
import threading
import time
from collections import Counter, deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from fuzzgen.case import case_size
from fuzzgen.corpus import CorpusEntry
from fuzzgen.executor import Execution
from fuzzgen.harness import Case, dumps, encode_inputs, excerpt
from fuzzgen.mutation_testing.case_source import CaseSource
from fuzzgen.mutation_testing.mutant_builder import InvalidMutant
from fuzzgen.mutation_testing.mutant_pool import MutantPool
from fuzzgen.mutation_testing.mutants import Mutant
from fuzzgen.mutation_testing.survivors import Survivors
from fuzzgen.proposers import policies
from fuzzgen.proposers.candidate import KillsMutant, Verdict
from fuzzgen.proposers.proposer import Proposals, ProposerContext
from fuzzgen.triage import RefusalReason

T = TypeVar("T")

QUICK_TESTS = 4  # that each mutant is first tried on alone. Most are killed by one of them.
BATCH = 16
MAX_REFUSALS = 3  # after which a mutant is taken to differ only on cases that make no fair test
MAX_TIMES_SHOWN = 2  # after which a model is taken to have skipped a survivor
OWN_BUILD_SHARE = 0.1  # of the time, for mutants that need a build of their own, while others survive
POLL_SECONDS = 0.25


class MutantKiller:
    """A proposer of cases that kill survivors, which is also a model's `SurvivorSource`.

    It first finds the survivors among `mutants`: each gets a few tests, and then all that are left get each test.
    """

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
        self._tests = tests
        self._rng = random.Random(context.seed)
        self._survivors = Survivors(pool, self._rng)
        self._source = CaseSource(context, self._survivors)
        self._untried = deque(filter(pool.builder.is_known, mutants))
        self._unbuilt = deque(mutant for mutant in mutants if not pool.builder.is_known(mutant))
        self._unrun_tests = deque(tests)
        test_ids = {test.id for test in tests}
        self._unselected = deque(entry for entry in context.corpus.entries if entry.id not in test_ids)
        self._refusals = Counter[Mutant]()
        self._times_shown = Counter[Mutant]()
        self._build_seconds = 0.0
        self._started = time.monotonic()
        self._lock = threading.Lock()

    def propose(self) -> Proposals[str | None]:
        if mutants := self._take(self._untried, BATCH):
            for mutant in mutants:
                self._try_tests(mutant, QUICK_TESTS)
        elif tests := self._take(self._unrun_tests, BATCH):
            for test in tests:
                self._remove_killed(self._pool.runner.timed(test))
        elif self._should_build() and (mutants := self._take(self._unbuilt, 1)):
            started = time.monotonic()
            self._try_tests(mutants[0], len(self._tests))
            self._build_seconds += time.monotonic() - started
        elif not self._survivors.snapshot():
            return "done"
        else:
            stored = [entry.execution for entry in self._take(self._unselected, BATCH)]
            for execution in stored or (yield from self._source.next_batch()):
                yield from self._try_to_kill(execution)
        return None

    def wait(self) -> bool:
        """Blocks until the suite's survivors are known."""
        stopping = self._context.budget.stopping
        while self._untried or self._unrun_tests or (self._unbuilt and not self._not_skipped()):
            if stopping.wait(POLL_SECONDS):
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

    def _take(self, queue: deque[T], count: int) -> list[T]:
        with self._lock:
            return [queue.popleft() for _ in range(min(count, len(queue)))]

    def _should_build(self) -> bool:
        """With few survivors, a new one is more likely to yield a test than more search is."""
        share = OWN_BUILD_SHARE if len(self._survivors.snapshot()) > BATCH else 0.5
        is_due = self._build_seconds <= share * (time.monotonic() - self._started)
        return is_due or not self._survivors.snapshot()

    def _try_tests(self, mutant: Mutant, count: int) -> None:
        reaching = [test for test in self._tests if mutant.point in test.points]
        try:
            binary = self._pool.builder.binary_of(mutant)
        except InvalidMutant:
            return
        if self._pool.runner.first_to_fail(binary, mutant, self._rng.sample(reaching, min(count, len(reaching)))):
            self._pool.builder.discard(mutant)
        else:
            self._survivors.add(mutant)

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
        self._remove_killed(verdict.execution)
        return replace(verdict, detail=f"it kills the mutant at {mutant.file}:{mutant.line}")

    def _remove_killed(self, test: Execution) -> None:
        for mutant in self._survivors.killed_by(test):
            self._survivors.remove(mutant)
