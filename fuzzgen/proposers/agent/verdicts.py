"""Describes the verdicts on a model's cases to the model. Refusals come first, as they teach it most."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from fuzzgen.gaps.inputs import as_text, describe_inputs
from fuzzgen.harness import Outcome, Screen, ending, excerpt, printable
from fuzzgen.proposers.agent.prompts import clip
from fuzzgen.proposers.candidate import NO_GAIN, Verdict
from fuzzgen.triage import RefusalReason

REFUSED_OUTPUT_WIDTH = 120
KEPT_OUTPUT_WIDTH = 60
SCREEN_FACTOR = 4  # a screen gets this many times the room
MAX_KEPT_DESCRIBED = 12
MAX_NAMED_IN_GROUP = 12
BULK_NO_GAIN_GROUPS = 6  # most of a large generator's cases are expected to gain nothing

Numbered = tuple[int, Verdict]  # a case's position in its batch, from 1


def describe_verdicts(verdicts: Sequence[Verdict], max_chars: int, *, bulk: bool = False) -> str:
    """Describes every refusal, and then the kept cases in what is left of `max_chars`.

    Cases that were refused in the same way share a description. With `bulk`, only the commonest results of the cases
    that gained nothing are described.
    """
    numbered = list(enumerate(verdicts, 1))
    groups = _group_refusals(numbered)
    rejected = [group for group in groups if group[0][1].reason is not RefusalReason.NO_GAIN]
    no_gain = [group for group in groups if group[0][1].reason is RefusalReason.NO_GAIN]
    if bulk:
        no_gain = sorted(no_gain, key=len, reverse=True)[:BULK_NO_GAIN_GROUPS]
    lines = _fit([_describe_refusals(group) for group in rejected + no_gain], max_chars)
    left = max_chars - sum(len(line) + 1 for line in lines)
    for line in _describe_kept([each for each in numbered if each[1].kept]):
        left -= len(line) + 1
        if left < 0:
            break
        lines.append(line)
    return "\n".join(lines)


def count_verdicts(verdicts: Sequence[Verdict]) -> Counter[str]:
    """Counts verdicts by their reason, and those that gained nothing also by their exit status."""
    counts = Counter[str]()
    for verdict in verdicts:
        status = f", status {verdict.observation[-1].status}" if verdict.reason is RefusalReason.NO_GAIN else ""
        counts[f"{verdict.reason or 'kept'}{status}"] += 1
    return counts


def _group_refusals(numbered: Sequence[Numbered]) -> list[list[Numbered]]:
    groups = defaultdict(list)
    for number, verdict in numbered:
        if not verdict.kept:
            groups[verdict.reason, verdict.detail, *_describe_steps(verdict)].append((number, verdict))
    return list(groups.values())


def _describe_refusals(group: Sequence[Numbered]) -> list[str]:
    """Returns lines, the most important first."""
    (number, verdict), *others = group
    heading = "refused (no-gain)" if verdict.detail == NO_GAIN else str(verdict)
    lines = [f"{number}. {heading}{_label(verdict)}"]
    if others:
        named = ", ".join(f"{number}{_label(other)}" for number, other in others[:MAX_NAMED_IN_GROUP])
        unnamed = len(others) - MAX_NAMED_IN_GROUP
        lines.append(f"  and likewise: {named}" + (f", and {unnamed} more" if unnamed > 0 else ""))
    lines += (f"  {step}" for step in _describe_steps(verdict))
    if verdict.observation:
        lines.append(f"  case {number}: {describe_inputs(verdict.case)}")
    return list(map(printable, lines))


def _fit(descriptions: Sequence[Sequence[str]], max_chars: int) -> list[str]:
    """Takes the first line of every description, then the second of each, and so on while there is room."""
    taken = [[lines[0]] for lines in descriptions]
    left = max_chars - sum(len(lines[0]) + 1 for lines in descriptions)
    if left < 0:
        return [clip("\n".join(lines[0] for lines in descriptions), max_chars)]
    for depth in range(1, max(map(len, descriptions), default=0)):
        for lines, shown in zip(descriptions, taken, strict=True):
            if len(shown) == depth < len(lines) and len(lines[depth]) < left:
                shown.append(lines[depth])
                left -= len(lines[depth]) + 1
    return [line for shown in taken for line in shown]


def _describe_kept(kept: Sequence[Numbered]) -> Iterator[str]:
    """Yields a line for each of a few cases. Those that failed come first, as the model may not have meant them to."""

    def priority(each: Numbered) -> tuple[bool, int]:
        return each[1].observation[-1].status == 0, -each[1].lines

    for number, verdict in sorted(kept, key=priority)[:MAX_KEPT_DESCRIBED]:
        result = _describe_outcome(verdict.observation[-1], KEPT_OUTPUT_WIDTH)
        yield printable(f"{number}. {verdict}{_label(verdict)}; {result}")
    if len(kept) > MAX_KEPT_DESCRIBED:
        yield f"{len(kept) - MAX_KEPT_DESCRIBED} more were kept."


def _label(verdict: Verdict) -> str:
    return f" [{verdict.case.name}]" if verdict.case.name else ""


def _describe_steps(verdict: Verdict) -> list[str]:
    outcomes = [_describe_outcome(outcome, REFUSED_OUTPUT_WIDTH) for outcome in verdict.observation]
    return outcomes if len(outcomes) == 1 else [f"step {number}: {text}" for number, text in enumerate(outcomes, 1)]


def _describe_screen(screen: Screen, width: int) -> str:
    """The rows are joined by bars. If they do not fit, the middle is left out, as the last rows often say most."""
    text = " | ".join(re.sub(r" {3,}", "  ", line) for line in screen.lines if line.strip())
    if len(text) > width:
        text = f"{text[: width // 2]} ... {text[-width // 2 :]}"
    traits = [f"{name} {'/'.join(values)}" for name, values in screen.traits if values]
    return ", ".join(filter(None, ["an animation" if screen.moving else "", *traits, text])) or "blank"


def _describe_outcome(outcome: Outcome, width: int) -> str:
    printed = {"stderr": outcome.stderr, "stdout": outcome.stdout, "changed": b", ".join(outcome.effects)}
    printed |= {"last reply": b"".join(outcome.replies[-1:]), "last request": b"".join(outcome.requests[-1:])}
    outputs = [
        f"{label}: {'binary data' if as_text(data) is None else excerpt(data.strip(), width)}"
        for label, data in printed.items()
        if data
    ]
    outputs += (f"last screen: {_describe_screen(screen, SCREEN_FACTOR * width)}" for screen in outcome.screens[-1:])
    status = [ending(outcome)] if outcome.status or outcome.fault or not outputs else []
    return "; ".join([*status, *outputs])
