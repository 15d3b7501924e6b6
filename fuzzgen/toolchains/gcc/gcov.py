"""Runs gcov, in the sandbox because it must be the compiler's own, and reads its listings."""

import os
import posixpath
import re
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from fuzzgen.errors import FuzzgenError
from fuzzgen.mismatch import printable
from fuzzgen.sandbox import BUILD_LIMITS, Command, Mount, Room, Worker
from fuzzgen.toolchains.gcc.flow import Place
from fuzzgen.toolchains.gcc.notes import gcc_major
from fuzzgen.toolchains.toolchain import Site

# One object at a time and with gcovr's own options, so that the figures are those of a plain gcovr run.
LIST_EACH = """
gcov=$(command -v "gcov-$1" || echo gcov)
for counters in *.gcda; do
  "$gcov" --stdout --branch-counts --branch-probabilities --all-blocks --demangled-names \
    --relative-only --source-prefix "$2" "$counters"
done
"""
HEADING = re.compile(rb"^ +-: +0:Source:(.*)\n", re.MULTILINE)
COUNT = re.compile(rb"^ *(?:(\d+)\*?|#####|=====): *(\d+):|^branch +(\d+) taken [1-9]", re.MULTILINE)


@dataclass(frozen=True)
class Listing:
    """A source file with gcov's counts for one object in its margin."""

    file: str  # relative to the tree
    text: bytes

    def reached(self) -> Iterator[Place]:
        line = 0
        for count, number, branch in COUNT.findall(self.text):
            line = int(number or line)
            if branch or int(count or 0):
                yield self.file, line, int(branch) if branch else None


def notes_of(counters_file: str) -> str:
    return counters_file.removesuffix(".gcda") + ".gcno"


def run_gcov(site: Site, objects: Mapping[str, bytes]) -> list[Listing]:
    """The listings of the files that count. `objects` holds counters, by their path in the tree."""
    with tempfile.TemporaryDirectory(prefix="fuzzgen-gcov-") as name:
        desk = Mount(Path(name), "/counters")
        desk.source.chmod(0o755)
        for number, (path, data) in enumerate(objects.items()):
            (counters := desk.source / f"{number}.gcda").write_bytes(data)
            counters.chmod(0o644)
            counters.with_suffix(".gcno").symlink_to(f"{site.root}/{notes_of(path)}")
        major = max(map(gcc_major, objects.values()))
        command = Command(["sh", "-ec", LIST_EACH, "sh", str(major), site.root], site.sandbox.locate(desk))
        with Worker(site.sandbox, Room((site.tree, desk), limits=BUILD_LIMITS)) as worker:
            finished = worker.run(command)
    if finished.status != 0 or re.search(rb"stamp mismatch|:version '", finished.stderr):
        complaint = printable(finished.stderr[-2000:], keep="\n")
        raise FuzzgenError(f"gcov cannot read this build's counters; is it the one from gcc {major}?\n{complaint}")
    _, *parts = HEADING.split(finished.stdout)
    files = (posixpath.normpath(os.fsdecode(file)) for file in parts[::2])
    return [
        Listing(file, text)
        for file, text in zip(files, parts[1::2], strict=True)
        if not file.startswith(("/", "../")) and site.coverage.counts(file)
    ]
