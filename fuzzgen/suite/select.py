"""Selects a suite's tests from the corpus."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest

import numpy as np

from fuzzgen.case import case_size
from fuzzgen.corpus import CorpusEntry
from fuzzgen.feedback import to_features
from fuzzgen.feedback.behaviour import Behaviour, BehaviourKind, is_clean_success
from fuzzgen.interface.help_text import reports_unknown_option
from fuzzgen.suite.stub import Answer, digest_of, stub_passes

DEFAULT_TESTS = 800  # ProgramBench's median task has 761
MAX_SAME_EXPECTATION = 3  # tests that expect the same result, unless coverage or a new option needs more
MAX_SAME_FOR_STUB = 2  # of those, tests that also have the same first argument, which is all that a stub looks at
STUB_SCORE_AIM = 0.04  # past this, a further test must not raise the number that a stub passes
MIN_STUB_PASSES = 10  # that are allowed all the same, or a small suite would lose most tests that resemble another
MAX_STUB_SCORE_IF_SMALL = 0.1  # but only up to this share, as the suite must stay fit to grade

ADDED = ("mutant", "challenge")  # the reasons of entries that are selected on top of the others
_PLENTIFUL_KINDS = (
    BehaviourKind.OPTION_INPUT,
    BehaviourKind.PAIR,
    BehaviourKind.SCREEN,
    BehaviourKind.EXCHANGE,
    BehaviourKind.HIT_COUNT,
)
# Of the size: the tests of behaviour that a suite still gets when coverage alone needs more than the size.
EXTRA_SHARE = 0.1
_FIRST_KINDS = (BehaviourKind.COMMAND, BehaviourKind.OPTION)


def select_tests(entries: Sequence[CorpusEntry], size: int | None) -> list[CorpusEntry]:
    """Returns what line and branch coverage needs, and then adds tests of behaviour up to `size`.

    A `size` of None adds none. Inherited and pinned entries are always selected. So are those that kill a mutant or
    come from a challenge, and they come on top of the others, so that adding one never costs another test.
    """
    ids = {entry.id for entry in _select([entry for entry in entries if entry.reason not in ADDED], size)}
    return [entry for entry in entries if entry.id in ids or entry.reason in ADDED]


def _select(entries: Sequence[CorpusEntry], size: int | None) -> list[CorpusEntry]:
    if size is None:
        return _needed_for_coverage(entries, _worst_first(entries, prefer_behaviour=False))
    expectations = {entry.id: digest_of(entry.observation) for entry in entries}
    counts = Counter(expectations.values())
    drop_order = _worst_first(entries, prefer_behaviour=True)
    # An entry from search that expects the same as another is dropped first, as a stub may pass it.
    drop_order.sort(key=lambda entry: entry.authored or counts[expectations[entry.id]] == 1)
    chosen = {entry.id: entry for entry in _needed_for_coverage(entries, drop_order)}
    tested = {behaviour for entry in chosen.values() for behaviour in entry.behaviours}
    repeats = _Repeats(chosen.values(), _max_stub_passes(min(size, len(entries)), different_results=len(counts)))
    limit = size if len(chosen) <= size else len(chosen) + int(EXTRA_SHARE * size)
    for entry in _by_priority(entries):
        if len(chosen) >= limit:
            break
        new = entry.behaviours - tested
        if entry.id in chosen or not (new or entry.authored):
            continue
        is_essential = entry.authored or any(behaviour.kind in _FIRST_KINDS for behaviour in new)
        if is_essential or repeats.has_room_for(entry):
            chosen[entry.id] = entry
            tested |= new
            repeats.add(entry)
    return [entry for entry in entries if entry.id in chosen]


def _max_stub_passes(tests: int, different_results: int) -> int:
    if_small = min(MIN_STUB_PASSES, MAX_STUB_SCORE_IF_SMALL * different_results)
    return int(max(STUB_SCORE_AIM * tests, if_small, MAX_SAME_EXPECTATION))


def _needed_for_coverage(entries: Sequence[CorpusEntry], drop_order: Iterable[CorpusEntry]) -> list[CorpusEntry]:
    """Drops entries in `drop_order`, while every line and branch stays covered.

    This leaves many small tests, where a minimum set cover would leave a few large ones. Large tests grade worse, as
    one mistake fails all that a test checks.
    """
    size = max((entry.points.max() + 1 for entry in entries if entry.points), default=0)
    cover_counts = np.zeros(size, dtype=np.int32)
    for entry in entries:
        cover_counts[to_features(entry.points)] += 1
    dropped = set()
    for entry in drop_order:
        points = to_features(entry.points)
        if entry.reason == "coverage" and (cover_counts[points] > 1).all():
            cover_counts[points] -= 1
            dropped.add(entry.id)
    return [entry for entry in entries if entry.id not in dropped]


def _worst_first(entries: Sequence[CorpusEntry], prefer_behaviour: bool) -> list[CorpusEntry]:
    return sorted(entries, key=lambda entry: _preference(entry, prefer_behaviour), reverse=True)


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
            is_plentiful = kind in _PLENTIFUL_KINDS
            groups.setdefault((list(BehaviourKind).index(kind), command, "" if is_plentiful else option), []).append(
                entry
            )
    for same_rank in zip_longest(*(groups[key] for key in sorted(groups))):
        yield from filter(None, same_rank)


class _Repeats:
    """Limits the selected tests that expect the same result."""

    def __init__(self, entries: Iterable[CorpusEntry], max_stub_passes: int) -> None:
        self._answers = [Answer.of(entry.case, entry.observation) for entry in entries]
        self._max_stub_passes = max_stub_passes

    def add(self, entry: CorpusEntry) -> None:
        self._answers.append(Answer.of(entry.case, entry.observation))

    def has_room_for(self, entry: CorpusEntry) -> bool:
        answer = Answer.of(entry.case, entry.observation)
        same = [other for other in self._answers if other.expectation == answer.expectation]
        if not same:
            return True
        if len(same) >= MAX_SAME_EXPECTATION or same.count(answer) >= MAX_SAME_FOR_STUB:
            return False
        return stub_passes([*self._answers, answer]) <= max(self._max_stub_passes, stub_passes(self._answers))
