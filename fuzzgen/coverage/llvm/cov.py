"""Gets the official figures from llvm-cov's lcov export, which is thirty times as fast as its JSON export."""

import os
import posixpath
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from fuzzgen.coverage.calibration import NO_MEASURED_LINES
from fuzzgen.coverage.llvm.tools import LlvmTools
from fuzzgen.coverage.model import OfficialReport, Share, is_counted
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
    files: Mapping[str, str]  # the name for the points of each first-party path


def mounts_for(build: InstrumentedBuild, tools: LlvmTools) -> tuple[Mount, ...]:
    return _executable(build), *tools.mounts


def full_path(build: InstrumentedBuild, path: str) -> str:
    """Returns the one spelling of a path that llvm-cov's export and the coverage mapping share."""
    return posixpath.normpath(posixpath.join(build.root, path))


def run_cov(
    build: InstrumentedBuild,
    tools: LlvmTools,
    runner: ToolRunner,
    counters: Counters,
    name_files: Callable[[Mapping[str, int]], Mapping[str, str]],
) -> LcovExport:
    """Runs llvm-cov, and reports on first-party files.

    `name_files` is given the last line of each path, and returns `LcovExport.files`.
    """
    profiles = {f"{number}.profraw": data for number, data in enumerate(counters.values())} or {"none.proftext": b""}
    result = runner.run(EXPORT, tools.profdata, tools.cov, build.sandbox.locate(_executable(build)), files=profiles)
    if result.status != 0:
        error_output = printable(result.stderr[-2000:], keep="\n")
        raise FuzzgenError(f"the tools of LLVM {tools.version} cannot read this build's coverage:\n{error_output}")
    _, *parts = re.split(r"^SF:(.*)\n", os.fsdecode(result.stdout), flags=re.MULTILINE)
    exported = [(full_path(build, path), "\n" + record) for path, record in zip(parts[::2], parts[1::2], strict=True)]
    files = name_files({path: _last_line(record) for path, record in exported})
    records: dict[str, str] = {}
    for path, record in exported:
        if file := files.get(path):  # which several paths may lead to
            records[file] = records.get(file, "") + record

    hits: dict[str, dict[int, int]] = {}
    functions: dict[str, dict[int, str]] = {}
    for file, record in records.items():
        for line, count in re.findall(r"\nDA:(\d+),(\d+)", record):
            lines = hits.setdefault(file, {})
            lines[int(line)] = lines.get(int(line), 0) + (int(count) if int(count) < NEGATIVE else 0)
        functions[file] = {int(line): name for line, name in re.findall(r"\nFN:(\d+),(.*)", record)}
    if not any(map(is_counted, hits)):
        raise FuzzgenError(NO_MEASURED_LINES)
    texts = [record for file, record in records.items() if is_counted(file)]
    report = OfficialReport(
        tool=f"llvm-cov {tools.version}",
        lines=Share.of_lines(hits),
        branches=_share("BR", texts),
        functions=_share("FN", texts),
        hits=hits,
        taken={file: _taken(record) for file, record in records.items()},
        calls={file: _calls(record) for file, record in records.items()},
    )
    return LcovExport(report, functions, files)


def _last_line(record: str) -> int:
    return max(map(int, re.findall(r"\nDA:(\d+)", record)), default=0)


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
