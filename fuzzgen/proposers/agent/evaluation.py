"""Proposes a model's cases, and collects their verdicts."""

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from fuzzgen.case import case_size
from fuzzgen.executor import Execution
from fuzzgen.harness import Case
from fuzzgen.proposers import policies
from fuzzgen.proposers.agent.drafts import read_draft
from fuzzgen.proposers.candidate import Candidate, Verdict
from fuzzgen.proposers.proposer import Proposals, ProposerContext
from fuzzgen.target import TargetInfo
from fuzzgen.triage import RefusalReason

BULK_BATCH = 16
BULK_SECONDS = 60.0  # for one generator's cases
LARGE_CASE_BYTES = 32 << 10  # bytes; a case this large would not finish within the short timeout of a batch


def propose_each(drafts: Iterable[Any], context: ProposerContext) -> Proposals[list[Verdict]]:
    """Proposes cases one at a time, and returns early if the run is stopping."""
    # The first cases follow the docs, and make better tests than those that search found while they were written.
    first_batch = all(entry.case.origin != "agent" for entry in context.corpus.entries)
    verdicts = []
    for case in _parse(drafts, context.target):
        if isinstance(case, Verdict):
            verdicts.append(case)
        elif context.budget.stopping.is_set() or not context.budget.take_runs(1):
            break
        else:
            verdicts += yield from _propose([policies.single(case, ignore_search_coverage=first_batch)], context)
    return verdicts


def propose_in_bulk(drafts: Iterable[Any], context: ProposerContext) -> Proposals[list[Verdict]]:
    """Proposes many cases in batches. Most of them are expected to gain nothing."""
    cases = _parse(drafts, context.target)
    deadline = time.monotonic() + BULK_SECONDS
    verdicts = []
    while time.monotonic() < deadline and not context.budget.stopping.is_set():
        batch = list(islice(cases, BULK_BATCH))
        if not batch:
            break
        verdicts += [case for case in batch if isinstance(case, Verdict)]
        valid = [case for case in batch if isinstance(case, Case)]
        granted = valid[: context.budget.take_runs(len(valid))]
        small = yield [policies.bulk(case) for case in granted if case_size(case) < LARGE_CASE_BYTES]
        for verdict in small:
            if _deserves_full_evaluation(verdict, context) and time.monotonic() < deadline:
                (verdict,) = yield [policies.single(verdict.case)]
            verdicts.append((yield from _follow_up(verdict, context)))
        verdicts += yield from _propose(
            [policies.single(case) for case in granted if case_size(case) >= LARGE_CASE_BYTES], context
        )
    return verdicts


def _propose(candidates: Sequence[Candidate], context: ProposerContext) -> Proposals[list[Verdict]]:
    verdicts = []
    for verdict in (yield candidates):
        verdicts.append((yield from _follow_up(verdict, context)))
    return verdicts


def _follow_up(verdict: Verdict, context: ProposerContext) -> Proposals[Verdict]:
    """Tries the case on any surviving mutants. The result has no coverage, as a generator may make thousands."""
    if context.survivors:
        verdict = yield from context.survivors.follow_up(verdict)
    return replace(verdict, execution=replace(verdict.execution, coverage=None))


def _deserves_full_evaluation(verdict: Verdict, context: ProposerContext) -> bool:
    """Returns whether the batch may have dropped a good case.

    A batch does not wait for a slow case, and seldom retries code that only refused cases have reached.
    """
    coverage = verdict.execution.coverage
    if verdict.reason is RefusalReason.NO_GAIN and coverage:
        return len(context.corpus.coverage.novel(coverage.points)) > 0
    return verdict.reason is RefusalReason.SLOW


def _parse(drafts: Iterable[Any], target: TargetInfo) -> Iterator[Case | Verdict]:
    """Yields each draft as a case, or as the verdict that it is invalid."""
    for draft in drafts:
        try:
            case = read_draft(draft, {target.task.program.invoked_as, "./executable"})
            target.check_case(case)
            yield case
        except ValueError as error:
            yield Verdict(Execution(Case()), RefusalReason.INVALID, str(error))
