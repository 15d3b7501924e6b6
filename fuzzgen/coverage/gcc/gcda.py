"""Finds the counters in a .gcda file."""

from collections.abc import Iterator
from dataclasses import dataclass

from fuzzgen.coverage.gcc.notes import ARC_COUNTS, FUNCTION, Cursor

COUNTER_BYTES = 8


@dataclass(frozen=True)
class Record:
    """One function's counters in a .gcda file."""

    ident: int
    counters: int
    start: int
    end: int  # the same as `start` where all counters are zero, and were left out


def records(data: bytes) -> Iterator[Record]:
    cursor = Cursor(data)
    ident = 0
    while record := cursor.record():
        tag, size = record
        end = cursor.at + max(size, 0)
        if tag == FUNCTION and size:
            ident = cursor.word()
        elif tag == ARC_COUNTS:
            yield Record(ident, abs(size) // COUNTER_BYTES, cursor.at, end)
        cursor.at = end
