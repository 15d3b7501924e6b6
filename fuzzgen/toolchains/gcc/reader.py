"""The fast reader: from the raw bytes of .gcda files to the points that ran, with no loop over their records."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import NDArray

from fuzzgen.toolchains.coverage import Reading
from fuzzgen.toolchains.gcc.flow import Sum
from fuzzgen.toolchains.gcc.notes import ARC_COUNTS, FUNCTION, Cursor

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True)
class Record:
    """One function's counters in a .gcda file. Every run writes the same records, in the same order."""

    ident: int
    counters: int
    written: bool  # False where all are zero, and were left out


def records(data: bytes) -> Iterator[Record]:
    cursor, ident = Cursor(data), 0
    while record := cursor.record():
        tag, size = record
        end = cursor.at + max(size, 0)
        if tag == FUNCTION and size:
            ident = cursor.word()
        elif tag == ARC_COUNTS:
            yield Record(ident, abs(size) // 8, size > 0)
        cursor.at = end


@dataclass(frozen=True)
class Reader:
    """Reads the counters files of one executable, joined in a fixed order."""

    sizes: NDArray[np.intp]  # how many counters each record has
    firsts: NDArray[np.intp]  # the number of each record's first counter
    framing: int  # how many bytes are not counters
    weights: "csr_array[np.int64]"  # a row for each distinct sum, and a column for each counter
    rows: NDArray[np.intp]  # each point's row: many points share one

    @classmethod
    def of(cls, sample: Sequence[bytes], sums: Sequence[Sum]) -> Self:
        """A reader for files like those of one run, and for points with the given sums."""
        from scipy.sparse import csr_array

        layout = [record for data in sample for record in records(data)]
        sizes = np.array([record.counters for record in layout], np.intp)
        framing = sum(map(len, sample)) - 8 * sum(record.counters for record in layout if record.written)
        terms = [tuple(sorted(each.items())) for each in sums]
        # Rows of one length lie together, so that the processor can predict the end of each.
        distinct = {row: number for number, row in enumerate(sorted(dict.fromkeys(terms), key=len))}
        counters, weights = np.array([term for row in distinct for term in row], np.int64).reshape(-1, 2).T.copy()
        ends = np.cumsum([0, *map(len, distinct)])
        matrix = csr_array((weights, counters, ends), shape=(len(distinct), int(sizes.sum())))
        return cls(sizes, sizes.cumsum() - sizes, framing, matrix, np.array([distinct[row] for row in terms], np.intp))

    @classmethod
    def load(cls, folder: Path) -> Self:
        from scipy.sparse import csr_array, load_npz

        weights = csr_array(load_npz(folder / "weights.npz"))
        with np.load(folder / "layout.npz") as saved:
            return cls(saved["sizes"], saved["firsts"], int(saved["framing"]), weights, saved["rows"])

    def save(self, folder: Path) -> None:
        from scipy.sparse import save_npz

        save_npz(folder / "weights.npz", self.weights, compressed=False)
        np.savez(folder / "layout.npz", sizes=self.sizes, firsts=self.firsts, framing=self.framing, rows=self.rows)

    def read(self, data: bytes) -> Reading | None:
        """None if the files are cut short or belong to another program."""
        if len(data) < self.framing or len(data) % 4:
            return None
        words = np.frombuffer(data, "<i4")
        tags = (words[:-1] == ARC_COUNTS).nonzero()[0]
        if len(tags) != len(
            self.sizes
        ):  # a count or a checksum may look like the tag, but follows no function's record
            tags = tags[words.take(tags - 5, mode="clip") == FUNCTION]
            if len(tags) != len(self.sizes):
                return None

        # For each counter of the functions that ran: its number, and the word at which it lies.
        ran = (words[1:].take(tags) > 0).nonzero()[0]
        sizes = self.sizes.take(ran)
        firsts = self.firsts.take(ran)
        numbers = (firsts - sizes.cumsum() + sizes).repeat(sizes)
        numbers += np.arange(len(numbers))
        places = (tags.take(ran) + 2 - 2 * firsts).repeat(sizes) + 2 * numbers
        if len(data) != self.framing + 8 * len(numbers) or (len(places) and places[-1] + 2 > len(words)):
            return None

        found = np.ndarray(len(words) - 1, "<i8", data, strides=(4,))[places]  # a counter may start at any word
        counters = np.zeros(self.weights.shape[1], np.int64)
        counters[numbers] = found
        reached = np.asarray(self.weights @ counters) > 0
        return Reading(reached.take(self.rows).nonzero()[0], int(found.sum()))
