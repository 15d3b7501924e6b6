"""Fuzzes a program briefly, to find the host's files and programs that its tests must be allowed to rely on."""

import os
import re
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from fuzzgen.case import input_text
from fuzzgen.corpus import Corpus, CorpusStore
from fuzzgen.executor import Execution
from fuzzgen.executor.sandboxed import SandboxExecutor
from fuzzgen.feedback import CoverageFeedback
from fuzzgen.feedback.behaviour import BehaviourFeedback
from fuzzgen.fuzzer.admit import Admission
from fuzzgen.fuzzer.budget import CampaignBudget, StopReason
from fuzzgen.fuzzer.loop import Evaluator, fuzz
from fuzzgen.fuzzer.settings import Settings
from fuzzgen.harness import Case, from_name
from fuzzgen.proposers.proposer import ProposerContext
from fuzzgen.target import FuzzTarget
from fuzzgen.timing import StageTimes
from fuzzgen.triage import Refusal
from fuzzgen.triage.checks import SandboxTriage, Screening, require_no_simple_dummy
from fuzzgen.triage.flake_risk import Risk
from fuzzgen.triage.reads import suggested_reads
from fuzzgen.triage.reruns import require_clean_end

SEARCH = Settings(runs=2000, time=15, target=100, jobs=1)
MAX_CASES_PER_CAUSE = 4  # a case may be unfair for another reason too, so a few are tried
MAX_CAUSES = 12
MAX_ADDITIONS = 12  # for one case. A compiler starts an assembler and a linker, and each of them reads files.


def find_reads(target: FuzzTarget, say: Callable[[str], None]) -> dict[str, Case]:
    """Returns the entries for `program.reads`, each with a case that is a fair test only if it is listed."""
    reads: dict[str, Case] = {}
    for cases in list(_refused_cases(target, say).values())[:MAX_CAUSES]:
        for case in cases:
            added = _reads_that_make_fair(target, case, tuple(reads))
            if added is not None:
                reads |= dict.fromkeys(added, case)
                break
    return dict(sorted(reads.items()))


class _RecordingTriage:
    """Records the cases that `program.reads` could allow. They are kept, so that search goes on from them."""

    def __init__(self, triage: SandboxTriage) -> None:
        self._triage = triage
        self.refused: dict[tuple[str, ...], list[Case]] = {}  # by the entries that their refusal suggests

    def screen(self, execution: Execution) -> Screening:
        try:
            return self._triage.screen(execution)
        except Refusal as refusal:
            entries = _new_entries(refusal, execution.case, ())
            if not entries:
                raise
            cases = self.refused.setdefault(entries, [])
            if len(cases) < MAX_CASES_PER_CAUSE:
                cases.append(execution.case)
            return Screening()

    def deflake(self, executions: Sequence[Execution], risk: Risk = Risk.NORMAL) -> list[Refusal | None]:
        return [None] * len(executions)


def _new_entries(refusal: Refusal, case: Case, listed: tuple[str, ...]) -> tuple[str, ...]:
    unasked = (path for path in refusal.reads if not _names(case, path))
    return suggested_reads(unasked, listed)[len(listed) :]


def _names(case: Case, path: str) -> bool:
    """Whether the case itself asks for the path, or for the program by its name. Search makes up many such names."""
    folder, name = os.path.split(path)
    word = from_name(name if folder.endswith("bin") else path)
    return bool(re.search(rb"(?<![\w.-])" + re.escape(word) + rb"(?![\w.-])", input_text(case)))


def _refused_cases(target: FuzzTarget, say: Callable[[str], None]) -> Mapping[tuple[str, ...], Sequence[Case]]:
    """Searches with a temporary corpus, so the task's own corpus and budget stay as they are."""
    from fuzzgen.proposers.search import Search  # Hypothesis is slow to import

    with (
        tempfile.TemporaryDirectory(prefix="fuzzgen-") as folder,
        closing(CorpusStore(Path(folder, "corpus.db"))) as store,
        closing(SandboxExecutor(target)) as executor,
    ):
        corpus = Corpus(store, target.build.points)
        budget = CampaignBudget(SEARCH, corpus.metadata)
        context = ProposerContext(Path(folder), target, corpus, budget, seed=0, examples=True, say=say)
        triage = _RecordingTriage(SandboxTriage(executor.runners))
        feedback = CoverageFeedback()
        behaviours = BehaviourFeedback(executor, lambda: context.interface)
        times = StageTimes()
        name = target.task.name
        admission = Admission(executor, feedback, behaviours, triage, corpus, program=name, retired={}, times=times)
        evaluator = Evaluator(executor, feedback, behaviours, corpus, admission, target.check_case, times)
        if fuzz([Search(context)], evaluator, budget, SEARCH.jobs).stop_reason is StopReason.INTERRUPTED:
            raise KeyboardInterrupt
        return triage.refused


def _reads_that_make_fair(target: FuzzTarget, case: Case, known: tuple[str, ...]) -> tuple[str, ...] | None:
    """Returns what must be added to the `known` entries for the case to pass triage, or None if nothing makes it."""
    added: tuple[str, ...] = ()
    for _ in range(MAX_ADDITIONS):
        program = target.task.program.model_copy(update={"reads": known + added})
        refusal = _triage(replace(target, task=target.task.model_copy(update={"program": program})), case)
        if refusal is None:
            return added
        new = _new_entries(refusal, case, program.reads)
        if not new:
            return None
        added += new
    return None


def _triage(target: FuzzTarget, case: Case) -> Refusal | None:
    with closing(SandboxExecutor(target)) as executor:
        triage = SandboxTriage(executor.runners)
        execution = executor.run(case)
        try:
            require_clean_end(execution)
            require_no_simple_dummy(execution)
            triage.screen(execution)
        except Refusal as refusal:
            return refusal
        return triage.deflake([execution])[0]
