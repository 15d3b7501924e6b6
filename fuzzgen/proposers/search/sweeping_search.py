"""The loop that search at a terminal and search in scenarios share: sweeps that compete for turns, and mutations."""

import statistics
import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from fuzzgen.executor import Execution
from fuzzgen.harness import Case
from fuzzgen.proposers import policies
from fuzzgen.proposers.candidate import Candidate, Verdict
from fuzzgen.proposers.observing import observe_only
from fuzzgen.proposers.proposer import Proposals, ProposerContext
from fuzzgen.proposers.search.scheduler import ParentScheduler
from fuzzgen.proposers.search.stages import Stage
from fuzzgen.proposers.search.value_generator import ValueGenerator

BATCH = 8
BATCH_IF_WAITING = 2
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
            claim = self._next_claim()
            claimed = [(claim, None)] if claim else []
            batch = [*claimed, *(self._generate() for _ in range(count - len(claimed)))]
        batch = [(candidate, sweep) for candidate, sweep in batch if self._is_valid(candidate.case)]
        verdicts = yield [candidate for candidate, _ in batch]
        with self._lock:
            for (_, sweep), verdict in zip(batch, verdicts, strict=True):
                execution = verdict.unminimized or verdict.execution
                self._durations.append(execution.seconds)
                if execution.coverage:
                    self._scheduler.record_coverage(execution.coverage)
                self._observe(sweep, verdict)
        return None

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


def _run(cases: list[Case]) -> Proposals[list[Verdict]]:
    return list((yield [policies.bulk(case) for case in cases]))
