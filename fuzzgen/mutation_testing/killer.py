"""Strengthening: looks for cases on which a surviving mutant differs from the gold binary."""

import random
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import takewhile

from fuzzgen.case import case_size
from fuzzgen.corpus import CorpusEntry
from fuzzgen.executor import Execution
from fuzzgen.executor.timeout import MIN_SECONDS
from fuzzgen.harness import Case, dumps, encode_inputs, excerpt
from fuzzgen.mutation_testing.mutant_runner import InvalidMutant, MutantRunner
from fuzzgen.mutation_testing.mutants import Mutant
from fuzzgen.mutation_testing.scoring import SURVIVED, Scorer
from fuzzgen.pool import Pool
from fuzzgen.proposers import policies
from fuzzgen.proposers.candidate import KillsMutant, Verdict
from fuzzgen.proposers.proposer import Proposals, ProposerContext
from fuzzgen.proposers.search import Search
from fuzzgen.suite.freeze import SUITE_IDS
from fuzzgen.triage import RefusalReason

BATCH = 32
MAX_BATCHES = 12  # per survivor; after that, a new mutant is more likely to yield a test
CACHE_SIZE = 4_000  # executions that are remembered, to be tried on other survivors
MAX_CACHED_CASE = 16 << 10  # bytes
MAX_PARENTS = 40
MAX_TIMES_SHOWN = 2  # after which a model is taken to have skipped a survivor
SURVIVORS_PER_REQUEST = 25  # the number of new survivors that justifies a call to a model
MAX_WAIT_SECONDS = 90.0  # the longest wait for that many
POLL_SECONDS = 0.25
MUTANT_TIMEOUT = 5 * MIN_SECONDS


@dataclass(eq=False)
class LiveMutant:
    """A survivor, with the work that has been spent on it."""

    mutant: Mutant
    batches: int = 0
    times_shown: int = 0  # to a model
    parents: deque[Execution] = field(default_factory=lambda: deque(maxlen=MAX_PARENTS))

    def is_reached_by(self, execution: Execution) -> bool:
        return execution.coverage is not None and self.mutant.point in execution.coverage


