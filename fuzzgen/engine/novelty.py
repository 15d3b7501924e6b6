"""Which points are still wanted."""

from array import array
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray
from pyroaring import BitMap

from fuzzgen.toolchains.coverage import Point, Share

Numbers = NDArray[np.intp]

FREE_TRIES = 3  # refusals that a point may cause before its sightings are thinned out


def to_bitmap(numbers: Numbers) -> BitMap:
    return BitMap(array("I", numbers.astype(np.uint32).tobytes()))


def to_numbers(bitmap: BitMap) -> Numbers:
    return np.array(bitmap.to_array(), dtype=np.intp)


class Novelty:
    """Credit is given only for cases that passed the gate, so a refused case never hides a gap."""

    def __init__(self, points: Sequence[Point]) -> None:
        self.is_line = np.array([point.branch is None for point in points], dtype=bool)
        self.all_lines = to_bitmap(self.is_line.nonzero()[0])
        self.credited = np.zeros(len(points), dtype=bool)
        self.wanted = np.ones(len(points), dtype=bool)  # neither credited nor reached only by a retired test
        self._unbacked = np.zeros(len(points), dtype=bool)  # credited to an unconfirmed case that has no reserve
        self._sightings = np.zeros(len(points), dtype=np.int64)

    def reset(self, credited: Iterable[BitMap], barred: Iterable[BitMap]) -> None:
        self.credited[:] = False
        self.credited[to_numbers(BitMap().union(*credited))] = True
        self.wanted = ~self.credited
        self.wanted[to_numbers(BitMap().union(*barred))] = False

    def gain(self, points: Numbers) -> Numbers:
        return points[self.wanted[points]]

    def credit(self, points: Numbers, confirmed: bool) -> None:
        self._unbacked[points] = ~self.credited[points] & (not confirmed)
        self.credited[points], self.wanted[points] = True, False

    def worth_triage(self, gain: Numbers) -> bool:
        """A point that only unfit cases reach is tried at its 4th, 8th, 16th... sighting: cheaply, but for ever."""
        self._sightings[gain] += 1
        seen = self._sightings[gain]
        return bool(((seen <= FREE_TRIES) | (seen & (seen - 1) == 0)).any())

    def backs_up(self, points: Numbers) -> bool:
        """Whether these points include one that would be lost if a single case failed late. If so, they now back it."""
        if not self._unbacked[points].any():
            return False
        self._unbacked[points] = False
        return True

    def count(self, points: Numbers) -> tuple[int, int]:
        """How many of the points are lines, and how many are branches."""
        lines = int(self.is_line[points].sum())
        return lines, len(points) - lines

    @property
    def lines(self) -> Share:
        return Share(int((self.credited & self.is_line).sum()), int(self.is_line.sum()))

    @property
    def branches(self) -> Share:
        return Share(int((self.credited & ~self.is_line).sum()), int((~self.is_line).sum()))
