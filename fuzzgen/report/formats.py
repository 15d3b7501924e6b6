"""Exports coverage for other tools. A report holds gcovr's JSON, and the other formats are made from it on demand."""

import json
import os
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from fuzzgen import markdown
from fuzzgen.errors import FuzzgenError
from fuzzgen.harness import Json, printable
from fuzzgen.report.files import MeasuredFile
from fuzzgen.report.summary import Summary

TRACEFILE = "coverage.json"
LCOV = "lcov.info"
COBERTURA = "cobertura.xml"
MARKDOWN = "summary.md"
SOURCE = "source"


def write_tracefile(report: Path, files: Sequence[MeasuredFile]) -> None:
    """Writes gcovr's JSON, and a copy of each source file where genhtml and Cobertura readers look for it."""
    from gcovr.data_model.version import FORMAT_VERSION  # gcovr is slow to import

    (report / SOURCE).mkdir()
    for file in files:
        if file.text:
            copy = report / SOURCE / printable(file.name)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(file.text)
    with (report / TRACEFILE).open("w") as tracefile:  # one source file at a time, to spare memory
        tracefile.write(f'{{"gcovr/format_version": {json.dumps(FORMAT_VERSION)}, "files": [')
        for number, file in enumerate(files):
            tracefile.write((", " if number else "") + json.dumps(_gcovr_file(file)))
        tracefile.write("]}")


def _gcovr_file(file: MeasuredFile) -> Json:
    def branches(line: int) -> list[Json]:
        counts = enumerate(file.taken.get(line, ()))
        return [{"branchno": number, "count": count, "fallthrough": False, "throw": False} for number, count in counts]

    name_counts = Counter(name for name, *_ in file.calls)

    def unique_name(name: str, number: int) -> str:
        return f"{printable(name)} #{number}" if name_counts[name] > 1 else printable(name)

    return {
        "file": printable(file.name),
        "lines": [
            {"line_number": n, "count": count, "branches": branches(n)} for n, count in sorted(file.hits.items())
        ],
        "functions": [
            {"name": unique_name(name, number), "lineno": line, "execution_count": count}
            for number, (name, line, count) in enumerate(file.calls)
        ],
    }


def write_exchange_formats(report: Path, summary: Summary) -> None:
    files = json.loads((report / TRACEFILE).read_bytes())["files"]
    (report / LCOV).write_text("".join(f"{line}\n" for file in files for line in _lcov(file)), encoding="utf-8")
    (report / MARKDOWN).write_text(_markdown(summary), encoding="utf-8")
    options = [f"--config={os.devnull}", f"--root={SOURCE}", f"--add-tracefile={TRACEFILE}", f"--cobertura={COBERTURA}"]
    process = subprocess.run([sys.executable, "-m", "gcovr", *options], cwd=report, capture_output=True, check=False)
    if process.returncode:
        advice = "`fuzzgen report TASK` writes it again for this gcovr"
        raise FuzzgenError(
            f"gcovr cannot read {report / TRACEFILE}; {advice}:\n{printable(process.stderr[-1000:], chr(10))}"
        )


def _lcov(file: Json) -> Iterator[str]:
    """Yields one file's LCOV record.

    gcovr's own writer is not used: it adds a line for the start of each function, so its totals differ from those that
    gcovr reports.
    """
    yield f"SF:{file['file']}"
    for function in file["functions"]:
        name = function["name"].replace(",", ";")  # genhtml ends a name at a comma
        yield from (f"FN:{function['lineno']},{name}", f"FNDA:{function['execution_count']},{name}")
    branches = [(line["line_number"], branch) for line in file["lines"] for branch in line["branches"]]
    yield from (f"BRDA:{number},0,{branch['branchno']},{branch['count']}" for number, branch in branches)
    yield from (f"DA:{line['line_number']},{line['count']}" for line in file["lines"])
    counts = {
        "FN": [function["execution_count"] for function in file["functions"]],
        "BR": [branch["count"] for _, branch in branches],
        "L": [line["count"] for line in file["lines"]],
    }
    for kind, found in counts.items():
        yield from (f"{kind}F:{len(found)}", f"{kind}H:{sum(count > 0 for count in found)}")
    yield "end_of_record"


def _markdown(summary: Summary) -> str:
    rows = [
        f"| {name} | {share.percent:.1f}% | {share.covered:,} | {share.total:,} |"
        for name, share in summary.shares.items()
    ]
    heading = [
        f"## Tests of {markdown.inline(summary.task)}",
        "",
        f"{summary.tests:,} tests, measured by {summary.tool}.",
        "",
    ]
    if health := summary.health:
        heading += [f"**{'Fit' if health.fit else 'Not fit'} to grade:** {markdown.inline(health.summary)}.", ""]
        for problem in health.problems:
            heading += [f"- {markdown.inline(problem)}", ""]
    return "\n".join([*heading, "| | Share | Reached | Of |", "|---|--:|--:|--:|", *rows, ""])
