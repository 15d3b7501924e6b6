"""The loop that search at a terminal and search in scenarios share: sweeps that compete for turns, and mutations."""

import statistics
import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fuzzgen.executor import Execution
from fuzzgen.feedback import CoverageFeedback
from fuzzgen.harness import Case
from fuzzgen.proposers import policies
from fuzzgen.proposers.candidate import Candidate, Verdict
from fuzzgen.proposers.observing import observe_only
from fuzzgen.proposers.proposer import Proposals, ProposerContext
from fuzzgen.proposers.search.scheduler import ParentScheduler
from fuzzgen.proposers.search.stages import Stage
from fuzzgen.proposers.search.value_generator import ValueGenerator
from fuzzgen.triage import RefusalReason

BATCH = 8
BATCH_IF_WAITING = 2
TRIES_PER_TRIAGE = 12
LARGE_GAIN = 25  # lines, for which a case is triaged at once
MAX_WAITING = 200
MUTATION_SHARE = 0.35
WAITING_SECONDS = 0.08  # a usual case that takes longer is taken to sleep for most of that


@dataclass(eq=False)
class Sweep:
    candidates: Iterator[Candidate]
    gains: float  # it starts with what is expected of it
    tries: int = 0

    @property
    def weight(self) -> float:
        return (self.gains / (8 + self.tries)) ** 2


