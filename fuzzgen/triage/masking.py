"""Learns, from runs that differ, the narrowest rules under which they agree: typed masks, and lines in any order."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from fuzzgen.case import input_text
from fuzzgen.executor import Execution
from fuzzgen.executor.conditions import ALWAYS_ALTERED, VARIATIONS, Conditions
from fuzzgen.executor.runner import Runner
from fuzzgen.harness import (
    KINDS,
    MARK,
    PLACES,
    Observation,
    Outcome,
    Rules,
    TextMask,
    apply_rules,
    count_placeholders,
    mask_texts,
    texts_at,
    tokens,
)
from fuzzgen.sandbox import Alteration
from fuzzgen.sandbox.alteration import LARGE
from fuzzgen.triage.reruns import Difference, require_clean_end

PROCESS_ID = "process id"
MEASUREMENT = "measurement"
# Another date and a slowed run. A minute passes between steps, as one may begin between them on a grader.
SLOWED = Conditions(alteration=Alteration(frozenset({"date", "elapsed", "file times"}), larger=False, pause=61))
OTHER_PID = Conditions(alteration=Alteration(frozenset({"pid"})))
_MASKED_TIMING = re.compile(re.escape(MARK) + rb"(?:duration|rate)}}")
_WORD = re.compile(rb"[\w\x80-\xff]+")


def with_learned_rules(runner: Runner, difference: Difference, asks_for_pid: bool) -> Execution | None:
    """Records the case on other dates and machines, and returns it under the rules that make those runs agree."""
    execution = difference.expected
    samples = [execution.observation, difference.rerun.observation]
    if not asks_for_pid and learn_rules(samples) is None:
        return None
    altered = [SLOWED, ALWAYS_ALTERED, *([OTHER_PID] if asks_for_pid else [])]
    conditions = [*VARIATIONS[:2], *(altered if runner.target.tools.ptrace else VARIATIONS[2:4])]
    observation = learn_rules(
        [*samples, *(runner.run_gold([execution.case], each)[0].observation for each in conditions)]
    )
    if observation is None:
        return None
    return replace(execution, case=execution.case.expecting(observation), observation=observation)


def recorded_with(runner: Runner, execution: Execution, rules: Sequence[Rules]) -> Execution:
    """Runs the case again, with these rules for its steps."""
    pairs = zip(execution.observation, rules, strict=True)
    case = execution.case.guided([replace(outcome.guidance, rules=each) for outcome, each in pairs])
    (rerun,) = runner.run_instrumented([case])
    require_clean_end(rerun)
    return replace(execution, case=case, observation=rerun.observation)


def learn_rules(samples: Sequence[Observation]) -> Observation | None:
    """Returns the first sample under rules that make all equal. Returns None if there are none, or too little is left.

    The rules that the samples have already stay in force.
    """
    if len(set(map(len, samples))) > 1:
        return None
    learned = [_learn_step(outcomes) for outcomes in zip(*samples, strict=True)]
    observation = tuple(filter(None, learned))
    return observation if len(observation) == len(learned) and not is_mostly_masks(observation) else None


def _learn_step(outcomes: Sequence[Outcome]) -> Outcome | None:
    rules = outcomes[0].rules
    for place in PLACES:
        samples = [texts_at(outcome, place) for outcome in outcomes]
        if all(texts == samples[0] for texts in samples):
            continue
        for more in _candidates(place, samples):
            normalized = [apply_rules(outcome, more) for outcome in outcomes]
            if all(texts_at(outcome, place) == texts_at(normalized[0], place) for outcome in normalized):
                break
        else:
            return None
        outcomes = normalized
        rules = replace(rules, masks=rules.masks + more.masks, unordered=rules.unordered + more.unordered)
    return replace(outcomes[0], rules=rules) if all(outcome == outcomes[0] for outcome in outcomes) else None


def _candidates(place: str, samples: Sequence[Sequence[bytes]]) -> Iterator[Rules]:
    """Order comes first, or the dates of lines that have only swapped places would be masked."""
    unordered = () if place == "names" else (place,)
    yield Rules(unordered=unordered)
    yield Rules(tuple((place, mask) for mask in learn_masks(samples)))
    yield Rules(tuple((place, mask) for mask in _learn(samples, _all_if_any_differs)), unordered)


def learn_masks(samples: Sequence[Sequence[bytes]]) -> tuple[TextMask, ...]:
    """Masks each token that differs between the samples, and no other."""
    return _learn(samples, _those_that_differ)


def _learn(
    samples: Sequence[Sequence[bytes]], choose: Callable[[str, Sequence[Sequence[bytes]]], TextMask | None]
) -> tuple[TextMask, ...]:
    """A decimal number is taken for a measurement only beside a duration or a rate that varies too."""
    masks = []
    for kind in KINDS:
        if kind == MEASUREMENT and not any(_MASKED_TIMING.search(text) for text in samples[0]):
            continue
        found = [tokens(texts, kind) for texts in samples]
        if len(set(map(len, found))) == 1 and (mask := choose(kind, found)):
            masks.append(mask)
            samples = [mask_texts(texts, [mask]) for texts in samples]
    return tuple(masks)


def _those_that_differ(kind: str, found: Sequence[Sequence[bytes]]) -> TextMask | None:
    """Any number looks like a process id, so it is one only if it was the id that one run was told."""
    told = {b"%d" % LARGE.pid, b"%d" % (LARGE.pid - 1)}
    columns = [set(column) for column in zip(*found, strict=True)]
    ordinals = tuple(at for at, seen in enumerate(columns) if len(seen) > 1 and (kind != PROCESS_ID or seen & told))
    is_all = len(ordinals) == len(columns) or kind == MEASUREMENT  # a rounded one may agree in a few runs by chance
    return TextMask(kind, () if is_all else ordinals) if ordinals else None


def _all_if_any_differs(kind: str, found: Sequence[Sequence[bytes]]) -> TextMask | None:
    differs = any(sorted(each) != sorted(found[0]) for each in found)
    return TextMask(kind) if differs and kind != PROCESS_ID else None


def is_mostly_masks(observation: Observation) -> bool:
    """Whether the results have no more words than masks."""
    texts = [text for outcome in observation for text in (outcome.shown, outcome.stderr)]
    texts += (text for outcome in observation for text in (*outcome.effects, *texts_at(outcome, "files")))
    masks, rest = count_placeholders(b"\n".join(texts))
    return masks > 0 and len(_WORD.findall(rest[: 1 << 16])) <= masks


def may_show_the_clock(execution: Execution) -> bool:
    """Whether the result holds a date, a time or a duration that the inputs do not."""
    texts = [text[:4_096] for each in execution.observation for place in PLACES for text in texts_at(each, place)]
    found = {token for kind in ("date", "time", "duration", "progress") for token in tokens(texts, kind)}
    inputs = input_text(execution.case) if found else b""
    return any(token not in inputs for token in found)
