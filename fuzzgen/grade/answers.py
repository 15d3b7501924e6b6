"""Recognizes the files and folders from which a program could read what a suite expects."""

import bz2
import gzip
import hashlib
import lzma
import os
import re
import stat
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from fuzzgen.build import trees
from fuzzgen.suite.folder import MANIFEST, SUITE, Suite

# What fuzzgen writes beside a suite, in a task's output folder and in an export. Much of it holds the original program.
BESIDE_A_SUITE = {
    "corpus.db": ("corpus.db", "report", "source", "build", "delivered", "exchanges.jsonl"),
    "tests.json": ("tests", "gold", "cleanroom"),
}
# A file holds expectations if it has a test's id and one of these: it is a test, a corpus, a zip, or a report of check.
SIGNATURES = (b'"expect"', b"SQLite format 3", b"PK\x03\x04", b'"diff"', b"<failure", b"(- expected, + actual)")
DECOMPRESSORS: dict[bytes, Callable[[Path, str], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
CHUNK_BYTES = 1 << 20
MAX_CHUNKS = 256  # bounds the time that one file takes, however far it expands
OVERLAP_BYTES = 64  # longer than an id or a signature

_TEST_ID = re.compile(rb"[0-9a-f]{16}")


class Answers:
    """Finds suites, what fuzzgen writes beside them, and files that hold this suite's expectations.

    It recognizes copies and archives, under any name. It does not recognize expectations that were encoded anew.
    """

    def __init__(self, suite: Suite) -> None:
        self._ids = {test.id.encode() for test in suite.tests}
        self._gold_sha256 = suite.manifest["gold_sha256"]

    def are_in(self, path: Path) -> bool:
        """Returns whether `path` itself must be withheld. A folder that merely contains such a path need not be."""
        try:
            mode = path.lstat().st_mode
            if _is_beside_a_suite(path):
                return True
            if stat.S_ISDIR(mode):
                return _is_suite(path)
            return stat.S_ISREG(mode) and self._holds_expectations(path)
        except (PermissionError, FileNotFoundError):  # then no program can read it either
            return False

    def is_gold(self, path: Path) -> bool:
        """Returns whether a regular file is a copy of the gold binary."""
        if not trees.is_compiled(path):
            return False
        with path.open("rb") as file:
            return bool(hashlib.file_digest(file, "sha256").hexdigest() == self._gold_sha256)

    def _holds_expectations(self, path: Path) -> bool:
        if path.name.endswith(".tar.zst"):  # the standard library cannot read it
            return True
        if trees.is_compiled(path):
            return False
        if not any(signature in chunk for chunk in _chunks(path) for signature in SIGNATURES):
            return False
        return any(not self._ids.isdisjoint(_TEST_ID.findall(chunk)) for chunk in _chunks(path))


def _is_suite(folder: Path) -> bool:
    manifest = folder / MANIFEST
    return os.path.isfile(manifest) and any(b'"gold_sha256"' in chunk for chunk in _chunks(manifest))


def _is_beside_a_suite(path: Path) -> bool:
    name = path.name.removesuffix("-wal")
    marked = any(name in names and os.path.isfile(path.with_name(marker)) for marker, names in BESIDE_A_SUITE.items())
    return marked and _is_suite(path.with_name(SUITE))


def _chunks(path: Path) -> Iterator[bytes]:
    """Yields a file's content in overlapping pieces, decompressed. A damaged file yields what can be read."""
    with path.open("rb") as file:
        start = file.read(8)
    opener = next((each for magic, each in DECOMPRESSORS.items() if start.startswith(magic)), open)
    with suppress(OSError, EOFError, zlib.error, lzma.LZMAError), opener(path, "rb") as file:
        overlap = b""
        for _ in range(MAX_CHUNKS):
            chunk = file.read(CHUNK_BYTES)
            if not chunk:
                return
            yield overlap + chunk
            overlap = chunk[-OVERLAP_BYTES:]
