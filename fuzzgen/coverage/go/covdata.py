"""The official figures: those of `go tool covdata`'s text profile."""

import os
import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass

from fuzzgen.coverage.go.formats import COUNTERS, META
from fuzzgen.coverage.model import OfficialReport, Share
from fuzzgen.coverage.tool_runner import Desk
from fuzzgen.coverage.toolchain import Site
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


def run_covdata(site: Site, desk: Desk, counters: Counters) -> list[Block]:
    """`desk` must see the tree."""
    files = {name: data for name, data in counters.items() if name.startswith((META, COUNTERS)) and "/" not in name}
    finished = desk.run(TEXT_PROFILE, posixpath.join(site.root, COVDATA), files=files)
    if finished.status != 0:
        complaint = printable(finished.stderr[-2000:], keep="\n")
        raise FuzzgenError(f"go tool covdata cannot read this build's counters:\n{complaint}")
    return [
        Block(file, range(int(first), int(last) + 1), int(statements), int(count))
        for file, first, last, statements, count in BLOCK.findall(os.fsdecode(finished.stdout))
    ]


def report_of(blocks: list[Block], files: Mapping[str, str], version: str) -> OfficialReport:
    """A line has run if any block that spans it has. `files` has the tree's path of each that counts, by Go's name."""
    counted = [block for block in blocks if block.file in files]
    hits: dict[str, dict[int, int]] = {}
    for block in counted:
        lines = hits.setdefault(files[block.file], {})
        for line in block.lines:
            lines[line] = max(lines.get(line, 0), block.count)
    ran, total = sum(block.statements for block in counted if block.count), sum(block.statements for block in counted)
    return OfficialReport(f"{version} covdata", Share.of_lines(hits), None, None, hits, statements=Share(ran, total))
