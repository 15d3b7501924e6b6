"""Expresses each line and branch as a weighted sum of raw counters, so reading a case is one sparse matrix product."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import NDArray

from fuzzgen.coverage.model import Coverage

if TYPE_CHECKING:
    from scipy.sparse import csr_array

BUCKETS = np.array([1, 2, 3, 11, 101, 1_001])  # the least count of each. At the last three, an index gains a digit.
# Summing over the counters that ran costs as much as summing over this many others, and this many more for each.
MIN_SPARSE_COUNTERS = 20_000
SPARSE_COST = 8

Sum = dict[int, int]  # the weight of each counter, by its number


def add(sums: Iterable[Sum], less: Iterable[Sum] = ()) -> Sum:
    total: Sum = {}
    for sign, terms in ((1, sums), (-1, less)):
        for term in terms:
            for counter, weight in term.items():
                total[counter] = total.get(counter, 0) + sign * weight
    return {counter: weight for counter, weight in total.items() if weight}


@dataclass(frozen=True)
class Weights:
    matrix: "csr_array[np.int64]"  # a row for each distinct sum, and a column for each counter
    rows: NDArray[np.intp]  # each point's row: many points share one

    @classmethod
    def of(cls, sums: Sequence[Sum], counters: int) -> Self:
        """Builds the matrix for points with the given sums."""
        from scipy.sparse import csr_array

        terms = [tuple(sorted(each.items())) for each in sums]
        # Rows are sorted by length, which helps the processor's branch predictor.
        distinct = {row: number for number, row in enumerate(sorted(dict.fromkeys(terms), key=len))}
        columns, weights = np.array([term for row in distinct for term in row], np.int64).reshape(-1, 2).T.copy()
        ends = np.cumsum([0, *map(len, distinct)])
        matrix = csr_array((weights, columns, ends), shape=(len(distinct), counters))
        return cls(matrix, np.array([distinct[row] for row in terms], np.intp))

    @classmethod
    def load(cls, folder: Path) -> Self:
        from scipy.sparse import csr_array, load_npz

        return cls(csr_array(load_npz(folder / "weights.npz")), np.load(folder / "rows.npy"))

    def save(self, folder: Path) -> None:
        from scipy.sparse import save_npz

        save_npz(folder / "weights.npz", self.matrix, compressed=False)
        np.save(folder / "rows.npy", self.rows)

    @property
    def counters(self) -> int:
        return self.matrix.shape[1]

    def read(self, counts: NDArray[np.int64]) -> Coverage:
        numbers = (counts != 0).nonzero()[0]
        return self.read_sparse(numbers, counts[numbers])

    def read_sparse(self, numbers: NDArray[np.intp], counts: NDArray[np.int64]) -> Coverage:
        """Returns the points whose sum is positive, from the ascending numbers of the counters that are not zero.

        A jump out of a function can make a derived count negative, which does not count as covered.
        """
        is_sparse = self.counters > MIN_SPARSE_COUNTERS + SPARSE_COST * len(numbers)
        points = self._points_by_column(numbers, counts) if is_sparse else self._points_by_row(numbers, counts)
        hit_counts = (numbers * len(BUCKETS) + BUCKETS[1:].searchsorted(counts, "right")).astype(np.int32)
        is_own = self._is_own_counter[numbers]
        return Coverage(points, int(counts.sum()), hit_counts[is_own], hit_counts[~is_own])

    def _points_by_row(self, numbers: NDArray[np.intp], counts: NDArray[np.int64]) -> NDArray[np.intp]:
        dense = np.zeros(self.counters, np.int64)
        dense[numbers] = counts
        return (np.asarray(self.matrix @ dense) > 0).take(self.rows).nonzero()[0]

    def _points_by_column(self, numbers: NDArray[np.intp], counts: NDArray[np.int64]) -> NDArray[np.intp]:
        """Costs in proportion to the code that ran, and not to the size of the program."""
        terms = self._by_counter[numbers]
        if not terms.nnz:
            return np.zeros(0, np.intp)
        order = terms.indices.argsort(kind="stable")  # which is quick, as the points follow the counters closely
        points = terms.indices[order]
        products = (terms.data * counts.repeat(np.diff(terms.indptr)))[order]
        starts = np.diff(points, prepend=-1).nonzero()[0]
        return points[starts[np.add.reduceat(products, starts) > 0]].astype(np.intp)

    @cached_property
    def _by_counter(self) -> "csr_array[np.int64]":
        """A row for each counter, and a column for each point."""
        return self.matrix[self.rows].T.tocsr()

    @cached_property
    def _is_own_counter(self) -> NDArray[np.bool_]:
        """Whether each counter is part of some point, and so belongs to first-party code."""
        is_own = np.zeros(self.counters, dtype=bool)
        is_own[self.matrix.indices] = True
        return is_own
