"""Which features the corpus covers, and which are still wanted."""

from collections.abc import Iterable, Sequence

import numpy as np
from pyroaring import BitMap

from fuzzgen.coverage.model import Point, Share, is_counted
from fuzzgen.feedback.features import Features, to_bitmap, to_features

SIGHTINGS_BEFORE_BACKOFF = 3  # an uncovered feature is triaged at each of these, and then at powers of two


class CoverageMap:
    """A feature is covered only while the corpus has an entry with it. `Corpus` makes every change."""

    def __init__(self, points: Sequence[Point]) -> None:
        self.is_line = np.array([point.branch is None for point in points], dtype=bool)
        counted = np.array([is_counted(point.file) for point in points], dtype=bool)
        self._is_counted_line = self.is_line & counted
        self._is_counted_branch = ~self.is_line & counted
        self.all_lines = to_bitmap(self._is_counted_line.nonzero()[0])  # those in the figures
        self.covered = np.zeros(len(points), dtype=bool)
        self._covered_lines = 0
        self.wanted = np.ones(len(points), dtype=bool)  # neither covered nor excluded
        self._needs_backup = np.zeros(len(points), dtype=bool)  # no deflaked entry has it, and no backup
        self._times_seen = np.zeros(len(points), dtype=np.int64)

    def reset(self, deflaked: Iterable[BitMap], not_deflaked: Iterable[BitMap], excluded: Iterable[BitMap]) -> None:
        """Takes the features of each entry. `excluded` are those that were unique to a retired test."""
        safe = BitMap().union(*deflaked)
        at_risk = BitMap().union(*not_deflaked) - safe
        now_covered = np.zeros_like(self.covered)
        now_covered[to_features(safe | at_risk)] = True
        self._needs_backup[:] = False
        self._needs_backup[to_features(at_risk)] = True
        now_wanted = ~now_covered
        now_wanted[to_features(BitMap().union(*excluded))] = False
        self.covered = now_covered
        self._covered_lines = int((now_covered & self._is_counted_line).sum())
        self.wanted = now_wanted

    def novel(self, features: Features) -> Features:
        return features[self.wanted[features]]

    def add(self, features: Features, deflaked: bool) -> None:
        self._needs_backup[features] = False if deflaked else ~self.covered[features]
        self._covered_lines += int((self._is_counted_line[features] & ~self.covered[features]).sum())
        self.covered[features] = True
        self.wanted[features] = False

    def record_sighting(self, new: Features) -> bool:
        """Counts a sighting of uncovered features, and returns whether to triage the case that reached them.

        A feature that only refused cases reach is tried again at its 4th, 8th, 16th... sighting.
        """
        self._times_seen[new] += 1
        seen = self._times_seen[new]
        is_power_of_two = seen & (seen - 1) == 0
        return bool(((seen <= SIGHTINGS_BEFORE_BACKOFF) | is_power_of_two).any())

    def needs_backup(self, features: Features) -> bool:
        return bool(self._needs_backup[features].any())

    def record_backup(self, features: Features) -> None:
        self._needs_backup[features] = False

    def count(self, features: Features) -> tuple[int, int]:
        """Returns how many of the features are lines, and how many are branches."""
        lines = int(self.is_line[features].sum())
        return lines, len(features) - lines

    @property
    def lines(self) -> Share:
        return Share(self._covered_lines, len(self.all_lines))

    @property
    def branches(self) -> Share:
        among = self._is_counted_branch
        return Share(int(np.count_nonzero(self.covered & among)), int(np.count_nonzero(among)))
