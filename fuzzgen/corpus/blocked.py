"""Records the uncovered code that refused cases reached, by reason, so that a report can say why it has no test."""

import threading

from pyroaring import BitMap

from fuzzgen.corpus.corpus import CorpusView
from fuzzgen.corpus.metadata import Metadata, MetadataKey

# By the reason of refusal: the points that were uncovered when a refused case reached them.
REFUSED_POINTS = MetadataKey[dict[str, list[int]]]("refused points", dict[str, list[int]], "{}")


class RefusedPoints:
    """Thread-safe. It writes to the store only when it learns something."""

    def __init__(self, metadata: Metadata) -> None:
        self._metadata = metadata
        self._recorded: dict[str, BitMap] = {}
        self._lock = threading.Lock()

    def add(self, reason: str, points: BitMap) -> None:
        with self._lock:
            if points <= self._recorded.get(reason, BitMap()):
                return
            stored = self._metadata.get(REFUSED_POINTS)
            self._recorded[reason] = points | BitMap(stored.get(reason, ()))
            self._metadata.set(REFUSED_POINTS, {**stored, reason: list(self._recorded[reason])})


def blocked_lines(corpus: CorpusView) -> dict[str, BitMap]:
    """The lines that are still wanted, and that a refused case reached, by the reason of refusal."""
    wanted = BitMap(corpus.coverage.wanted.nonzero()[0].tolist()) & corpus.coverage.all_lines
    blocked = {
        reason: BitMap(points) & wanted for reason, points in sorted(corpus.metadata.get(REFUSED_POINTS).items())
    }
    return {reason: lines for reason, lines in blocked.items() if lines}
