"""Runs gcov and parses its listings. It runs in the sandbox, because it must match the compiler there."""

import os
import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from fuzzgen.coverage.calibration import Location
from fuzzgen.coverage.gcc.notes import gcc_major
from fuzzgen.coverage.tool_runner import ToolRunner
from fuzzgen.coverage.toolchain import InstrumentedBuild
from fuzzgen.errors import FuzzgenError
from fuzzgen.harness import printable

# One object at a time and with gcovr's own options, so that the figures are those of a plain gcovr run.
# Lines without code are left out, unless they tell gcovr to exclude some, as a header is listed for every object.
GCOV_SCRIPT = """
gcov=$(command -v "gcov-$1" || echo gcov)
inputs=$PWD number=0
cd "$SCRATCH"
while IFS= read -r notes; do
  ln -sf "$inputs/$number.gcda" object.gcda
  ln -sf "$notes" object.gcno
  number=$((number + 1))
  "$gcov" --stdout --branch-counts --branch-probabilities --all-blocks --demangled-names \
    --relative-only --source-prefix "$2" object.gcda >listing
  LC_ALL=C sed '/^ *-: *[1-9][0-9]*:/{/_EXCL_/!d;}' listing
done <"$inputs/notes"
"""
OBJECTS_AT_ONCE = 50
HEADING = re.compile(rb"^ +-: +0:Source:(.*)\n", re.MULTILINE)
COUNT = re.compile(rb"^ *(?:(\d+)\*?|#####|=====): *(\d+):|^branch +(\d+) taken [1-9]", re.MULTILINE)


@dataclass(frozen=True)
class Listing:
    """A source file with gcov's counts for one object in its margin."""

    file: str  # relative to the tree
    text: bytes

    def reached(self) -> Iterator[Location]:
        line = 0
        for count, number, branch in COUNT.findall(self.text):
            line = int(number or line)
            if branch or int(count or 0):
                yield self.file, line, int(branch) if branch else None


def notes_of(counters_file: str) -> str:
    return counters_file.removesuffix(".gcda") + ".gcno"


def run_gcov(build: InstrumentedBuild, runner: ToolRunner, objects: Mapping[str, bytes]) -> list[Listing]:
    """Returns the listings of the measured files.

    `objects` has the counters by their path in the tree, which `runner` must have mounted.
    """
    paths = list(objects)
    groups = (paths[start : start + OBJECTS_AT_ONCE] for start in range(0, len(paths), OBJECTS_AT_ONCE))
    return [listing for group in groups for listing in _run_on(build, runner, {path: objects[path] for path in group})]


def _run_on(build: InstrumentedBuild, runner: ToolRunner, objects: Mapping[str, bytes]) -> list[Listing]:
    major = max(map(gcc_major, objects.values()))
    files = {f"{number}.gcda": data for number, data in enumerate(objects.values())}
    notes = b"".join(os.fsencode(f"{build.root}/{notes_of(path)}\n") for path in objects)
    result = runner.run(GCOV_SCRIPT, str(major), build.root, files={**files, "notes": notes})
    if result.status != 0 or re.search(rb"stamp mismatch|:version '", result.stderr):
        error_output = printable(result.stderr[-2000:], keep="\n")
        raise FuzzgenError(f"gcov cannot read this build's counters; is it the one from gcc {major}?\n{error_output}")
    _, *parts = HEADING.split(result.stdout)
    sources = (posixpath.normpath(os.fsdecode(file)) for file in parts[::2])
    return [
        Listing(file, text)
        for file, text in zip(sources, parts[1::2], strict=True)
        if not file.startswith(("/", "../")) and build.coverage.counts(file)
    ]
