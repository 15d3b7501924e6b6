"""Tracks how often each region of the code has run, as AFL's buckets do. It sees more than lines and branches.

A region is a raw counter of the toolchain, so this also sees the parts of one line in Rust, and the dependencies.
"""

import numpy as np
from numpy.typing import NDArray


class HitCountMap:
    """A set of the numbers in `Coverage.hit_counts` or `Coverage.dependency_hit_counts`."""

    def __init__(self) -> None:
        self._seen = np.zeros(0, dtype=bool)

    def add(self, hit_counts: NDArray[np.int32]) -> NDArray[np.int32]:
        """Returns those that are new. `hit_counts` is ascending."""
        if len(hit_counts) and hit_counts[-1] >= len(self._seen):
            self._seen = np.concatenate([self._seen, np.zeros(hit_counts[-1] + 1 - len(self._seen), dtype=bool)])
        new = hit_counts[~self._seen[hit_counts]]
        self._seen[new] = True
        return new
