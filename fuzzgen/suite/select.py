"""Selects a suite's tests from the corpus."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import zip_longest

import numpy as np

from fuzzgen.case import case_size
from fuzzgen.corpus import CorpusEntry
from fuzzgen.feedback import to_features
from fuzzgen.feedback.behaviour import Behaviour, BehaviourKind, is_clean_success
from fuzzgen.harness import dumps, encode_observation
from fuzzgen.interface.help_text import reports_unknown_option

DEFAULT_TESTS = 800  # ProgramBench's median task has 761
MAX_SAME_EXPECTATION = 3  # tests that expect the same result, unless coverage or a new option needs more

_FIRST_KINDS = (BehaviourKind.COMMAND, BehaviourKind.OPTION)


def select_tests(entries: Sequence[CorpusEntry], size: int | None) -> list[CorpusEntry]:
    """Returns what line and branch coverage needs, and then adds tests of behaviour up to `size`.

    A `size` of None adds none. Inherited, pinned and mutant-killing entries are always selected.
    """
    if size is None:
        return _needed_for_coverage(entries, prefer_behaviour=False)
    chosen = {entry.id: entry for entry in _needed_for_coverage(entries, prefer_behaviour=True)}
    tested = {behaviour for entry in chosen.values() for behaviour in entry.behaviours}
    expectations = Counter(_expectation(entry) for entry in chosen.values())
    for entry in _by_priority(entries):
        if len(chosen) >= size:
            break
        new = entry.behaviours - tested
        if entry.id in chosen or not (new or entry.authored):
            continue
        is_essential = entry.authored or any(behaviour.kind in _FIRST_KINDS for behaviour in new)
        if is_essential or expectations[_expectation(entry)] < MAX_SAME_EXPECTATION:
            chosen[entry.id] = entry
            tested |= new
            expectations[_expectation(entry)] += 1
    return [entry for entry in entries if entry.id in chosen]


def _needed_for_coverage(entries: Sequence[CorpusEntry], prefer_behaviour: bool) -> list[CorpusEntry]:
    """Drops entries, worst first, while every line and branch stays covered.

    This leaves many small tests, where a minimum set cover would leave a few large ones. Large tests grade worse, as
    one mistake fails all that a test checks. A case that is kept to kill a mutant displaces no other, as it may miss
    what the other would catch.
    """
    points = {entry.id: to_features(entry.points) for entry in entries}
    size = max((entry.points.max() + 1 for entry in entries if entry.points), default=0)
    cover_counts = np.zeros(size, dtype=np.int32)
    for entry in entries:
        if entry.reason != "mutant":
            cover_counts[points[entry.id]] += 1
    dropped = set()
    for entry in sorted(entries, key=lambda entry: _preference(entry, prefer_behaviour), reverse=True):
        if entry.reason == "coverage" and (cover_counts[points[entry.id]] > 1).all():
            cover_counts[points[entry.id]] -= 1
            dropped.add(entry.id)
    return [entry for entry in entries if entry.id not in dropped]


def _preference(entry: CorpusEntry, prefer_behaviour: bool) -> tuple[bool, bool, bool, bool, int, str]:
    """Sorts the best first: authored, free of an argument parser's noise, successful, with a behaviour, and small."""
    is_noisy = any(outcome.status == 0 and reports_unknown_option(outcome.stderr) for outcome in entry.observation)
    failed = not all(outcome.succeeded for outcome in entry.observation)
    lacks_behaviour = prefer_behaviour and not _has_specific_behaviour(entry)
    return not entry.authored, is_noisy, failed, lacks_behaviour, case_size(entry.case), entry.id


def _has_specific_behaviour(entry: CorpusEntry) -> bool:
    """Whether it was made to test something, which a mutated case that happens to have an option was not."""
    return any(each.kind not in (*_FIRST_KINDS, BehaviourKind.HIT_COUNT) for each in entry.behaviours)


def _by_priority(entries: Sequence[CorpusEntry]) -> Iterator[CorpusEntry]:
    """A test for each command and option, then authored successes, then the rest, evenly over commands and kinds."""
    best_first = sorted(entries, key=lambda entry: _preference(entry, prefer_behaviour=True))
    for kind in _FIRST_KINDS:
        firsts: dict[Behaviour, CorpusEntry] = {}
        for entry in best_first:
            for behaviour in entry.behaviours:
                if behaviour.kind is kind:
                    firsts.setdefault(behaviour, entry)
        yield from (firsts[behaviour] for behaviour in sorted(firsts))
    yield from (entry for entry in entries if entry.authored and is_clean_success(entry.observation))

    groups: dict[tuple[int, str, str], list[CorpusEntry]] = {}
    for entry in entries:
        specific = sorted(behaviour for behaviour in entry.behaviours if behaviour.kind not in _FIRST_KINDS)
        if specific or entry.authored:
            kind, command, option, _ = specific[0] if specific else Behaviour(BehaviourKind.ERROR, "")
            # Values and inputs have few tests for each option, so each option gets a group. The rest share one.
            is_plentiful = kind in (BehaviourKind.OPTION_INPUT, BehaviourKind.PAIR, BehaviourKind.HIT_COUNT)
            groups.setdefault((list(BehaviourKind).index(kind), command, "" if is_plentiful else option), []).append(
                entry
            )
    for same_rank in zip_longest(*(groups[key] for key in sorted(groups))):
        yield from filter(None, same_rank)


def _expectation(entry: CorpusEntry) -> int:
    return hash(dumps(encode_observation(entry.observation)))
