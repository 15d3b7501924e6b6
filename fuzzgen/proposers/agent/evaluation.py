"""Proposes a model's cases, and describes their verdicts to the model."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from fuzzgen.case import case_size
from fuzzgen.executor import Execution
from fuzzgen.harness import Case, command_line, dumps, encode_inputs, ending, excerpt, from_name, printable
from fuzzgen.proposers import policies
from fuzzgen.proposers.agent.drafts import read_draft
from fuzzgen.proposers.agent.prompts import clip
from fuzzgen.proposers.candidate import Candidate, Verdict
from fuzzgen.proposers.proposer import Proposals, ProposerContext
from fuzzgen.target import TargetInfo
from fuzzgen.triage import RefusalReason

BULK_BATCH = 16
BULK_SECONDS = 60.0  # for one generator's cases
LARGE_CASE_BYTES = 32 << 10  # bytes; a case this large would not finish within the short timeout of a batch
SAMPLES_PER_KIND = 2  # examples shown for each kind of verdict on a generator's cases
MIN_DESCRIPTION_CHARS = 160  # a shorter description of a sample is useless
INPUT_WIDTH = 200
OUTPUT_WIDTH = 120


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


def describe_verdicts(verdicts: Sequence[Verdict], target: TargetInfo, max_chars: int) -> list[str]:
    """Describes each verdict, in `max_chars` characters in all. What short descriptions leave goes to the long ones."""
    descriptions = [f"{number}. {_describe_verdict(verdict, target)}" for number, verdict in enumerate(verdicts, 1)]
    for position, index in enumerate(sorted(range(len(descriptions)), key=lambda index: len(descriptions[index]))):
        descriptions[index] = clip(descriptions[index], max_chars // (len(descriptions) - position))
        max_chars -= len(descriptions[index])
    return descriptions


def summarize_verdicts(verdicts: Iterable[Verdict], max_chars: int) -> tuple[Counter[str], list[Verdict]]:
    """Counts a generator's verdicts by kind, and picks samples. Refusals come first, as they teach the model most."""
    counts = Counter[str]()
    samples = []
    for verdict in verdicts:
        status = f", status {verdict.observation[-1].status}" if verdict.reason is RefusalReason.NO_GAIN else ""
        kind = f"{verdict.reason or 'kept'}{status}"
        counts[kind] += 1
        if verdict.kept or counts[kind] <= SAMPLES_PER_KIND:
            samples.append(verdict)
    return counts, sorted(samples, key=lambda verdict: verdict.kept)[: max_chars // MIN_DESCRIPTION_CHARS + 1]


def _describe_verdict(verdict: Verdict, target: TargetInfo) -> str:
    """Describes one verdict.

    The verdict comes first, because the end may be truncated. For a kept case that succeeded, only its output is added.
    """
    case = verdict.case
    invoked_as = from_name(target.task.program.invoked_as)
    heading = "refused (no-gain)" if verdict.reason is RefusalReason.NO_GAIN else str(verdict)
    lines = [f"{heading} [{case.name}]" if case.name else heading]
    for step, outcome in zip(case.steps, verdict.observation, strict=False):
        printed = {"stderr": outcome.stderr, "stdout": outcome.stdout, "changed": b", ".join(outcome.effects)}
        outputs = [f"{label}: {excerpt(data, OUTPUT_WIDTH)}" for label, data in printed.items() if data]
        command = [command_line(step, invoked_as)[:OUTPUT_WIDTH]] if len(case.steps) > 1 else []
        status = [ending(outcome)] if outcome.status or not outputs else []
        lines.append(f"  {'; '.join([*command, *status, *outputs])}")
    if verdict.observation and not verdict.kept:
        lines.append(f"  case: {excerpt(dumps(encode_inputs(case)), INPUT_WIDTH)}")
    return "\n".join(map(printable, lines))
