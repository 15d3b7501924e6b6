"""Which features the corpus covers, and which are still wanted."""

from collections.abc import Iterable, Sequence

import numpy as np
from pyroaring import BitMap

from fuzzgen.coverage.model import Point, Share
from fuzzgen.feedback.features import Features, to_bitmap, to_features

FREE_ATTEMPTS = 3  # how often a feature is triaged and refused before the attempts back off


class CoverageMap:
    """Only an admitted case covers a feature, so a refused case never hides a gap. `Corpus` makes every change."""

    def __init__(self, points: Sequence[Point]) -> None:
        self.is_line = np.array([point.branch is None for point in points], dtype=bool)
        self.all_lines = to_bitmap(self.is_line.nonzero()[0])
        self.covered = np.zeros(len(points), dtype=bool)
        self.wanted = np.ones(len(points), dtype=bool)  # neither covered nor excluded
        self._needs_backup = np.zeros(len(points), dtype=bool)  # covered by one case only, which is not yet deflaked
        self._times_seen = np.zeros(len(points), dtype=np.int64)

    def reset(self, covered: Iterable[BitMap], excluded: Iterable[BitMap]) -> None:
        """`excluded` are the features that only a retired test reached."""
        now_covered = np.zeros_like(self.covered)
        now_covered[to_features(BitMap().union(*covered))] = True
        now_wanted = ~now_covered
        now_wanted[to_features(BitMap().union(*excluded))] = False
        self.covered = now_covered
        self.wanted = now_wanted

    def novel(self, features: Features) -> Features:
        return features[self.wanted[features]]

    def add(self, features: Features, deflaked: bool) -> None:
        self._needs_backup[features] = False if deflaked else ~self.covered[features]
        self.covered[features] = True
        self.wanted[features] = False

    def attempt_is_due(self, new: Features) -> bool:
        """Counts a sighting of uncovered features, and returns whether to triage the case that reached them.

        A feature that only refused cases reach is tried again at its 4th, 8th, 16th... sighting.
        """
        self._times_seen[new] += 1
        seen = self._times_seen[new]
        is_power_of_two = seen & (seen - 1) == 0
        return bool(((seen <= FREE_ATTEMPTS) | is_power_of_two).any())

    def claim_backup(self, features: Features) -> bool:
        """Returns whether any of the features needed a backup case, and records that they now have one."""
        if not self._needs_backup[features].any():
            return False
        self._needs_backup[features] = False
        return True

    def count(self, features: Features) -> tuple[int, int]:
        """Returns how many of the features are lines, and how many are branches."""
        lines = int(self.is_line[features].sum())
        return lines, len(features) - lines

    @property
    def lines(self) -> Share:
        return Share(int((self.covered & self.is_line).sum()), int(self.is_line.sum()))

    @property
    def branches(self) -> Share:
        return Share(int((self.covered & ~self.is_line).sum()), int((~self.is_line).sum()))
