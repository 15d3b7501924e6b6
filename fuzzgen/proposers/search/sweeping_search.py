"""The loop that search at a terminal and search in scenarios share: sweeps that compete for turns, and mutations."""

import itertools
import statistics
import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from pyroaring import BitMap

from fuzzgen.corpus import CorpusEntry
from fuzzgen.executor import Execution
from fuzzgen.feedback import CoverageFeedback
from fuzzgen.feedback.behaviour import Behaviour, BehaviourKind, Claim
from fuzzgen.harness import Case
from fuzzgen.proposers import policies
from fuzzgen.proposers.candidate import Candidate, Verdict
from fuzzgen.proposers.observing import observe_only
from fuzzgen.proposers.proposer import Proposals, ProposerContext
from fuzzgen.proposers.search.option_uses import (
    documented_options,
    option_sweep,
    single_count_sweep,
    untested_option_sweep,
)
from fuzzgen.proposers.search.own_branches import OwnBranches
from fuzzgen.proposers.search.scheduler import ParentScheduler
from fuzzgen.proposers.search.stages import Stage
from fuzzgen.proposers.search.value_generator import ValueGenerator
from fuzzgen.suite.stub import digest_of
from fuzzgen.triage import RefusalReason

BATCH = 8
BATCH_IF_WAITING = 2
TRIES_PER_TRIAGE = 12
LARGE_GAIN = 25  # lines, for which a case is triaged at once
OPTION_GAIN = 2.0  # for a sweep, as much as several new lines
MAX_WAITING = 200
MAX_REPLACEMENTS = 3  # that are tried for one case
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
        self._own_branches = OwnBranches(self._rng)
        self._sweeps: list[Sweep] = []
        self._start_cases: list[Case] = []
        self._waiting: list[tuple[Verdict, Sweep | None]] = []  # cases with new code, that have yet to be triaged
        self._refusals = np.zeros(len(context.target.build.points), np.int32)  # of the cases that reach each point
        self._tries = 0  # since the last of those was
        self._known_ids: set[str] = set()
        self._known_points = BitMap()
        self._results: set[bytes] = set()  # digests of what kept cases expect
        self._durations = deque([0.0], maxlen=15)

    @abstractmethod
    def owns(self, case: Case) -> bool:
        """Whether this search can mutate the case."""

    @abstractmethod
    def _mutate(self, case: Case) -> Case: ...

    @abstractmethod
    def _observe(self, sweep: Sweep | None, verdict: Verdict) -> None: ...

    @abstractmethod
    def _with_other_results(self, case: Case) -> Iterator[Case]:
        """Yields variants of the case that are likely to run its code, and to have a result that no other has."""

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
                if sweep and verdict.kept and _claims_an_option(candidate):
                    sweep.gains += OPTION_GAIN
                if verdict.reason in (RefusalReason.FLAKY, RefusalReason.SLOW) and self._gain(execution) >= LARGE_GAIN:
                    self._sweeps.append(Sweep(single_count_sweep(verdict.case, self._generator.dictionary), gains=20))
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

    def _option_sweeps(self, start: Case) -> Iterator[Candidate]:
        """Once each documented option has had its first value, a further sweep begins for those with no effect."""
        dictionary = self._generator.dictionary
        on_start = option_sweep(start, dictionary)
        yield from itertools.islice(on_start, len(documented_options(start, dictionary)))
        self._sweeps.append(Sweep(untested_option_sweep(self._context.corpus, dictionary, self.owns), gains=30))
        yield from on_start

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
        with self._lock:
            new_entries = [entry for entry in self._context.corpus.entries if entry.id not in self._known_ids]
            self._known_ids.update(entry.id for entry in new_entries)
            for entry in new_entries:
                self._replace_if_repeated(entry)
        for entry in new_entries:
            if self.owns(entry.case):
                self.add_parent(entry.execution)

    def _replace_if_repeated(self, entry: CorpusEntry) -> None:
        """A stub passes a case that expects the same as another. Selection prefers one with a result of its own."""
        is_repeated = digest_of(entry.observation) in self._results
        has_own_code = not entry.points <= self._known_points
        self._results.add(digest_of(entry.observation))
        self._known_points |= entry.points
        if is_repeated and has_own_code and not entry.authored and self._start_cases and self._context.suite_size:
            self._sweeps.append(Sweep(self._replacements(entry), gains=10))

    def _replacements(self, entry: CorpusEntry) -> Iterator[Candidate]:
        """Varies the case until one variant is kept. A case that lacks the surroundings first gets those of a start."""
        case = entry.case
        start = self._start_cases[0]
        if not self.owns(case):
            step = replace(start.steps[-1], args=(*case.steps[-1].args, *start.steps[-1].args), env=case.steps[-1].env)
            case = replace(start, steps=(*start.steps[:-1], step), files={**case.files, **start.files})
        controls = () if case.fixture else (case, start)
        claim = Claim(Behaviour(BehaviourKind.INPUT, "", detail=f"in place of {entry.id}"), controls)
        variants = itertools.chain([case] if case.fixture else [], self._with_other_results(case))  # it gets a branch
        for variant in itertools.islice(variants, MAX_REPLACEMENTS):
            if claim.behaviour in self._context.corpus.behaviours:
                return
            yield policies.bulk(variant, (claim,))

    def _generate(self) -> tuple[Candidate, Sweep | None]:
        while self._sweeps and self._rng.random() >= MUTATION_SHARE:
            (sweep,) = self._rng.choices(self._sweeps, [each.weight for each in self._sweeps])
            if candidate := next(sweep.candidates, None):
                sweep.tries += 1
                return self._own_branches.add_to(candidate) if candidate.claims else candidate, sweep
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


def _claims_an_option(candidate: Candidate) -> bool:
    return any(claim.behaviour.kind is BehaviourKind.OPTION for claim in candidate.claims)


def _only_run(candidate: Candidate) -> Candidate:
    return replace(candidate, policy=replace(candidate.policy, observe_only=True))


def _run(cases: list[Case]) -> Proposals[list[Verdict]]:
    return list((yield [policies.bulk(case) for case in cases]))
