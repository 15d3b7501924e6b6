"""Parses the layout of a .profraw file, which is the same for every run. LLVM's InstrProfData.inc defines it."""

import hashlib
import os
import struct
import zlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fuzzgen.coverage.calibration import UnknownFormat
from fuzzgen.coverage.leb128 import Leb128Reader

MAGIC = b"\x81rforpl\xff"
_START = "magic version ids records before counters after"
# By version: the header's fields, and the struct of a function's record, which holds the name's hash, the function's
# hash, and the offset and number of its counters.
FORMATS = {
    8: (f"{_START} names delta _ _", "<QQq16xI4x"),  # LLVM 14 to 17
    9: (f"{_START} bitmap padding names delta _ _ _", "<QQq24xI12x"),  # LLVM 18
    10: (f"{_START} bitmap padding names delta _ _ _ _ _", "<QQq24xI12x"),  # LLVM 19 and later
}


@dataclass(frozen=True)
class Layout:
    size: int
    start: int  # of the counters
    counters: int

    def counts(self, data: bytes) -> NDArray[np.int64] | None:
        """Returns the counters, or None if the file is truncated or belongs to another program."""
        if len(data) != self.size or not data.startswith(MAGIC):
            return None
        return np.frombuffer(data, "<i8", self.counters, self.start)


@dataclass(frozen=True)
class Profile:
    layout: Layout
    functions: Mapping[tuple[int, int], Sequence[range]]  # the counters of each copy, by its name's hash and its own
    names: Mapping[int, str]  # by their hashes


def parse_profile(data: bytes) -> Profile:
    version = int.from_bytes(data[8:16], "little")
    if not data.startswith(MAGIC) or version not in FORMATS:
        raise UnknownFormat(f"the fast reader does not know version {version} of LLVM's raw profiles")
    words = FORMATS[version][0].split()
    record = struct.Struct(FORMATS[version][1])
    header = dict(zip(words, struct.unpack_from(f"<{len(words)}q", data), strict=True))
    first = 8 * len(words) + header["ids"]
    end = first + record.size * header["records"]

    functions = defaultdict(list)
    for number, (name, checksum, offset, count) in enumerate(record.iter_unpack(data[first:end])):
        counter = (offset + number * record.size - header["delta"]) // 8  # the offset is relative to the record
        if not 0 <= counter <= header["counters"] - count:
            raise UnknownFormat("the fast reader cannot find a function's counters in the raw profile")
        functions[name, checksum].append(range(counter, counter + count))

    layout = Layout(len(data), end + header["before"], header["counters"])
    names = layout.start + 8 * layout.counters + header["after"] + header.get("bitmap", 0) + header.get("padding", 0)
    return Profile(layout, dict(functions), _names(data[names : names + header["names"]]))


def hash_of(data: bytes) -> int:
    return int.from_bytes(hashlib.md5(data, usedforsecurity=False).digest()[:8], "little")


def unpack(stream: Leb128Reader) -> bytes:
    """Reads a block from the stream, and decompresses it if necessary."""
    size, packed = stream.numbers(2)
    return zlib.decompress(stream.take(packed)) if packed else stream.take(size)


def _names(data: bytes) -> dict[int, str]:
    stream = Leb128Reader(data)
    names = []
    while stream.at < len(data):
        if data[stream.at]:
            names += unpack(stream).split(b"\x01")
        else:
            stream.take(1)  # padding
    return {hash_of(name): os.fsdecode(name) for name in names}
