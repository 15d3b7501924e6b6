"""The two kinds of file that Go writes to GOCOVERDIR, as set out in its internal/coverage/defs.go."""

import os
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fuzzgen.coverage.calibration import UnknownFormat
from fuzzgen.coverage.leb128 import Leb128Reader, decode_all

# The prefixes of the two files' names.
META = "covmeta."
COUNTERS = "covcounters."
# Each file starts with its magic and version 1.
META_START = b"\0cvm\1\0\0\0"
COUNTERS_START = b"\0cwm\1\0\0\0"
META_HEADER = struct.Struct("<16xQ32x")  # how many packages
PACKAGE_HEADER = struct.Struct("<4xI32xI")  # its name, and how many functions
COUNTERS_HEADER = struct.Struct("<24xB7xQII")  # the encoding, how many functions, and the sizes of two tables
RAW = 1
LEB128 = 2
RECORD_HEADER = 3  # words before a function's counters: how many, its package's number, and its own
# One empty string and no arguments. Together they end on a multiple of four bytes, as they must.
EMPTY_STRINGS = b"\1\0"
EMPTY_ARGUMENTS = b"\0\0"
FOOTER = b"\0cwm\0\0\0\0\1\0\0\0\0\0\0\0"  # of a file with one segment


@dataclass(frozen=True)
class Function:
    name: str
    file: str
    blocks: Sequence[range]  # the lines of each, which has one counter


class Record(NamedTuple):
    """The counters of one function."""

    package: int
    function: int
    counts: NDArray[np.uint32]


def parse_meta(data: bytes) -> list[list[Function]]:
    """Returns the functions of each package."""
    if not data.startswith(META_START):
        raise UnknownFormat("the fast reader does not know this version of Go's coverage files")
    try:
        (packages,) = META_HEADER.unpack_from(data)
        return [list(_functions(data, start)) for start in struct.unpack_from(f"<{packages}Q", data, META_HEADER.size)]
    except (struct.error, IndexError) as error:
        raise UnknownFormat("the fast reader cannot parse this version of Go's coverage files") from error


def _functions(data: bytes, start: int) -> Iterator[Function]:
    package, count = PACKAGE_HEADER.unpack_from(data, start)
    table = Leb128Reader(data, start + PACKAGE_HEADER.size + 4 * count)
    strings = [os.fsdecode(table.string()) for _ in range(table.number())]
    for offset in struct.unpack_from(f"<{count}I", data, start + PACKAGE_HEADER.size):
        stream = Leb128Reader(data, start + offset)
        size, name, file = stream.numbers(3)
        blocks = [range(first, last + 1) for first, _, last, _, _ in (stream.numbers(5) for _ in range(size))]
        yield Function(f"{strings[package]}.{strings[name].lstrip('*')}", strings[file], blocks)


def counters_file(meta_hash: bytes, records: Sequence[Record]) -> bytes:
    """Returns the file that a process with these counts would write."""
    header = COUNTERS_HEADER.pack(RAW, len(records), len(EMPTY_STRINGS), len(EMPTY_ARGUMENTS))
    start = COUNTERS_START + meta_hash
    parts = [start, header[len(start) :], EMPTY_STRINGS, EMPTY_ARGUMENTS]
    for package, function, counts in records:
        parts += [struct.pack("<III", len(counts), package, function), counts.tobytes()]
    return b"".join([*parts, FOOTER])


def add_counts(data: bytes, firsts: Sequence[Sequence[int]], counts: NDArray[np.int64]) -> bool:
    """Adds one process's counters to `counts`. Returns False, and adds nothing, if its file is incomplete.

    `firsts` has, for each package, the number of each function's first counter, and then that of the next package.
    """
    if len(data) < COUNTERS_HEADER.size or not data.startswith(COUNTERS_START) or not data.endswith(FOOTER):
        return False
    encoding, functions, strings, arguments = COUNTERS_HEADER.unpack_from(data)
    numbers = decode_all(data[COUNTERS_HEADER.size + strings + arguments : -len(FOOTER)])
    words = numbers.tolist()
    at = 0
    shifts: list[int] = []
    sizes: list[int] = []
    try:
        for _ in range(functions):  # only those that ran
            size, package, function = words[at : at + 3]
            first = firsts[package][function]
            if firsts[package][function + 1] - first != size:
                return False
            shifts += (len(counts) - at, first - at - 3)
            sizes += (3, size)
            at += 3 + size
    except (IndexError, ValueError):
        return False
    if encoding != LEB128 or at != len(words):
        return False
    targets = np.array(shifts, np.intp).repeat(sizes) + np.arange(at)  # those of the record headers are out of range
    wanted = targets < len(counts)
    counts[targets[wanted]] += numbers[wanted]
    return True
