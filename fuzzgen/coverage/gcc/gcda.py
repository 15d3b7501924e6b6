"""The fast reader for gcc, which turns raw .gcda files into covered points without looping over their records."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fuzzgen.coverage.gcc.notes import ARC_COUNTS, FUNCTION, Cursor
from fuzzgen.coverage.model import Coverage
from fuzzgen.coverage.sums import Sum, Weights


@dataclass(frozen=True)
class Record:
    """One function's counters in a .gcda file. Every run writes the same records, in the same order."""

    ident: int
    counters: int
    written: bool  # False where all are zero, and were left out


def records(data: bytes) -> Iterator[Record]:
    cursor = Cursor(data)
    ident = 0
    while record := cursor.record():
        tag, size = record
        end = cursor.at + max(size, 0)
        if tag == FUNCTION and size:
            ident = cursor.word()
        elif tag == ARC_COUNTS:
            yield Record(ident, abs(size) // 8, size > 0)
        cursor.at = end


@dataclass(frozen=True)
class GcdaReader:
    """Reads the .gcda files of one executable, concatenated in a fixed order."""

    sizes: NDArray[np.intp]  # how many counters each record has
    firsts: NDArray[np.intp]  # the number of each record's first counter
    framing: int  # how many bytes are not counters
    weights: Weights

    @classmethod
    def of(cls, sample: Sequence[bytes], sums: Sequence[Sum]) -> Self:
        """Builds a reader for files with the layout of `sample`, and for points with the given sums."""
        layout = [record for data in sample for record in records(data)]
        sizes = np.array([record.counters for record in layout], np.intp)
        framing = sum(map(len, sample)) - 8 * sum(record.counters for record in layout if record.written)
        return cls(sizes, sizes.cumsum() - sizes, framing, Weights.of(sums, int(sizes.sum())))

    @classmethod
    def load(cls, folder: Path) -> Self:
        with np.load(folder / "layout.npz") as saved:
            return cls(saved["sizes"], saved["firsts"], int(saved["framing"]), Weights.load(folder))

    def save(self, folder: Path) -> None:
        self.weights.save(folder)
        np.savez(folder / "layout.npz", sizes=self.sizes, firsts=self.firsts, framing=self.framing)

    def read(self, data: bytes) -> Coverage | None:
        """Returns the coverage, or None if the files are truncated or belong to another program."""
        if len(data) < self.framing or len(data) % 4:
            return None
        words = np.frombuffer(data, "<i4")
        tags = (words[:-1] == ARC_COUNTS).nonzero()[0]
        # A count or a checksum may look like the tag, but follows no function's record.
        if len(tags) != len(self.sizes):
            tags = tags[words.take(tags - 5, mode="clip") == FUNCTION]
            if len(tags) != len(self.sizes):
                return None

        # For each counter of the functions that ran: its number, and the word at which it lies.
        ran = (words[1:].take(tags) > 0).nonzero()[0]
        sizes = self.sizes.take(ran)
        firsts = self.firsts.take(ran)
        numbers = (firsts - sizes.cumsum() + sizes).repeat(sizes)
        numbers += np.arange(len(numbers))
        offsets = (tags.take(ran) + 2 - 2 * firsts).repeat(sizes) + 2 * numbers
        if len(data) != self.framing + 8 * len(numbers) or (len(offsets) and offsets[-1] + 2 > len(words)):
            return None

        found = np.ndarray(len(words) - 1, "<i8", data, strides=(4,))[offsets]  # a counter may start at any word
        counters = np.zeros(self.weights.counters, np.int64)
        counters[numbers] = found
        return self.weights.read(counters)
