"""Parses and edits the flow graphs that gcc 9 and later write to .gcno files, as set out in gcc's gcov-io.h."""

import os
import struct
from collections.abc import Mapping
from dataclasses import dataclass, field

from fuzzgen.coverage.calibration import UnknownFormat

FUNCTION = 0x01000000
BLOCKS = 0x01410000
ARCS = 0x01430000
LINES = 0x01450000
ARC_COUNTS = 0x01A10000
ON_TREE = 1
FAKE = 2
ENTRY = 0
EXIT = 1
MIN_GCC_VERSION = 9


@dataclass(frozen=True, slots=True)
class Arc:
    source: int
    target: int
    counted: bool  # arcs of the spanning tree have no counter, and are derived from the others
    fake: bool  # stands for a call that does not return, or returns twice


@dataclass(frozen=True)
class Function:
    ident: int
    name: str  # mangled
    artificial: bool
    file: str
    span: range  # of lines
    blocks: int
    arcs: list[Arc] = field(default_factory=list)
    lines: list[tuple[int, str, list[int]]] = field(default_factory=list)  # a block, a file, and its lines there


@dataclass(frozen=True)
class Relocation:
    """Another path for recorded lines, and other numbers for those of them that are in `lines`."""

    path: str
    lines: Mapping[int, int] = field(default_factory=dict)

    def line(self, number: int) -> int:
        return self.lines.get(number, number)


def gcc_major(data: bytes) -> int:
    """Returns the major version of the gcc that wrote a .gcno or .gcda file.

    Version 12.2 is stored as "B22*", in the machine's byte order.
    """
    tens, units = (data[4:8] if data.startswith(b"gc") else data[7:3:-1]).ljust(2)[:2]
    return (tens - ord("A")) * 10 + units - ord("0")


def stamp(data: bytes) -> bytes:
    """Returns the bytes that a .gcno and a .gcda file share if they come from the same compilation."""
    return data[4:12]


class Cursor:
    """Reads the words, strings and records that both kinds of file are made of."""

    def __init__(self, data: bytes) -> None:
        major = gcc_major(data)
        if data[:4] not in (b"oncg", b"adcg") or major < MIN_GCC_VERSION:
            raise UnknownFormat(f"the fast reader knows only little-endian files of gcc {MIN_GCC_VERSION} and later")
        self.data = data
        self.unit, self.at = (1, 16) if major >= 12 else (4, 12)  # gcc 12 counts lengths in bytes, and adds a checksum

    def words(self, count: int) -> tuple[int, ...]:
        self.at += 4 * count
        return struct.unpack_from(f"<{count}I", self.data, self.at - 4 * count)

    def word(self) -> int:
        return self.words(1)[0]

    def string(self) -> str:
        size = self.word() * self.unit
        self.at += size
        return os.fsdecode(self.data[self.at - size : self.at].rstrip(b"\0"))

    def record(self) -> tuple[int, int] | None:
        """Returns the next record's tag and size in bytes. A negative size means that many zeros, not stored."""
        if self.at + 8 > len(self.data):
            return None
        tag, length = struct.unpack_from("<Ii", self.data, self.at)
        self.at += 8
        return tag, length * self.unit


def parse_notes(data: bytes) -> list[Function]:
    try:
        return _functions(Cursor(data))
    except (struct.error, IndexError) as error:
        raise UnknownFormat(f"the fast reader cannot parse the notes of gcc {gcc_major(data)}") from error


def _functions(cursor: Cursor) -> list[Function]:
    functions: list[Function] = []
    cursor.string()  # the compiler's working folder
    cursor.word()  # whether unexecuted blocks are marked
    while record := cursor.record():
        tag, size = record
        end = cursor.at + max(size, 0)
        if tag == FUNCTION:
            (ident, _, _) = cursor.words(3)
            name = cursor.string()
            artificial = cursor.word()
            file = cursor.string()
            (first, _, last) = cursor.words(3)
            cursor.at = end
            if cursor.record() != (BLOCKS, 4):
                raise IndexError
            functions.append(Function(ident, name, bool(artificial), file, range(first, last + 1), cursor.word()))
            continue
        if tag == ARCS:
            source, *rest = cursor.words(size // 4)
            for target, flags in zip(rest[::2], rest[1::2], strict=False):
                functions[-1].arcs.append(Arc(source, target, not flags & ON_TREE, bool(flags & FAKE)))
        elif tag == LINES:
            _read_lines(cursor, functions[-1])
        cursor.at = end
    return functions


def _read_lines(cursor: Cursor, function: Function) -> None:
    block = cursor.word()
    while True:
        if line := cursor.word():
            function.lines[-1][2].append(line)
        elif file := cursor.string():
            function.lines.append((block, file, []))
        else:
            return


def relocate(data: bytes, relocations: Mapping[str, Relocation]) -> bytes:
    """Returns notes in which the positions in the given paths are changed. They still match the same counters."""
    cursor = Cursor(data)
    cursor.string()
    cursor.word()
    parts = [data[: cursor.at]]
    while record := cursor.record():
        tag, size = record
        end = cursor.at + max(size, 0)
        if tag == FUNCTION:
            body = _relocated_function(cursor, relocations) + data[cursor.at : end]
        elif tag == LINES:
            body = _relocated_lines(cursor, relocations)
        else:
            body = data[cursor.at : end]
        parts += (_pack_words(tag, len(body) // cursor.unit), body)
        cursor.at = end
    return b"".join([*parts, data[cursor.at :]])


def _relocated_function(cursor: Cursor, relocations: Mapping[str, Relocation]) -> bytes:
    start = cursor.at
    cursor.words(3)
    cursor.string()
    cursor.word()
    head = cursor.data[start : cursor.at]
    path = cursor.string()
    first, column, last = cursor.words(3)
    target = relocations.get(path, Relocation(path))
    new_first = target.line(first)
    new_last = max(target.lines.get(last, new_first + last - first), new_first)
    return head + _pack_string(target.path, cursor.unit) + _pack_words(new_first, column, new_last)


def _relocated_lines(cursor: Cursor, relocations: Mapping[str, Relocation]) -> bytes:
    parts = [_pack_words(cursor.word())]
    target = Relocation("")
    while True:
        if line := cursor.word():
            parts.append(_pack_words(target.line(line)))
        elif path := cursor.string():
            target = relocations.get(path, Relocation(path))
            parts += (_pack_words(0), _pack_string(target.path, cursor.unit))
        else:
            return b"".join([*parts, _pack_words(0, 0)])


def _pack_words(*words: int) -> bytes:
    return struct.pack(f"<{len(words)}I", *words)


def _pack_string(text: str, unit: int) -> bytes:
    data = os.fsencode(text)
    length = len(data) // unit + 1
    return _pack_words(length) + data.ljust(length * unit, b"\0")
