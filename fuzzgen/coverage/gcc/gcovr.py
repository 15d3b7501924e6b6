"""Runs gcovr on gcov's listings, to get the official figures."""

import itertools
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib.metadata import version
from operator import attrgetter
from pathlib import Path
from typing import Any

from fuzzgen.coverage.calibration import NO_MEASURED_LINES, Location
from fuzzgen.coverage.gcc.gcov import Listing
from fuzzgen.coverage.model import OfficialReport, Share, is_counted
from fuzzgen.cpus import cores
from fuzzgen.errors import FuzzgenError
from fuzzgen.harness import printable

OPTIONS = (
    *("--gcov-use-existing-files", "--merge-lines", "--merge-mode-functions=merge-use-line-min"),
    *("--gcov-ignore-parse-errors=all", "--json=details.json", "--json-summary=summary.json"),
    "--gcov-suspicious-hits-threshold=0",  # or gcovr takes a count over 2**32 for zero
)
GROUP_BYTES = 3 << 20  # of listings
MAX_PROCESSES = 4
_FILE = attrgetter("file")


@dataclass(frozen=True)
class GcovrResult:
    report: OfficialReport
    counts: Mapping[Location, int]  # of every line and branch that gcovr counts
    functions: Mapping[str, Mapping[int, str]]  # by file and first line


def run_gcovr(listings: Sequence[Listing]) -> GcovrResult:
    """Runs gcovr on a few source files at a time, as its memory grows with all that it reads."""
    with ThreadPoolExecutor(min(cores(), MAX_PROCESSES)) as pool:
        result = _merged(list(pool.map(_run_on, _grouped(listings))))
    if not result.report.lines.total:
        raise FuzzgenError(NO_MEASURED_LINES)
    return result


def _grouped(listings: Sequence[Listing]) -> Iterator[list[Listing]]:
    """All the listings of one source file are in the same group."""
    group: list[Listing] = []
    for _, of_file in itertools.groupby(sorted(listings, key=_FILE), key=_FILE):
        group += of_file
        if sum(len(listing.text) for listing in group) > GROUP_BYTES:
            yield group
            group = []
    if group:
        yield group


def _merged(results: Sequence[GcovrResult]) -> GcovrResult:
    reports = [result.report for result in results]

    def total(shares: Iterable[Share | None]) -> Share:
        known = list(filter(None, shares))
        return Share(sum(share.covered for share in known), sum(share.total for share in known))

    report = OfficialReport(
        tool=f"gcovr {version('gcovr')}",
        lines=total(each.lines for each in reports),
        branches=total(each.branches for each in reports),
        functions=total(each.functions for each in reports),
        hits={file: hits for each in reports for file, hits in each.hits.items()},
        taken={file: taken for each in reports for file, taken in each.taken.items()},
        calls={file: calls for each in reports for file, calls in each.calls.items()},
    )
    counts = {location: count for each in results for location, count in each.counts.items()}
    return GcovrResult(report, counts, {file: names for each in results for file, names in each.functions.items()})


def _run_on(listings: Sequence[Listing]) -> GcovrResult:
    """Runs gcovr in a temporary folder with numbered file names, so it sees no project's settings or symlinks."""
    numbers = {file: number for number, file in enumerate(dict.fromkeys(listing.file for listing in listings))}
    with tempfile.TemporaryDirectory(prefix="fuzzgen-gcovr-") as name:
        folder = Path(name).resolve()
        for order, listing in enumerate(listings):
            heading = f"        -:    0:Source:{folder}/{numbers[listing.file]}\n"
            (folder / f"{order}.gcov").write_bytes(heading.encode() + listing.text)
        done = subprocess.run([sys.executable, "-m", "gcovr", *OPTIONS], cwd=folder, capture_output=True, check=False)
        if done.returncode:
            raise FuzzgenError("gcovr failed:\n" + printable(done.stderr[-2000:], keep="\n"))
        details, summary = (json.loads((folder / f"{part}.json").read_bytes()) for part in ("details", "summary"))
    files = list(numbers)
    totals = [each for each in summary["files"] if is_counted(files[int(each["filename"])])]
    return _parse_result({files[int(file["file"])]: file for file in details["files"]}, totals)


def _parse_result(files: Mapping[str, Any], totals: Sequence[Mapping[str, int]]) -> GcovrResult:
    """`totals` has gcovr's summary of each file that counts."""
    counts: dict[Location, int] = {}
    hits: dict[str, dict[int, int]] = {}
    taken: dict[str, dict[int, list[int]]] = {file: {} for file in files}
    for file in sorted(files):
        for line in filter(_is_included, files[file]["lines"]):
            number = line["line_number"]  # repeated for each function that contains the line
            total = counts.get((file, number, None), 0) + line["count"]
            counts[file, number, None] = hits.setdefault(file, {})[number] = total
            for branch in filter(_is_included, line["branches"]):
                location = (file, number, branch["branchno"])
                counts[location] = counts.get(location, 0) + branch["count"]
                taken[file].setdefault(number, []).append(branch["count"])
    calls = {
        file: list(map(_function_calls, filter(_is_included, found["functions"]))) for file, found in files.items()
    }
    functions = {
        file: {line: name for name, line, _ in map(_function_calls, found["functions"])}
        for file, found in files.items()
    }
    lines, branches, called = (
        Share(sum(each[f"{of}_covered"] for each in totals), sum(each[f"{of}_total"] for each in totals))
        for of in ("line", "branch", "function")
    )
    report = OfficialReport("gcovr", lines, branches, called, hits, taken=taken, calls=calls)
    return GcovrResult(report, counts, functions)


def _function_calls(function: Mapping[str, Any]) -> tuple[str, int, int]:
    return function.get("demangled_name") or function["name"], function["lineno"], function.get("execution_count") or 0


def _is_included(item: Mapping[str, Any]) -> bool:
    return not item.get("gcovr/excluded")
