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
LARGE = 32 << 10  # bytes of a case that would not end within the short timeout of a batch
SAMPLES = 2  # of each way in which a generator's cases end
LEAST_ACCOUNT = 160  # characters, in fewer of which a sample says nothing
INPUT_WIDTH, OUTPUT_WIDTH = 200, 120


def propose_each(drafts: Iterable[Any], context: ProposerContext) -> Proposals[list[Verdict]]:
    """Proposes cases one at a time. Ends early if the run does."""
    # The first cases follow the docs, and make better tests than those that search found while they were written.
    first_batch = all(entry.case.origin != "agent" for entry in context.corpus.entries)
    verdicts = []
    for case in _parse(drafts, context.target):
        if isinstance(case, Verdict):
            verdicts.append(case)
        elif context.budget.stopping.is_set() or not context.budget.take_runs(1):
            break
        else:
            verdicts += yield from _propose([policies.single(case, ignore_generated=first_batch)], context)
    return verdicts


def propose_in_bulk(drafts: Iterable[Any], context: ProposerContext) -> Proposals[list[Verdict]]:
    """Proposes many cases, of which most will gain nothing, in batches."""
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
        small = yield [policies.bulk(case) for case in granted if case_size(case) < LARGE]
        for verdict in small:
            if _deserves_full_evaluation(verdict, context) and time.monotonic() < deadline:
                (verdict,) = yield [policies.single(verdict.case)]
            verdicts.append((yield from _follow_up(verdict, context)))
        verdicts += yield from _propose(
            [policies.single(case) for case in granted if case_size(case) >= LARGE], context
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
    """A batch does not wait for a slow case, and seldom looks again at code that only refused cases have reached."""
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


def accounts(verdicts: Sequence[Verdict], target: TargetInfo, room: int) -> list[str]:
    """What a short account leaves of the room goes to the longer ones."""
    whole = [f"{number}. {_account(verdict, target)}" for number, verdict in enumerate(verdicts, 1)]
    for place, index in enumerate(sorted(range(len(whole)), key=lambda index: len(whole[index]))):
        whole[index] = clip(whole[index], room // (len(whole) - place))
        room -= len(whole[index])
    return whole


def digest(verdicts: Iterable[Verdict], room: int) -> tuple[Counter[str], list[Verdict]]:
    """How many of a generator's cases ended in each way, and the ones worth telling of. Refusals teach most."""
    counts, samples = Counter[str](), []
    for verdict in verdicts:
        status = f", status {verdict.observation[-1].status}" if verdict.reason is RefusalReason.NO_GAIN else ""
        counts[way := f"{verdict.reason or 'kept'}{status}"] += 1
        if verdict.kept or counts[way] <= SAMPLES:
            samples.append(verdict)
    return counts, sorted(samples, key=lambda verdict: verdict.kept)[: room // LEAST_ACCOUNT + 1]


def _account(verdict: Verdict, target: TargetInfo) -> str:
    """The verdict comes first, as the end may be cut off. A kept case that went well needs only what it printed."""
    case, invoked_as = verdict.case, from_name(target.task.program.invoked_as)
    heading = "refused (no-gain)" if verdict.reason is RefusalReason.NO_GAIN else str(verdict)
    lines = [f"{heading} [{case.name}]" if case.name else heading]
    for step, outcome in zip(case.steps, verdict.observation, strict=False):
        printed = {"stderr": outcome.stderr, "stdout": outcome.stdout, "changed": b", ".join(outcome.effects)}
        told = [f"{label}: {excerpt(data, OUTPUT_WIDTH)}" for label, data in printed.items() if data]
        command = [command_line(step, invoked_as)[:OUTPUT_WIDTH]] if len(case.steps) > 1 else []
        lines.append(f"  {'; '.join([*command, *([ending(outcome)] if outcome.status or not told else []), *told])}")
    if verdict.observation and not verdict.kept:
        lines.append(f"  case: {excerpt(dumps(encode_inputs(case)), INPUT_WIDTH)}")
    return "\n".join(map(printable, lines))