class MutantKiller:
    """A proposer of cases that kill survivors, which is also a model's `SurvivorSource`.

    Between survivors it scores the `unscored` mutants, to find more.
    """

    name = "search"
    parallel = True
    uses_model = False

    def __init__(
        self,
        context: ProposerContext,
        runners: Pool[MutantRunner],
        scorer: Scorer,
        survivors: Iterable[Mutant],
        unscored: Iterable[Mutant],
    ) -> None:
        self._context = context
        self._runners = runners
        self._scorer = scorer
        self._search = Search(context)
        self._rng = random.Random(context.seed)
        self._lock = threading.Lock()
        self._live = [LiveMutant(mutant) for mutant in survivors]
        self._unscored = deque(unscored)
        self._max_batches = MAX_BATCHES
        self._cache = deque((entry.execution for entry in context.corpus.entries), CACHE_SIZE)
        self._unselected = {entry.id for entry in context.corpus.entries} - set(context.corpus.metadata.get(SUITE_IDS))

    def propose(self) -> Proposals[str | None]:
        with self._lock:
            live = min(self._live, key=lambda each: each.batches, default=None)
            wants_new_mutant = not live or live.batches >= self._max_batches
            mutant = self._unscored.popleft() if self._unscored and wants_new_mutant else None
            if live and not mutant:
                live.batches += 1
        if mutant:
            if self._scorer.classify(mutant, self._tests()) == SURVIVED:
                self._live.append(LiveMutant(mutant))
        elif live:
            executions = (yield from self._from_search(live)) if live.parents else self._from_cache(live)
            yield from self._try_to_kill(live, executions)
        else:
            return "done"
        return None

    def wait(self) -> bool:
        """Blocks until there are enough new survivors; the first call needs only one.

        Meanwhile each survivor is tried only on the cached cases, so that more are found.
        """
        self._max_batches = 1
        is_first_call = not any(live.times_shown for live in self._live.copy())
        deadline = time.monotonic() + (0 if is_first_call else MAX_WAIT_SECONDS)
        while self._unscored and not self._context.budget.stopping.wait(POLL_SECONDS):
            unseen = sum(not live.times_shown for live in self._live.copy())
            if unseen >= (SURVIVORS_PER_REQUEST if time.monotonic() < deadline else 1):
                break
        self._max_batches = MAX_BATCHES
        return bool(self._not_skipped())

    def describe(self) -> Iterator[str]:
        """Yields the survivors that a model has seen least, each with the smallest case that reaches it."""
        for live in sorted(
            self._not_skipped(), key=lambda each: (each.times_shown, each.mutant.file, each.mutant.start)
        ):
            reaching = (entry.case for entry in self._context.corpus.entries if live.mutant.point in entry.points)
            nearest = excerpt(dumps(encode_inputs(min(reaching, key=case_size, default=Case()))))
            function = self._context.target.build.points[live.mutant.point].function
            changes = live.mutant.diff(context=5).split("\n", 3)[3].expandtabs(1)
            yield f"{live.mutant.file}:{live.mutant.line} {function}\n{changes}\nreached by: {nearest}"
            live.times_shown += 1

    def follow_up(self, verdict: Verdict) -> Proposals[Verdict]:
        """Tries a model's case on every survivor that it reaches.

        A case that was kept with no new code may not be selected, so a kill must become its reason to be kept.
        """
        execution = verdict.execution
        if verdict.kept and (verdict.lines or verdict.branches):
            with self._runners.borrow() as runner:
                self._remove_killed(runner, execution)
            return verdict
        if verdict.reason not in (None, RefusalReason.NO_GAIN) or not execution.coverage:
            return verdict
        for live in self._live.copy():
            if not live.is_reached_by(execution):
                continue
            kill = yield from self._try_to_kill(live, [execution])
            if kill:
                verdict = kill
                break
        self._cache.append(execution)  # cached last, or search might store an unnamed copy first
        return verdict

    def _not_skipped(self) -> list[LiveMutant]:
        return [live for live in self._live.copy() if live.times_shown < MAX_TIMES_SHOWN]

    def _tests(self) -> list[CorpusEntry]:
        entries = self._context.corpus.entries
        return [entry for entry in entries if entry.id not in self._unselected or entry.reason == "mutant"]

    def _from_cache(self, live: LiveMutant) -> list[Execution]:
        """Returns cached executions that reach the mutant, and picks its first parents.

        These already ran for other survivors, so each costs only a run of the mutant.
        """
        cached = list(filter(live.is_reached_by, self._cache.copy()))
        cached = self._rng.sample(cached, min(len(cached), BATCH * MAX_BATCHES // 2))
        entries = [entry for entry in self._context.corpus.entries if live.mutant.point in entry.points]
        entries = self._rng.sample(entries, min(len(entries), MAX_PARENTS // 2))
        live.parents.extend([*(entry.execution for entry in entries), *cached[: MAX_PARENTS // 2]])
        return cached

    def _from_search(self, live: LiveMutant) -> Proposals[list[Execution]]:
        """Mutates the parents. A case that still reaches the line, with a new result, becomes a parent too."""
        parents = list(live.parents.copy())
        cases = self._search.mutate_near(live.mutant.point, parents, self._context.budget.take_runs(BATCH))
        seen = [parent.observation for parent in parents]
        reaching = []
        for verdict in (yield [policies.bulk(case) for case in cases]):
            usable = verdict.reason in (None, RefusalReason.NO_GAIN) and case_size(verdict.case) < MAX_CACHED_CASE
            if not usable or not verdict.execution.coverage:
                continue
            execution = verdict.execution
            if live.is_reached_by(execution):
                reaching.append(execution)
            if execution.observation not in seen:
                seen.append(execution.observation)
                self._cache.append(execution)
                if live.is_reached_by(execution):
                    live.parents.append(execution)
        return reaching

    def _try_to_kill(self, live: LiveMutant, executions: Sequence[Execution]) -> Proposals[Verdict | None]:
        """Proposes the first case that kills the mutant, and returns its verdict. Returns None if none kills it."""
        with self._runners.borrow() as runner:
            kills = partial(self._kills, runner, live)
            worth_trying = takewhile(
                lambda _: live in self._live and not self._context.budget.stopping.is_set(), executions
            )
            killer = next(filter(kills, worth_trying), None)
            if killer is None:
                return None
            (verdict,) = yield [policies.kills_mutant(killer.case, KillsMutant(live.mutant.point, kills))]
            if not verdict.kept:
                live.batches += 1  # a refusal costs as much as a batch
                return verdict
            self._remove(live)
            self._remove_killed(runner, verdict.execution)
            return replace(verdict, detail=f"it kills the mutant at {live.mutant.file}:{live.mutant.line}")

    def _remove_killed(self, runner: MutantRunner, execution: Execution) -> None:
        """Removes every survivor that a new test kills, which is often more than the one it was kept for."""
        for live in self._live.copy():
            if live.is_reached_by(execution) and self._kills(runner, live, execution):
                self._remove(live)

    def _kills(self, runner: MutantRunner, live: LiveMutant, execution: Execution) -> bool:
        try:
            return runner.differs(runner.build(live.mutant), execution.case, execution.observation, MUTANT_TIMEOUT)
        except InvalidMutant:  # it built when it was scored, so the build is at fault
            self._remove(live)
            return False

    def _remove(self, live: LiveMutant) -> None:
        with self._lock:
            if live in self._live:
                self._live.remove(live)
