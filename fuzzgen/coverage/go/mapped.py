"""Reads the counter file that runtime.go maps, and turns it into a counter file for covdata.

The file is an array of 32-bit words. A function that has not run is all zeros. One that has run has three words,
which are the number of its counters, its package's number from 1, and its own number; its counters follow.
"""

from bisect import bisect_left
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fuzzgen.coverage.calibration import NotMapped
from fuzzgen.coverage.go.formats import COUNTERS, META, RECORD_HEADER, Record, counters_file
from fuzzgen.errors import FuzzgenError
from fuzzgen.sandbox import Counters

SUFFIX = ".counters"  # follows the file's size, which is its name
WORD_BYTES = 4
COUNTERS_SECTION = ".noptrbss"


def mapped_name(probed: Counters, executable: Path) -> str:
    """Returns the name of the program's mapped file. Raises NotMapped if it has none that can be used."""
    names = [name for name in probed if name.endswith(SUFFIX)]
    if len(names) != 1 or parse_records(probed, names[0]) is None:
        raise NotMapped("the program did not map its counters")
    if not _ends_with_counters(executable):
        raise NotMapped("other data shares a page with the counters")
    return names[0]


def _ends_with_counters(executable: Path) -> bool:
    from elftools.elf.elffile import ELFFile

    with executable.open("rb") as file:
        sections = [section for section in ELFFile(file).iter_sections() if section["sh_size"]]
        return bool(max(sections, key=lambda section: section["sh_addr"]).name == COUNTERS_SECTION)


def parse_records(counters: Counters, name: str) -> list[Record] | None:
    """Returns the record of each function that ran, or None if the file is missing or damaged."""
    data = counters.get(name, b"")
    if f"{len(data)}{SUFFIX}" != name:
        return None
    words = np.frombuffer(data, "<u4", len(data) // WORD_BYTES)
    nonzero = words.nonzero()[0].tolist()
    records = []
    index = 0
    while index < len(nonzero):
        start = nonzero[index]
        first = start + RECORD_HEADER
        end = first + words.item(start)
        if end > len(words):
            return None
        index = bisect_left(nonzero, end, index)
        if nonzero[index - 1] < first:  # the process was killed as it entered the function
            continue
        if not words.item(start + 1):
            return None
        records.append(Record(words.item(start + 1) - 1, words.item(start + 2), words[first:end]))
    return records


def counts_of(records: Sequence[Record], firsts: Sequence[Sequence[int]], total: int) -> NDArray[np.int64] | None:
    """Returns all counts, or None if a record does not fit the program. `firsts` is as in `add_counts`."""
    counts = np.zeros(total, np.int64)
    for package, function, values in records:
        if package >= len(firsts) or function + 1 >= len(firsts[package]):
            return None
        first, end = firsts[package][function : function + 2]
        if end - first != len(values):
            return None
        counts[first:end] = values
    return counts


def covdata_files(counters: Counters, name: str, meta: str) -> dict[str, bytes]:
    """Returns the counter file that goes with the meta-data file named `meta`. With no counters, there is none."""
    records = parse_records(counters, name) if counters else []
    if records is None:
        raise FuzzgenError("the counters are incomplete, or were written by another build of the program")
    meta_hash = meta.removeprefix(META)
    return {f"{COUNTERS}{meta_hash}.1.1": counters_file(bytes.fromhex(meta_hash), records)} if records else {}