class SweepingSearch(ABC):
    """Thread-safe. `lock` also guards what it shares with the rest of search: the dictionary and the random numbers."""

    def __init__(self, context: ProposerContext, generator: ValueGenerator, lock: threading.Lock) -> None:
        self._context = context
        self._generator = generator
        self._rng = generator.rng
        self._lock = lock
        self._scheduler = ParentScheduler(len(context.target.build.points), self._rng)
        self._sweeps: list[Sweep] = []
        self._start_cases: list[Case] = []
        self._waiting: list[tuple[Verdict, Sweep | None]] = []  # cases with new code, that have yet to be triaged
        self._refusals = np.zeros(len(context.target.build.points), np.int32)  # of the cases that reach each point
        self._tries = 0  # since the last of those was
        self._known_ids: set[str] = set()
        self._durations = deque([0.0], maxlen=15)

    @abstractmethod
    def owns(self, case: Case) -> bool:
        """Whether this search can mutate the case."""

    @abstractmethod
    def _mutate(self, case: Case) -> Case: ...

    @abstractmethod
    def _observe(self, sweep: Sweep | None, verdict: Verdict) -> None: ...

    def _next_claim(self) -> Candidate | None:
        """A case that is proposed again, as a test."""
        return None

    @property
    def mostly_waits(self) -> bool:
        return statistics.median(self._durations.copy()) > WAITING_SECONDS

    def add_parent(self, execution: Execution) -> None:
        last = execution.observation[-1]
        with self._lock:
            self._scheduler.add(execution, weight=1.0 if last.running or not execution.case.is_live else 0.2)

    def mutate_some(self, parents: Sequence[Execution], count: int) -> list[Case]:
        self._learn_from_new_entries()
        with self._lock:
            cases = [self._mutate(parent.case) for parent in self._rng.choices(parents, k=count)]
        return list(filter(self._is_valid, cases))

    def propose(self) -> Proposals[str | None]:
        count = self._context.budget.take_runs(BATCH_IF_WAITING if self.mostly_waits else BATCH)
        if not count:
            return "runs"
        self._learn_from_new_entries()
        with self._lock:
            self._scheduler.update_weights()
            best = self._take_best_waiting()
            claim = self._next_claim()
            batch = [*([best] if best else []), *([(claim, None)] if claim else [])]
            tries = [self._generate() for _ in range(count - len(batch))]
            self._tries += len(tries)
        batch += [
            (each if each.claims or each.case in self._start_cases else _only_run(each), by) for each, by in tries
        ]
        batch = [(candidate, sweep) for candidate, sweep in batch if self._is_valid(candidate.case)]
        verdicts = yield [candidate for candidate, _ in batch]
        with self._lock:
            for (candidate, sweep), verdict in zip(batch, verdicts, strict=True):
                execution = verdict.unminimized or verdict.execution
                self._durations.append(execution.seconds)
                if execution.coverage:
                    self._scheduler.record_coverage(execution.coverage)
                if candidate.policy.observe_only and self._gain(execution):
                    self._waiting.append((verdict, sweep))
                    continue
                if verdict.reason not in (None, RefusalReason.NO_GAIN):
                    self._refusals[CoverageFeedback().features(execution)] += 1
                self._observe(sweep, verdict)
        return None

    def _add_starts(self, starts: Sequence[Execution]) -> None:
        """Call it with the lock held."""
        self._start_cases += (start.case for start in starts)
        self._sweeps.append(Sweep(iter([policies.bulk(start.case) for start in starts]), gains=100))
        for start in starts:
            self._scheduler.add(start)
            self._durations.append(start.seconds)

    def _take_best_waiting(self) -> tuple[Candidate, Sweep | None] | None:
        """Triage costs some twenty tries, so the case with most new code goes first, and may spare others."""
        ranked = [(self._gain(verdict.execution), verdict, sweep) for verdict, sweep in self._waiting]
        ranked.sort(key=lambda each: -each[0])
        for gain, verdict, sweep in ranked:
            if not gain:
                self._observe(sweep, verdict)
        self._waiting = [(verdict, sweep) for gain, verdict, sweep in ranked[:MAX_WAITING] if gain]
        is_due = self._tries >= TRIES_PER_TRIAGE or self.mostly_waits
        if not self._waiting or not (is_due or ranked[0][0] >= LARGE_GAIN):
            return None
        self._tries = 0
        verdict, sweep = self._waiting.pop(0)
        return policies.bulk(verdict.case), sweep

    def _gain(self, execution: Execution) -> float:
        """In lines. A branch counts for less. A case with the code of refused ones may well be refused too."""
        coverage = self._context.corpus.coverage
        new = coverage.novel(CoverageFeedback().features(execution))
        lines, branches = coverage.count(new)
        return (lines + branches / 4) / (1 + int(self._refusals[new].sum())) if len(new) else 0

    def _learn_from_new_entries(self) -> None:
        """Every kept case that it owns becomes a parent, whoever proposed it."""
        for entry in self._context.corpus.entries:
            if entry.id not in self._known_ids:
                self._known_ids.add(entry.id)
                if self.owns(entry.case):
                    self.add_parent(entry.execution)

    def _generate(self) -> tuple[Candidate, Sweep | None]:
        while self._sweeps and self._rng.random() >= MUTATION_SHARE:
            (sweep,) = self._rng.choices(self._sweeps, [each.weight for each in self._sweeps])
            if candidate := next(sweep.candidates, None):
                sweep.tries += 1
                return candidate, sweep
            self._sweeps.remove(sweep)
        self._generator.hints = []
        parent = self._scheduler.pick()
        parent.children += 1
        return policies.bulk(self._mutate(parent.case)), None

    def _is_valid(self, case: Case) -> bool:
        try:
            self._context.target.check_case(case)
        except ValueError:
            return False
        return True


def run_unstored(stage: Stage[list[Execution]]) -> Proposals[list[Execution]]:
    """Runs a stage to its end. None of its cases is stored, or counts against the budget."""
    try:
        cases = next(stage)
        while True:
            verdicts = yield from observe_only(_run([each for each in cases if isinstance(each, Case)]))
            cases = stage.send([verdict.execution for verdict in verdicts])
    except StopIteration as end:
        executions: list[Execution] = end.value
        return executions


def _only_run(candidate: Candidate) -> Candidate:
    return replace(candidate, policy=replace(candidate.policy, observe_only=True))


def _run(cases: list[Case]) -> Proposals[list[Verdict]]:
    return list((yield [policies.bulk(case) for case in cases]))
