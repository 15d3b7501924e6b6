"""How coverage grew while a task was explored."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from pyroaring import BitMap

from fuzzgen.corpus.entries import CorpusEntry
from fuzzgen.corpus.metadata import MetadataKey


@dataclass(frozen=True)
class Moment:
    """One sample of the history: what had been spent, and how many lines each origin had been the first to reach."""

    seconds: float
    tokens: int
    dollars: float
    lines: Mapping[str, int]


HISTORY = MetadataKey[list[Moment]]("history", list[Moment], "[]")


def lines_by_origin(entries: Iterable[CorpusEntry], lines: BitMap) -> dict[str, int]:
    """Counts the `lines` that each origin reached first. `entries` are in the order in which they were kept."""
    counts = Counter[str]()
    unreached = lines.copy()
    for entry in entries:
        counts[entry.case.origin or "given"] += entry.points.intersection_cardinality(unreached)
        unreached -= entry.points
    return dict(counts)
