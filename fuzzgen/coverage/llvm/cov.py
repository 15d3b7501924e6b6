"""The official figures: llvm-cov's, from its lcov export, which is thirty times as quick as its JSON."""

import os
import posixpath
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from fuzzgen.coverage.llvm.tools import Tools
from fuzzgen.coverage.model import OfficialReport, Share
from fuzzgen.coverage.survey import NOTHING_COUNTS
from fuzzgen.coverage.tool_runner import Desk
from fuzzgen.coverage.toolchain import Site
from fuzzgen.errors import FuzzgenError
from fuzzgen.harness import printable
from fuzzgen.sandbox import Counters, Mount

EXPORT = """
"$1" merge --num-threads=1 --output="$SCRATCH/merged" -- *
"$2" export --num-threads=1 --format=lcov --instr-profile="$SCRATCH/merged" "$3"
"""
NEGATIVE = 1 << 63  # llvm-cov prints a derived count that fell below zero as a huge one


@dataclass(frozen=True)
class Export:
    report: OfficialReport
    functions: Mapping[str, Mapping[int, str]]  # mangled, by file and first line


def mounts_for(site: Site, tools: Tools) -> tuple[Mount, ...]:
    return _executable(site), *tools.mounts


def in_tree(site: Site, path: str) -> str:
    return posixpath.relpath(posixpath.join(site.root, path), site.root)


def run_cov(site: Site, tools: Tools, desk: Desk, counters: Counters, counts: Callable[[str], bool]) -> Export:
    """Reports on the files for which `counts` holds."""
    profiles = {f"{number}.profraw": data for number, data in enumerate(counters.values())} or {"none.proftext": b""}
    finished = desk.run(EXPORT, tools.profdata, tools.cov, site.sandbox.locate(_executable(site)), files=profiles)
    if finished.status != 0:
        complaint = printable(finished.stderr[-2000:], keep="\n")
        raise FuzzgenError(f"the tools of LLVM {tools.version} cannot read this build's coverage:\n{complaint}")
    _, *parts = re.split(r"^SF:(.*)\n", os.fsdecode(finished.stdout), flags=re.MULTILINE)
    named = ((in_tree(site, path), "\n" + record) for path, record in zip(parts[::2], parts[1::2], strict=True))
    records = [(file, record) for file, record in named if counts(file)]

    hits: dict[str, dict[int, int]] = {}
    functions: dict[str, dict[int, str]] = {}
    for file, record in records:
        for line, count in re.findall(r"\nDA:(\d+),(\d+)", record):
            lines = hits.setdefault(file, {})
            lines[int(line)] = lines.get(int(line), 0) + (int(count) if int(count) < NEGATIVE else 0)
        functions[file] = {int(line): name for line, name in re.findall(r"\nFN:(\d+),(.*)", record)}
    if not hits:
        raise FuzzgenError(NOTHING_COUNTS)
    texts = [record for _, record in records]
    report = OfficialReport(
        f"llvm-cov {tools.version}", Share.of_lines(hits), _share("BR", texts), _share("FN", texts), hits,
        taken={file: _taken(record) for file, record in records},
        calls={file: _calls(record) for file, record in records},
    )  # fmt: skip
    return Export(report, functions)


def _taken(record: str) -> dict[int, list[int]]:
    taken: dict[int, list[int]] = {}
    for line, count in re.findall(r"\nBRDA:(\d+),\d+,\d+,(\d*)", record):
        taken.setdefault(int(line), []).append(int(count or 0))
    return taken


def _calls(record: str) -> list[tuple[str, int, int]]:
    """The instances of a generic function count as one, as they do in llvm-cov's totals."""
    counts = {name: int(count) for count, name in re.findall(r"\nFNDA:(\d+),(.*)", record)}
    names: dict[int, list[str]] = {}
    for line, name in re.findall(r"\nFN:(\d+),(.*)", record):
        names.setdefault(int(line), []).append(name)
    return [(group[0], line, sum(counts.get(name, 0) for name in group)) for line, group in sorted(names.items())]


def _share(kind: str, records: Sequence[str]) -> Share | None:
    """The sum of lcov's "hit" and "found" figures. None if there is nothing of the kind, as with branches in Rust."""
    hit, found = (sum(map(int, re.findall(rf"\n{kind}{key}:(\d+)", "".join(records)))) for key in "HF")
    return Share(hit, found) if found else None


def _executable(site: Site) -> Mount:
    return Mount(site.executable, "/program/executable")
