"""How coverage grew while a task was explored."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass

from pyroaring import BitMap

from fuzzgen.corpus.store import Corpus, Kept

HISTORY_NOTE = "history"


@dataclass(frozen=True)
class Moment:
    """What had been spent by then, and how many lines each origin had been the first to reach."""

    seconds: float
    tokens: int
    dollars: float
    lines: Mapping[str, int]


def read_history(corpus: Corpus) -> list[Moment]:
    return [Moment(**moment) for moment in corpus.note(HISTORY_NOTE, [])]


def extend_history(corpus: Corpus, moment: Moment) -> None:
    corpus.set_note(HISTORY_NOTE, [*corpus.note(HISTORY_NOTE, []), asdict(moment)])


def lines_by_origin(cases: Iterable[Kept], lines: BitMap) -> dict[str, int]:
    """`cases` are in the order in which they were kept, and `lines` are the points that are no branches."""
    firsts, left = Counter[str](), lines.copy()
    for kept in cases:
        firsts[kept.case.origin or "given"] += kept.points.intersection_cardinality(left)
        left -= kept.points
    return dict(firsts)
