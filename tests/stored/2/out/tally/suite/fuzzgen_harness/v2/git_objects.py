"""Reads a git repository's objects and index from the bytes of its files. See gitformat-pack(5) and gitformat-index(5).

Any function here may raise one of MALFORMED.
"""

from __future__ import annotations

import hashlib
import struct
import zlib
from collections.abc import Iterator

MALFORMED = (ValueError, LookupError, struct.error, zlib.error, RecursionError)
MAX_OBJECT = 64 << 20
_KINDS = {1: b"commit", 2: b"tree", 3: b"blob", 4: b"tag"}
_OFFSET_DELTA = 6
_REFERENCE_DELTA = 7
_ENTRY_HEADER = 62  # bytes: ten numbers of four, an id and the flags

GitObject = tuple[bytes, bytes]  # its kind and its content


def object_id(kind: bytes, content: bytes) -> bytes:
    return hashlib.sha1(b"%s %d\0%s" % (kind, len(content), content)).hexdigest().encode()


def read_loose(data: bytes) -> GitObject:
    header, _, content = _inflate(data).partition(b"\0")
    return header.partition(b" ")[0], content


def read_pack(pack: bytes) -> list[GitObject]:
    """A delta's base must come before it, as it does in any pack that is not thin."""
    by_offset: dict[int, GitObject] = {}
    by_id: dict[bytes, GitObject] = {}
    at = 12
    for _ in range(struct.unpack_from(">I", pack, 8)[0]):
        start = at
        code = pack[at] >> 4 & 7
        _, at = _varint(pack, at)
        base = None
        if code == _OFFSET_DELTA:
            distance, at = _offset_varint(pack, at)
            base = by_offset[start - distance]
        elif code == _REFERENCE_DELTA:
            base = by_id[pack[at : at + 20].hex().encode()]
            at += 20
        stream = zlib.decompressobj()
        content = stream.decompress(pack[at:], MAX_OBJECT)
        at = len(pack) - len(stream.unused_data)
        by_offset[start] = (base[0], _patched(base[1], content)) if base else (_KINDS[code], content)
        by_id[object_id(*by_offset[start])] = by_offset[start]
    return list(by_id.values())


def index_entries(index: bytes) -> Iterator[tuple[int, bytes]]:
    """Yields the offset of each entry, and a line with its mode, id, stage and path, as `git ls-files -s` prints it."""
    version, count = struct.unpack_from(">II", index, 4)
    at = 12
    path = b""
    for _ in range(count):
        start = at
        mode, id, flags = struct.unpack_from(">I12x20sH", index, at + 24)
        at += _ENTRY_HEADER + (2 if flags & 0x4000 else 0)
        dropped, at = _offset_varint(index, at) if version == 4 else (len(path), at)
        end = index.index(b"\0", at)
        path = path[: len(path) - dropped] + index[at:end]
        at = end + 1 if version == 4 else start + (end - start + 8) // 8 * 8
        yield start, b"%06o %s %d\t%s\n" % (mode, id.hex().encode(), flags >> 12 & 3, path)


def without_file_status(index: bytes) -> bytes:
    """The index without the times, inodes and owners of the files, which are true only where it was written."""
    cleared = bytearray(index[:-20])
    for start, _ in index_entries(index):
        cleared[start : start + 24] = bytes(24)
        cleared[start + 28 : start + 36] = bytes(8)
    return bytes(cleared) + hashlib.sha1(cleared).digest()


def _inflate(data: bytes) -> bytes:
    return zlib.decompressobj().decompress(data, MAX_OBJECT)


def _varint(data: bytes, at: int) -> tuple[int, int]:
    """Returns a number with its low bits first, and the position after it."""
    end = at
    while data[end] & 0x80:
        end += 1
    return sum((byte & 0x7F) << 7 * place for place, byte in enumerate(data[at : end + 1])), end + 1


def _offset_varint(data: bytes, at: int) -> tuple[int, int]:
    value = data[at] & 0x7F
    while data[at] & 0x80:
        at += 1
        value = (value + 1) << 7 | data[at] & 0x7F
    return value, at + 1


def _patched(base: bytes, delta: bytes) -> bytes:
    _, at = _varint(delta, 0)
    _, at = _varint(delta, at)
    result = bytearray()
    while at < len(delta) and len(result) < MAX_OBJECT:
        command = delta[at]
        at += 1
        if not command & 0x80:
            result += delta[at : at + command]
            at += command
            continue
        fields = bytearray(7)  # an offset of four bytes and a size of three, of which the command says which are given
        for bit in (bit for bit in range(7) if command >> bit & 1):
            fields[bit] = delta[at]
            at += 1
        offset = int.from_bytes(fields[:4], "little")
        result += base[offset : offset + (int.from_bytes(fields[4:], "little") or 0x10000)]
    return bytes(result)
