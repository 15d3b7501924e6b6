"""Gets the official figures from the text profile of `go tool covdata`."""

import os
import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass

from fuzzgen.coverage.go.formats import COUNTERS, META
from fuzzgen.coverage.model import OfficialReport, Share, is_counted
from fuzzgen.coverage.tool_runner import ToolRunner
from fuzzgen.coverage.toolchain import InstrumentedBuild
from fuzzgen.errors import FuzzgenError
from fuzzgen.harness import printable
from fuzzgen.sandbox import Counters

COVDATA = ".fuzzgen-covdata"  # the tool, which the instrumented build leaves at its root
TEXT_PROFILE = '"$1" textfmt -i=. -o="$SCRATCH/profile" && cat "$SCRATCH/profile"'
BLOCK = re.compile(r"^(.+):(\d+)\.\d+,(\d+)\.\d+ (\d+) (\d+)$", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Block:
    file: str  # as Go names it, which is mostly by import path
    lines: range
    statements: int
    count: int


def run_covdata(build: InstrumentedBuild, runner: ToolRunner, counters: Counters) -> list[Block]:
    """Returns the blocks of the text profile. `runner` must have the tree mounted."""
    files = {name: data for name, data in counters.items() if name.startswith((META, COUNTERS)) and "/" not in name}
    result = runner.run(TEXT_PROFILE, posixpath.join(build.root, COVDATA), files=files)
    if result.status != 0:
        error_output = printable(result.stderr[-2000:], keep="\n")
        raise FuzzgenError(f"go tool covdata cannot read this build's counters:\n{error_output}")
    return [
        Block(file, range(int(first), int(last) + 1), int(statements), int(count))
        for file, first, last, statements, count in BLOCK.findall(os.fsdecode(result.stdout))
    ]


def report_of(blocks: list[Block], files: Mapping[str, str], version: str) -> OfficialReport:
    """Builds the report, in which a line is covered if any block that spans it is.

    `files` maps Go's name for each measured file to its path in the tree.
    """
    measured = [block for block in blocks if block.file in files]
    hits: dict[str, dict[int, int]] = {}
    for block in measured:
        lines = hits.setdefault(files[block.file], {})
        for line in block.lines:
            lines[line] = max(lines.get(line, 0), block.count)
    counted = [block for block in measured if is_counted(files[block.file])]
    ran = sum(block.statements for block in counted if block.count)
    total = sum(block.statements for block in counted)
    return OfficialReport(
        tool=f"{version} covdata",
        lines=Share.of_lines(hits),
        branches=None,
        functions=None,
        hits=hits,
        statements=Share(ran, total),
    )
