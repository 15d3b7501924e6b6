"""Parses an executable's regions of source and their counts, as in LLVM's "Code Coverage Mapping Format"."""

import os
import posixpath
import struct
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

from fuzzgen.coverage.calibration import UnknownFormat
from fuzzgen.coverage.leb128 import Leb128Reader
from fuzzgen.coverage.llvm.profile import Profile, hash_of, unpack
from fuzzgen.coverage.sums import Sum, add

VERSIONS = (6, 7)  # LLVM 13 and later
ZERO, COUNTER, SUBTRACTION, ADDITION = range(4)  # the two low bits of an encoded count
EXPANDS = 1 << 2
GAP_COLUMN = 1 << 31
TABLE_HEADER = struct.Struct("<4xI4xI")
FUNCTION_HEADER = struct.Struct("<QIQQ")

Position = tuple[int, int]  # a line and a column


class Kind(IntEnum):
    CODE = 0
    EXPANSION = 1  # the use of a macro
    SKIPPED = 2  # by the preprocessor, or blank
    GAP = 3  # between two statements
    BRANCH = 4


@dataclass(frozen=True, slots=True)
class Region:
    kind: Kind
    file: int  # its number in the function, where each expansion of a macro counts as a file
    start: Position
    end: Position
    count: Sum
    false_count: Sum  # how often a branch's condition was false
    expands: int | None


@dataclass(frozen=True)
class Function:
    name: int  # its hash
    files: Sequence[str]
    regions: Sequence[Region]


def parse_mapping(executable: Path, profile: Profile) -> list[Function]:
    """Returns every function, with counts as sums of the profile's counters.

    A function that was never emitted has empty sums.
    """
    tables, records = _sections(executable, "__llvm_covmap", "__llvm_covfun")
    files = dict(_file_tables(tables))
    functions: dict[int, Function] = {}
    at = 0
    while at + FUNCTION_HEADER.size <= len(records):
        name, size, checksum, table = FUNCTION_HEADER.unpack_from(records, at)
        at += FUNCTION_HEADER.size
        copies = profile.functions.get((name, checksum), ())
        if size and (copies or name not in functions):
            functions[name] = _function(name, Leb128Reader(records, at), files[table], copies)
        at = _aligned(at + size)
    return list(functions.values())


def _sections(executable: Path, *names: str) -> list[bytes]:
    from elftools.elf.elffile import ELFFile

    with executable.open("rb") as file:
        sections = {section.name: section for section in ELFFile(file).iter_sections()}
        return [sections[name].data() for name in names]


def _aligned(offset: int) -> int:
    return offset + -offset % 8


def _file_tables(data: bytes) -> Iterator[tuple[int, list[str]]]:
    """Yields each compilation's file table with its hash.

    The first path is the folder that the others are relative to.
    """
    at = 0
    while at < len(data):
        size, version = TABLE_HEADER.unpack_from(data, at)
        if version + 1 not in VERSIONS:
            raise UnknownFormat(f"the fast reader does not know version {version + 1} of LLVM's coverage mapping")
        table = Leb128Reader(data[at + TABLE_HEADER.size : at + TABLE_HEADER.size + size])
        count = table.number()
        strings = Leb128Reader(unpack(table))
        paths = [os.fsdecode(strings.string()) for _ in range(count)]
        yield hash_of(table.data), [posixpath.join(paths[0], path) for path in paths]
        at = _aligned(at + TABLE_HEADER.size + size)


def _function(name: int, stream: Leb128Reader, table: Sequence[str], copies: Sequence[range]) -> Function:
    files = [table[number] for number in stream.numbers(stream.number())]
    counts = _Counts([stream.numbers(2) for _ in range(stream.number())], copies)
    regions = [region for file in range(len(files)) for region in _regions(stream, file, counts)]

    # An expansion counts as the first region of what it expands to, which may be an expansion in its turn.
    firsts = {region.file: region for region in reversed(regions)}
    for region in regions:
        if region.expands is not None:
            region.count.update(_innermost(region, firsts).count)
    return Function(name, files, regions)


def _innermost(region: Region, firsts: Mapping[int, Region]) -> Region:
    for _ in firsts:
        if region.expands is None or region.expands not in firsts:
            break
        region = firsts[region.expands]
    return region


class _Counts:
    """Flattens one function's expressions, which can nest too deeply for recursion."""

    def __init__(self, expressions: Sequence[Sequence[int]], copies: Sequence[range]) -> None:
        self._expressions = expressions
        self._copies = copies
        self._known: dict[int, Sum] = {}

    def __getitem__(self, code: int) -> Sum:
        pending = [code]
        while code not in self._known:
            number, tag = divmod(pending[-1], 4)
            if tag in (ZERO, COUNTER):
                self._known[pending.pop()] = {copy[number]: 1 for copy in self._copies if tag == COUNTER}
            elif unknown := [operand for operand in self._expressions[number] if operand not in self._known]:
                pending.append(unknown[0])
                if len(pending) > 2 * len(self._expressions) + 2:
                    raise UnknownFormat("the fast reader found a count that is defined by itself")
            else:
                left, right = (self._known[operand] for operand in self._expressions[number])
                self._known[pending.pop()] = add([left, right]) if tag == ADDITION else add([left], less=[right])
        return self._known[code]


def _regions(stream: Leb128Reader, file: int, counts: _Counts) -> Iterator[Region]:
    line = 0
    for _ in range(stream.number()):
        code = stream.number()
        kind = Kind.CODE
        expands = None
        count: Sum = {}
        false_count: Sum = {}
        if code % 4 != ZERO:
            count = counts[code]
        elif code & EXPANDS:
            kind = Kind.EXPANSION
            expands = code >> 3
        else:
            kind = Kind(code >> 3)
        if kind is Kind.BRANCH:
            count, false_count = (counts[code] for code in stream.numbers(2))
        lines_down, first_column, more_lines, last_column = stream.numbers(4)
        line += lines_down
        if last_column & GAP_COLUMN:
            kind = Kind.GAP
            last_column = last_column - GAP_COLUMN
        if not first_column and not last_column:  # whole lines
            first_column = 1
            last_column = GAP_COLUMN
        yield Region(kind, file, (line, first_column), (line + more_lines, last_column), count, false_count, expands)
