"""The corpus in memory: its entries and their coverage, kept in step with the store."""

import threading
from collections import defaultdict
from collections.abc import Sequence, Set
from typing import Protocol

from pyroaring import BitMap

from fuzzgen.case import case_id, case_size
from fuzzgen.corpus.entries import CorpusEntry, RefusedCase
from fuzzgen.corpus.metadata import Metadata
from fuzzgen.corpus.store import CorpusStore
from fuzzgen.coverage.model import Point
from fuzzgen.feedback import CoverageMap, Features, to_bitmap, to_features
from fuzzgen.feedback.behaviour import Behaviour
from fuzzgen.harness import Case

MAX_BACKUP_SIZE = 64 << 10  # bytes


class CorpusView(Protocol):
    """Read access to the cases. Metadata may be written too."""

    @property
    def entries(self) -> Sequence[CorpusEntry]: ...

    @property
    def coverage(self) -> CoverageMap: ...

    @property
    def behaviours(self) -> Set[Behaviour]: ...

    @property
    def metadata(self) -> Metadata: ...

    def refusals(self) -> list[RefusedCase]: ...


class Corpus:
    """Owns the entries and the coverage map of its process. Thread-safe. Other processes may share the store.

    Code that removes or retires entries through `store` must call `reload` afterwards.
    """

    def __init__(self, store: CorpusStore, points: Sequence[Point]) -> None:
        self.store = store
        self.metadata = store.metadata
        self.coverage = CoverageMap(points)
        self.entries: Sequence[CorpusEntry] = ()  # oldest first. Replaced at each change, so reading needs no lock.
        self.behaviours: set[Behaviour] = set()  # of all entries
        self.lock = threading.RLock()  # hold it to make a decision and a change in one step
        self._authored: dict[int, list[CorpusEntry]] = defaultdict(list)  # by the hash of their points
        self._by_id: dict[str, CorpusEntry] = {}
        self._retired_points: list[BitMap] = []
        self._store_version = 0
        self.reload()

    def reload(self) -> None:
        """Reads everything from the store again."""
        with self.lock:
            self._store_version = self.store.database.external_version
            self._by_id = {entry.id: entry for entry in self.store.entries()}
            self.entries = tuple(self._by_id.values())
            self.behaviours = {behaviour for entry in self.entries for behaviour in entry.behaviours}
            self._authored = defaultdict(list)
            for entry in (entry for entry in self.entries if entry.authored):
                self._authored[_feature_set_hash(entry.points)].append(entry)
            self._retired_points = self._read_retired_points()
            deflaked = [entry.points for entry in self.entries if entry.deflaked]
            not_deflaked = [entry.points for entry in self.entries if not entry.deflaked]
            self.coverage.reset(deflaked, not_deflaked, self._retired_points)

    def sync(self) -> None:
        """Reloads if another process has added, removed or retired a case."""
        with self.lock:
            version = self.store.database.external_version
            if version == self._store_version:
                return
            self._store_version = version
            same_entries = self.store.keep_reasons() == {entry.id: entry.reason for entry in self.entries}
            if not same_entries or self._read_retired_points() != self._retired_points:
                self.reload()

    def get(self, id: str) -> CorpusEntry | None:
        return self._by_id.get(id)

    def refusals(self) -> list[RefusedCase]:
        return self.store.refusals()

    def novel(self, features: Features, ignore_search_coverage: bool = False) -> Features:
        """The features that no entry has. With `ignore_search_coverage`, search's entries do not count."""
        if not ignore_search_coverage:
            return self.coverage.novel(features)
        authored = [entry.points for entry in self.entries if entry.authored]
        return to_features(to_bitmap(features).difference(BitMap(), *authored, *self._retired_points))

    def authored_with_points(self, points: BitMap) -> tuple[CorpusEntry, ...]:
        """The authored entries that reach exactly these points."""
        return tuple(self._authored.get(_feature_set_hash(points), ()))

    def replaces_retired_test(self, points: BitMap) -> bool:
        """Whether the points include all the code that was unique to some test under the task's [retired]."""
        return any(retired <= points for retired in self._retired_points)

    def record_sighting(self, new: Features) -> bool:
        with self.lock:
            return self.coverage.record_sighting(new)

    def add(self, entry: CorpusEntry) -> None:
        with self.lock:
            self.store.add(entry)
            self._by_id.pop(entry.id, None)
            self._by_id[entry.id] = entry
            self.entries = tuple(self._by_id.values())
            self.behaviours |= entry.behaviours
            if entry.authored:
                self._authored[_feature_set_hash(entry.points)].append(entry)
            self.coverage.add(to_features(entry.points), entry.deflaked)

    def add_backup_if_needed(self, case: Case, features: Features) -> None:
        """Stores a case with no gain if it has a feature that would be lost should one entry fail deflaking."""
        with self.lock:
            could_replace = self.coverage.needs_backup(features) and case_size(case) < MAX_BACKUP_SIZE
            if could_replace and not self.get(case_id(case)):
                self.coverage.record_backup(features)
                self.store.add_backup(case, to_bitmap(features))

    def _read_retired_points(self) -> list[BitMap]:
        return [retired.points for retired in self.store.retired() if retired.points]


def _feature_set_hash(points: BitMap) -> int:
    return hash(points.to_array().tobytes())
