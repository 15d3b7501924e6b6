"""The process of one job. It mutates cases, runs them, and sends its parent only those that may have something new."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection
from typing import cast

from fuzzgen.corpus import CorpusEntry, CorpusView
from fuzzgen.executor import Execution
from fuzzgen.executor.forking import ForkingExecutor
from fuzzgen.feedback import CoverageFeedback, to_features
from fuzzgen.proposers.candidate import NO_GAIN, Candidate, Verdict
from fuzzgen.proposers.proposer import Budget, ProposerContext, drive
from fuzzgen.proposers.search.command_search import CommandSearch
from fuzzgen.proposers.search.delegation import ProgramUsage
from fuzzgen.proposers.search.dictionary import Dictionary
from fuzzgen.triage import RefusalReason


@dataclass(frozen=True)
class Round:
    """The parent's request. The job answers with any number of lists of candidates, and then with a `RoundEnd`."""

    count: int
    entries: Sequence[CorpusEntry]  # that the job does not know yet
    usage: ProgramUsage | None  # for its first round


@dataclass(frozen=True)
class Judged:
    """The parent's answer to a list of candidates."""

    verdicts: Sequence[Verdict]
    entries: Sequence[CorpusEntry]


@dataclass(frozen=True)
class RoundEnd:
    runs: int  # of the program


class _CorpusCopy:
    """The entries and the coverage as they were at the fork, and what the parent has sent since."""

    def __init__(self, corpus: CorpusView) -> None:
        self.entries = list(corpus.entries)
        self.coverage = corpus.coverage

    def extend(self, entries: Sequence[CorpusEntry]) -> None:
        self.entries += entries
        for entry in entries:
            self.coverage.add(to_features(entry.points), entry.deflaked)


@dataclass
class _Grant:
    """The runs that are left of a round."""

    left: int = 0

    def take_runs(self, wanted: int) -> int:
        granted = min(wanted, self.left)
        self.left -= granted
        return granted


class Job:
    """It never touches the corpus's store, whose connection is the parent's."""

    def __init__(self, context: ProposerContext, dictionary: Dictionary, parent: Connection) -> None:
        self._parent = parent
        self._corpus = _CorpusCopy(context.corpus)
        self._grant = _Grant()
        self._executor = ForkingExecutor(context.target)
        own = replace(context, corpus=cast(CorpusView, self._corpus), budget=cast(Budget, self._grant))
        self._search = CommandSearch(own, dictionary=dictionary)

    def close(self) -> None:
        self._executor.close()

    def run_round(self, request: Round) -> None:
        runs_before = self._executor.runs
        if request.usage:
            self._search.only_mutate(request.usage)
        self._corpus.extend(request.entries)
        self._grant.left = request.count
        while self._grant.left:
            drive(self._search.propose(), self._evaluate)
        self._parent.send(RoundEnd(self._executor.runs - runs_before))

    def _evaluate(self, candidates: Sequence[Candidate]) -> list[Verdict]:
        executions = self._executor.run_batch([candidate.case for candidate in candidates])
        verdicts = [Verdict(execution, RefusalReason.NO_GAIN, NO_GAIN) for execution in executions]
        sent = [at for at, each in enumerate(executions) if self._concerns_parent(candidates[at], each)]
        if sent:
            self._parent.send([replace(candidates[at], execution=executions[at]) for at in sent])
            judged: Judged = self._parent.recv()
            self._corpus.extend(judged.entries)
            for at, verdict in zip(sent, judged.verdicts, strict=True):
                verdicts[at] = verdict
        return verdicts

    def _concerns_parent(self, candidate: Candidate, execution: Execution) -> bool:
        """Whether it may be kept, be a backup, or be a finding."""
        is_refused = execution.coverage is None or execution.crash or execution.lingered
        if candidate.claims or is_refused or execution.observation[-1].fault:
            return True
        coverage = self._corpus.coverage
        features = CoverageFeedback().features(execution)
        new = coverage.novel(features)
        if len(new):
            return len(new) >= candidate.min_gain and coverage.record_sighting(new)
        is_backup = coverage.needs_backup(features)
        if is_backup:
            coverage.record_backup(features)
        return is_backup
