"""Takes a model's cases to the gate, and tells what came of them."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from fuzzgen.case import case_size
from fuzzgen.engine import Gate, Verdict, Why
from fuzzgen.mismatch import command_line, ending, excerpt, printable
from fuzzgen.propose.agent.drafts import read_draft
from fuzzgen.propose.agent.wording import clip
from fuzzgen.propose.proposer import Allowance
from fuzzgen.records import dumps, encode_inputs, from_name
from fuzzgen.replay import Case, with_parents

SIFT_BATCH = 16
SIFT_SECONDS = 60.0  # for one generator's cases
LARGE = 32 << 10  # bytes of a case that would not end in the short time that sifting allows
SAMPLES = 2  # of each way in which a generator's cases end
LEAST_ACCOUNT = 160  # characters, in fewer of which a sample says nothing
INPUT_WIDTH, OUTPUT_WIDTH = 200, 120


def offer_each(drafts: Iterable[Any], gate: Gate, allowance: Allowance) -> Iterator[Verdict]:
    """Ends early if the run does."""
    # The first cases follow the docs, and make better tests than those that search found while they were written.
    opening = all(kept.case.origin != "agent" for kept in gate.kept)
    for case in _read(drafts, gate):
        if isinstance(case, Verdict):
            yield case
        elif allowance.stopping.is_set() or not allowance.take_runs(1):
            return
        else:
            yield gate.offer(case, before_search=opening)


def sift_all(drafts: Iterable[Any], gate: Gate, allowance: Allowance) -> Iterator[Verdict]:
    """For many cases, most of which will gain nothing."""
    cases, deadline = _read(drafts, gate), time.monotonic() + SIFT_SECONDS
    while time.monotonic() < deadline and not allowance.stopping.is_set() and (batch := [*islice(cases, SIFT_BATCH)]):
        yield from (case for case in batch if isinstance(case, Verdict))
        valid = [case for case in batch if isinstance(case, Case)]
        granted = valid[: allowance.take_runs(len(valid))]
        for verdict in gate.sift([case for case in granted if case_size(case) < LARGE]):
            yield gate.offer(verdict.case) if _hasty(verdict, gate) and time.monotonic() < deadline else verdict
        yield from (gate.offer(case) for case in granted if case_size(case) >= LARGE)


def _hasty(verdict: Verdict, gate: Gate) -> bool:
    """Sifting does not wait for a slow case, nor look again at code that only refused cases have reached."""
    if verdict.why is Why.NO_GAIN and verdict.reading:
        return len(gate.novelty.gain(verdict.reading.points)) > 0
    return verdict.why is Why.SLOW


def _read(drafts: Iterable[Any], gate: Gate) -> Iterator[Case | Verdict]:
    for draft in drafts:
        try:
            case = read_draft(draft, {gate.subject.task.program.invoked_as, "./executable"})
            with_parents({**gate.subject.assets, **case.files})
            yield case
        except ValueError as error:
            yield Verdict(Case(), Why.INVALID, str(error))


def accounts(verdicts: Sequence[Verdict], gate: Gate, room: int) -> list[str]:
    """What a short account leaves of the room goes to the longer ones."""
    whole = [f"{number}. {_account(verdict, gate)}" for number, verdict in enumerate(verdicts, 1)]
    for place, index in enumerate(sorted(range(len(whole)), key=lambda index: len(whole[index]))):
        whole[index] = clip(whole[index], room // (len(whole) - place))
        room -= len(whole[index])
    return whole


def digest(verdicts: Iterable[Verdict], room: int) -> tuple[Counter[str], list[Verdict]]:
    """How many of a generator's cases ended in each way, and the ones worth telling of. Refusals teach most."""
    counts, samples = Counter[str](), []
    for verdict in verdicts:
        status = f", status {verdict.observation[-1].status}" if verdict.why is Why.NO_GAIN else ""
        counts[way := f"{verdict.why or 'kept'}{status}"] += 1
        if verdict.kept or counts[way] <= SAMPLES:
            samples.append(verdict)
    return counts, sorted(samples, key=lambda verdict: verdict.kept)[: room // LEAST_ACCOUNT + 1]


def _account(verdict: Verdict, gate: Gate) -> str:
    """The verdict comes first, as the end may be cut off. A kept case that went well needs only what it printed."""
    case, invoked_as = verdict.case, from_name(gate.subject.task.program.invoked_as)
    heading = "refused (no-gain)" if verdict.why is Why.NO_GAIN else str(verdict)
    lines = [f"{heading} [{case.name}]" if case.name else heading]
    for step, outcome in zip(case.steps, verdict.observation, strict=False):
        printed = {"stderr": outcome.stderr, "stdout": outcome.stdout, "changed": b", ".join(outcome.effects)}
        told = [f"{label}: {excerpt(data, OUTPUT_WIDTH)}" for label, data in printed.items() if data]
        command = [command_line(step, invoked_as)[:OUTPUT_WIDTH]] if len(case.steps) > 1 else []
        lines.append(f"  {'; '.join([*command, *([ending(outcome)] if outcome.status or not told else []), *told])}")
    if verdict.observation and not verdict.kept:
        lines.append(f"  case: {excerpt(dumps(encode_inputs(case)), INPUT_WIDTH)}")
    return "\n".join(map(printable, lines))
