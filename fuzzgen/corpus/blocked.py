"""Counts refusals by cause, with the uncovered code that the refused cases reached, to say why that has no test."""

import threading
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from pyroaring import BitMap

from fuzzgen.corpus.corpus import Corpus, CorpusView
from fuzzgen.corpus.metadata import MetadataKey

MAX_SUBJECTS = 100  # of one reason. Search can make up any number of paths, so further ones are counted together.
OTHER_SUBJECTS = "(others)"


@dataclass(frozen=True)
class RefusalCause:
    """The fields are the keys of each item of `refusal_causes` in the JSON of a run."""

    reason: str
    subject: str  # the path, program, call or condition at fault. Empty if the reason says it all.
    cases: int
    lines: int  # that its cases reached, and that no kept case does
    reads: tuple[str, ...] = ()  # the entries of `program.reads` that would allow it


@dataclass
class _Tally:
    cases: int = 0
    points: set[int] = field(default_factory=set)  # that were uncovered when a refused case reached them
    reads: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class _StoredTally:
    """The field names are part of the corpus format."""

    reason: str
    subject: str
    cases: int
    points: list[int]
    reads: list[str]


REFUSAL_TALLIES = MetadataKey[list[_StoredTally]]("refusal tallies", list[_StoredTally], "[]")
# By reason alone, and with no counts. Only a corpus that an earlier release wrote has this.
REFUSED_POINTS = MetadataKey[dict[str, list[int]]]("refused points", dict[str, list[int]], "{}")


class RefusalCounter:
    """Collects refusals in memory, as search can make thousands a second. Thread-safe."""

    def __init__(self, corpus: Corpus) -> None:
        self._store = corpus.store
        self._unsaved: dict[tuple[str, str], _Tally] = {}
        self._lock = threading.Lock()

    def add(self, reason: str, subject: str, points: BitMap, reads: Sequence[str]) -> None:
        with self._lock:
            tally = self._unsaved.setdefault((reason, subject), _Tally())
            tally.cases += 1
            tally.points.update(points)
            tally.reads.update(reads)

    def save(self) -> None:
        """Adds what has been collected to the stored counts, which other processes may add to as well."""
        with self._lock:
            unsaved = self._unsaved
            self._unsaved = {}
        if not unsaved:
            return
        with self._store.database.transaction():
            stored = {(each.reason, each.subject): each for each in self._store.metadata.get(REFUSAL_TALLIES)}
            subjects = Counter(reason for reason, _ in stored)
            for (reason, subject), tally in unsaved.items():
                if (reason, subject) not in stored:
                    subjects[reason] += 1
                    subject = subject if subjects[reason] <= MAX_SUBJECTS or tally.reads else OTHER_SUBJECTS
                old = stored.get((reason, subject), _StoredTally(reason, subject, 0, [], []))
                points = sorted(tally.points.union(old.points))
                reads = sorted(tally.reads.union(old.reads))
                stored[reason, subject] = _StoredTally(reason, subject, old.cases + tally.cases, points, reads)
            self._store.metadata.set(REFUSAL_TALLIES, list(stored.values()))


@dataclass(frozen=True)
class Blocked:
    """What refusals withhold from a corpus."""

    causes: tuple[RefusalCause, ...]  # those that withhold the most lines first
    lines: Mapping[str, int]  # by reason, for each that withholds any
    reached_lines: int  # by any case, kept or refused


def find_blocked(corpus: CorpusView) -> Blocked:
    wanted = BitMap(corpus.coverage.wanted.nonzero()[0].tolist()) & corpus.coverage.all_lines
    by_reason = {reason: BitMap(points) & wanted for reason, points in corpus.metadata.get(REFUSED_POINTS).items()}
    causes = []
    for tally in corpus.metadata.get(REFUSAL_TALLIES):
        lines = BitMap(tally.points) & wanted
        by_reason[tally.reason] = lines | by_reason.get(tally.reason, BitMap())
        causes.append(RefusalCause(tally.reason, tally.subject, tally.cases, len(lines), tuple(tally.reads)))
    return Blocked(
        tuple(sorted(causes, key=lambda cause: (-cause.lines, -cause.cases, cause.reason, cause.subject))),
        {reason: len(lines) for reason, lines in sorted(by_reason.items()) if lines},
        corpus.coverage.lines.covered + len(BitMap().union(BitMap(), *by_reason.values())),
    )
