"""Finds files in the cleanroom that would leak the source or the tests to a solver."""

import contextlib
import gzip
import io
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import PurePosixPath

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from fuzzgen.case import input_text
from fuzzgen.harness import Files, from_name, to_name
from fuzzgen.suite.folder import Suite
from fuzzgen.syntax import SUFFIXES
from fuzzgen.target import FuzzTarget

MIN_OUTPUT_BYTES = 32
MAX_MEMBER_BYTES = 64 << 20
HELP_ARGUMENTS = {b"-h", b"--help", b"-help", b"help", b"-?"}  # what these print may well be a document

_LEAKY_NAMES = {
    "git history": r"(^|/)\.git(/|$)",
    "debug information": r"\.(dwo|dwp|pdb|debug)$",
    "coverage instrumentation": r"\.(gcno|gcda|gcov|profraw|profdata)$",
    "expected outputs": r"\.(expected|golden|snap)$",
}
_GIT_MAGIC = (b"PACK\0\0\0\2", b"# v2 git bundle", b"# v3 git bundle")
_INSTRUMENTATION_MARKERS = (b"GCOV_PREFIX_STRIP", b"LLVM_PROFILE_FILE", b"build\t-cover=true")


def find_leaks(cleanroom: Files, target: FuzzTarget, suite: Suite) -> dict[str, str]:
    """Returns the kind of leak in each file that has one, by name. Archives are searched one level deep."""
    detector = _LeakDetector(target, suite)
    leaks = dict[str, str]()
    for path, entry in sorted(cleanroom.items()):
        name = to_name(path)
        for inner, data in [(name, entry.data), *_members(name, entry.data)]:
            if leak := next(detector.leaks(inner, data, is_asset=path in target.assets), None):
                leaks.setdefault(name, leak if inner == name else f"{leak}, in {inner}")
    return leaks


class _LeakDetector:
    def __init__(self, target: FuzzTarget, suite: Suite) -> None:
        self._suffixes = SUFFIXES[target.task.language]
        self._source = target.source_index
        self._suite = suite
        self._ids = {test.id.encode() for test in suite.tests}

    def leaks(self, name: str, data: bytes, is_asset: bool) -> Iterator[str]:
        """Yields each kind of leak in a file.

        An asset may be in the program's language, as a compiler's headers are, so its suffix is not held against it.
        """
        yield from (leak for leak, pattern in _LEAKY_NAMES.items() if re.search(pattern, name))
        if data.startswith(_GIT_MAGIC):
            yield "git history"
        if data.startswith(b"\x7fELF"):
            yield from _leaks_in_binary(data)
            return
        if not is_asset and PurePosixPath(name).suffix in self._suffixes:
            yield "source"
        yield from (f"source, from {file}" for file in self._source.files_copied_in(data))
        if not self._ids.isdisjoint(re.findall(rb"\b[0-9a-f]{16}\b", data)) or self._is_expected_output(name, data):
            yield "expected outputs"

    def _is_expected_output(self, name: str, data: bytes) -> bool:
        """Returns whether some test expects exactly this data as output, without having it as input."""
        return len(data) >= MIN_OUTPUT_BYTES and any(
            data in (outcome.stdout, *(entry.data for entry in outcome.effects.values() if entry))
            and HELP_ARGUMENTS.isdisjoint(step.args)
            and not any(given in input_text(test.case) for given in (data, from_name(PurePosixPath(name).stem)))
            for test in self._suite.tests
            for step, outcome in zip(test.case.steps, test.expected, strict=True)
        )


def _leaks_in_binary(data: bytes) -> Iterator[str]:
    if any(mark in data for mark in _INSTRUMENTATION_MARKERS):
        yield "coverage instrumentation"
    with contextlib.suppress(ELFError):
        sections = (section.name for section in ELFFile(io.BytesIO(data)).iter_sections())
        if any(re.match(r"\.(z?debug_(?!gdb_scripts)|symtab$|gnu_debugdata$)", name) for name in sections):
            yield "debug information"


def _members(name: str, data: bytes) -> Iterator[tuple[str, bytes]]:
    """Yields an archive's members. A damaged archive may be a valid sample, so its readable members are yielded."""
    stream = io.BytesIO(data)
    archive_errors = (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile)
    with contextlib.suppress(*archive_errors):
        if data.startswith(b"PK\3\4"):
            with zipfile.ZipFile(stream) as zipped:
                yield from ((member, zipped.open(member).read(MAX_MEMBER_BYTES)) for member in zipped.namelist())
        elif tarfile.is_tarfile(stream):
            with tarfile.open(fileobj=stream) as archive:
                files = ((member.name, member.isfile() and archive.extractfile(member)) for member in archive)
                yield from ((member, file.read(MAX_MEMBER_BYTES) if file else b"") for member, file in files)
        elif data.startswith(b"\x1f\x8b"):
            yield name.removesuffix(".gz"), gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_MEMBER_BYTES)
