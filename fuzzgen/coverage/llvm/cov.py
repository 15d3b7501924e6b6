"""Gets the official figures from llvm-cov's lcov export, which is thirty times as fast as its JSON export."""

import os
import posixpath
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from fuzzgen.coverage.calibration import NO_MEASURED_LINES
from fuzzgen.coverage.llvm.tools import LlvmTools
from fuzzgen.coverage.model import OfficialReport, Share
from fuzzgen.coverage.tool_runner import ToolRunner
from fuzzgen.coverage.toolchain import InstrumentedBuild
from fuzzgen.errors import FuzzgenError
from fuzzgen.harness import printable
from fuzzgen.sandbox import Counters, Mount

EXPORT = """
"$1" merge --num-threads=1 --output="$SCRATCH/merged" -- *
"$2" export --num-threads=1 --format=lcov --instr-profile="$SCRATCH/merged" "$3"
"""
NEGATIVE = 1 << 63  # llvm-cov prints a derived count that fell below zero as a huge one


@dataclass(frozen=True)
class LcovExport:
    report: OfficialReport
    functions: Mapping[str, Mapping[int, str]]  # mangled, by file and first line


def mounts_for(build: InstrumentedBuild, tools: LlvmTools) -> tuple[Mount, ...]:
    return _executable(build), *tools.mounts


def in_tree(build: InstrumentedBuild, path: str) -> str:
    return posixpath.relpath(posixpath.join(build.root, path), build.root)


def run_cov(
    build: InstrumentedBuild,
    tools: LlvmTools,
    runner: ToolRunner,
    counters: Counters,
    is_measured: Callable[[str], bool],
) -> LcovExport:
    """Runs llvm-cov, and reports on the files for which `is_measured` is true."""
    profiles = {f"{number}.profraw": data for number, data in enumerate(counters.values())} or {"none.proftext": b""}
    result = runner.run(EXPORT, tools.profdata, tools.cov, build.sandbox.locate(_executable(build)), files=profiles)
    if result.status != 0:
        error_output = printable(result.stderr[-2000:], keep="\n")
        raise FuzzgenError(f"the tools of LLVM {tools.version} cannot read this build's coverage:\n{error_output}")
    _, *parts = re.split(r"^SF:(.*)\n", os.fsdecode(result.stdout), flags=re.MULTILINE)
    named = ((in_tree(build, path), "\n" + record) for path, record in zip(parts[::2], parts[1::2], strict=True))
    records = [(file, record) for file, record in named if is_measured(file)]

    hits: dict[str, dict[int, int]] = {}
    functions: dict[str, dict[int, str]] = {}
    for file, record in records:
        for line, count in re.findall(r"\nDA:(\d+),(\d+)", record):
            lines = hits.setdefault(file, {})
            lines[int(line)] = lines.get(int(line), 0) + (int(count) if int(count) < NEGATIVE else 0)
        functions[file] = {int(line): name for line, name in re.findall(r"\nFN:(\d+),(.*)", record)}
    if not hits:
        raise FuzzgenError(NO_MEASURED_LINES)
    texts = [record for _, record in records]
    report = OfficialReport(
        tool=f"llvm-cov {tools.version}",
        lines=Share.of_lines(hits),
        branches=_share("BR", texts),
        functions=_share("FN", texts),
        hits=hits,
        taken={file: _taken(record) for file, record in records},
        calls={file: _calls(record) for file, record in records},
    )
    return LcovExport(report, functions)


def _taken(record: str) -> dict[int, list[int]]:
    taken: dict[int, list[int]] = {}
    for line, count in re.findall(r"\nBRDA:(\d+),\d+,\d+,(\d*)", record):
        taken.setdefault(int(line), []).append(int(count or 0))
    return taken


def _calls(record: str) -> list[tuple[str, int, int]]:
    """Returns each function's name, line and count. Instances of a generic count as one, as in llvm-cov's totals."""
    counts = {name: int(count) for count, name in re.findall(r"\nFNDA:(\d+),(.*)", record)}
    names: dict[int, list[str]] = {}
    for line, name in re.findall(r"\nFN:(\d+),(.*)", record):
        names.setdefault(int(line), []).append(name)
    return [(group[0], line, sum(counts.get(name, 0) for name in group)) for line, group in sorted(names.items())]


def _share(kind: str, records: Sequence[str]) -> Share | None:
    """Sums lcov's "hit" and "found" figures. Returns None if nothing was found, as with branches in Rust."""
    hit, found = (sum(map(int, re.findall(rf"\n{kind}{key}:(\d+)", "".join(records)))) for key in "HF")
    return Share(hit, found) if found else None


def _executable(build: InstrumentedBuild) -> Mount:
    return Mount(build.executable, "/program/executable")
