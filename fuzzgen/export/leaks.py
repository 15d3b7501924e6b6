"""What a solver must not find in the cleanroom."""

import contextlib
import gzip
import io
import lzma
import re
import tarfile
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import PurePosixPath

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from fuzzgen.case import input_text
from fuzzgen.harness import Files, from_name, to_name
from fuzzgen.suite.folder import Suite
from fuzzgen.syntax import SUFFIXES
from fuzzgen.target import FuzzTarget

TELLING_LINE = 16  # bytes; a shorter line of code could be anyone's
QUOTED_LINES = 25  # of one source file, or half of a short one: more than a manual would quote
TELLING_OUTPUT = 32
MAX_MEMBER = 64 << 20
HELP = {b"-h", b"--help", b"-help", b"help", b"-?"}  # what these print may well be a document

_NAMES = {
    "git history": r"(^|/)\.git(/|$)",
    "debug information": r"\.(dwo|dwp|pdb|debug)$",
    "coverage instrumentation": r"\.(gcno|gcda|gcov|profraw|profdata)$",
    "expected outputs": r"\.(expected|golden|snap)$",
}
_GIT = (b"PACK\0\0\0\2", b"# v2 git bundle", b"# v3 git bundle")
_COUNTERS = (b"GCOV_PREFIX_STRIP", b"LLVM_PROFILE_FILE", b"build\t-cover=true")


def find_leaks(cleanroom: Files, target: FuzzTarget, suite: Suite) -> dict[str, str]:
    """What each file gives away, by its name. Archives are looked into, one level deep."""
    inspector, leaks = _Inspector(target, suite), dict[str, str]()
    for path, entry in sorted(cleanroom.items()):
        name = to_name(path)
        for inner, data in [(name, entry.data), *_members(name, entry.data)]:
            if leak := next(inspector.leaks(inner, data, is_asset=path in target.assets), None):
                leaks.setdefault(name, leak if inner == name else f"{leak}, in {inner}")
    return leaks


class _Inspector:
    def __init__(self, target: FuzzTarget, suite: Suite) -> None:
        self._suffixes, self._code, self._suite = SUFFIXES[target.task.language], _telling_lines(target), suite
        self._ids = {test.id.encode() for test in suite.tests}

    def leaks(self, name: str, data: bytes, is_asset: bool) -> Iterator[str]:
        """An asset may be in the program's language, as a compiler's headers are, so it is judged by its content."""
        yield from (leak for leak, pattern in _NAMES.items() if re.search(pattern, name))
        if data.startswith(_GIT):
            yield "git history"
        if data.startswith(b"\x7fELF"):
            yield from _in_binary(data)
            return
        if not is_asset and PurePosixPath(name).suffix in self._suffixes:
            yield "source"
        lines = {line.strip() for line in data.split(b"\n")}
        for file, code in self._code.items():
            if len(code & lines) >= min(QUOTED_LINES, max(len(code) // 2, 2)):
                yield f"source, from {file}"
        if not self._ids.isdisjoint(re.findall(rb"\b[0-9a-f]{16}\b", data)) or self._is_output(name, data):
            yield "expected outputs"

    def _is_output(self, name: str, data: bytes) -> bool:
        """Whether a test expects just this, and was not given it."""
        return len(data) >= TELLING_OUTPUT and any(
            data in (outcome.stdout, *(entry.data for entry in outcome.effects.values() if entry))
            and HELP.isdisjoint(step.args)
            and not any(given in input_text(test.case) for given in (data, from_name(PurePosixPath(name).stem)))
            for test in self._suite.tests
            for step, outcome in zip(test.case.steps, test.expected, strict=True)
        )


def _telling_lines(target: FuzzTarget) -> dict[str, set[bytes]]:
    numbers = defaultdict(set)
    for point in target.build.points:
        numbers[point.file].add(point.line)
    code = {}
    for file in numbers:
        if (path := target.build.tree / file).is_file():
            lines = (line.strip() for n, line in enumerate(path.read_bytes().split(b"\n"), 1) if n in numbers[file])
            code[file] = {line for line in lines if len(line) >= TELLING_LINE}
    return code


def _in_binary(data: bytes) -> Iterator[str]:
    if any(mark in data for mark in _COUNTERS):
        yield "coverage instrumentation"
    with contextlib.suppress(ELFError):
        sections = (section.name for section in ELFFile(io.BytesIO(data)).iter_sections())
        if any(re.match(r"\.(z?debug_(?!gdb_scripts)|symtab$|gnu_debugdata$)", name) for name in sections):
            yield "debug information"


def _members(name: str, data: bytes) -> Iterator[tuple[str, bytes]]:
    """A damaged archive, which may be a fair sample, gives what it can."""
    stream = io.BytesIO(data)
    damage = (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile)
    with contextlib.suppress(*damage):
        if data.startswith(b"PK\3\4"):
            with zipfile.ZipFile(stream) as zipped:
                yield from ((member, zipped.open(member).read(MAX_MEMBER)) for member in zipped.namelist())
        elif tarfile.is_tarfile(stream):
            with tarfile.open(fileobj=stream) as archive:
                files = ((member.name, member.isfile() and archive.extractfile(member)) for member in archive)
                yield from ((member, file.read(MAX_MEMBER) if file else b"") for member, file in files)
        elif data.startswith(b"\x1f\x8b"):
            yield name.removesuffix(".gz"), gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_MEMBER)
