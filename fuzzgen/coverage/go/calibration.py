"""Calibrates a Go build: maps Go's file names to source files, and validates the fast reader against covdata."""

from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from itertools import count
from typing import Any

from fuzzgen.coverage.calibration import (
    NO_MEASURED_LINES,
    Calibration,
    Location,
    NotMapped,
    UnknownFormat,
    probe,
    sort_locations,
    sums_at,
    validate_reader,
)
from fuzzgen.coverage.go.covdata import report_of, run_covdata
from fuzzgen.coverage.go.formats import META, parse_meta
from fuzzgen.coverage.go.mapped import covdata_files, mapped_name
from fuzzgen.coverage.go.reader import counters_environment, read_counters
from fuzzgen.coverage.go.sources import first_party_files
from fuzzgen.coverage.model import is_counted
from fuzzgen.coverage.reader import line_counts
from fuzzgen.coverage.sums import Sum, Weights
from fuzzgen.coverage.tool_runner import ToolRunner
from fuzzgen.coverage.toolchain import InstrumentedBuild
from fuzzgen.errors import FuzzgenError
from fuzzgen.sandbox import Counters

ADVICE = "compiles it with `go build` or `go install` from PATH, inside the source's folder"


def calibrate(build: InstrumentedBuild, version: str) -> None:
    counters = probe(build, partial(counters_environment, mode="layout"), ADVICE)
    try:
        mapped = mapped_name(counters, build.executable)
    except NotMapped:
        mapped = None
        counters = probe(build, partial(counters_environment, mode="dump"), ADVICE)
    meta = min((name for name in counters if name.startswith(META)), default=None)
    if meta is None:
        raise FuzzgenError(
            f"the instrumented executable never reached its main package. See that build.command {ADVICE}"
        )
    for_covdata = {meta: counters[meta], **covdata_files(counters, mapped, meta)} if mapped else counters
    with ToolRunner(build.sandbox, (build.tree,)) as runner:
        blocks = run_covdata(build, runner, for_covdata)
    files = first_party_files(build, blocks)
    lines = line_counts(report_of(blocks, files, version))
    if not any(is_counted(file) for file, _, _ in lines):
        raise FuzzgenError(NO_MEASURED_LINES)
    (build.store / META).write_bytes(counters[meta])
    metadata = {"files": files, "meta": meta, "mapped": mapped}
    try:
        calibration = _calibrate_fast_reader(build, counters, counters[meta], files, lines, metadata)
    except UnknownFormat as reason:
        calibration = Calibration.of(sort_locations(lines), {}, str(reason), metadata)
    calibration.save(build.store)


def _calibrate_fast_reader(
    build: InstrumentedBuild,
    counters: Counters,
    meta: bytes,
    files: Mapping[str, str],
    lines: Mapping[Location, int],
    metadata: Mapping[str, Any],
) -> Calibration:
    sums: defaultdict[Location, Sum] = defaultdict(dict)
    owners = {}
    first_counters = []
    total = 0
    for package in parse_meta(meta):
        starts = [total]
        for function in package:
            if file := files.get(function.file):
                for counter, block in zip(count(total), function.blocks):
                    for line in block:
                        sums[file, line, None][counter] = 1
                        owners[file, line] = function.name
                    if not is_counted(file):  # //line can make a block span no line, or those of many other blocks
                        sums[file, block.start, counter][counter] = 1
            total += len(function.blocks)
            starts.append(total)
        first_counters.append(starts)
    locations = sort_locations([*lines, *(location for location in sums if location[2] is not None)])
    weights = Weights.of(sums_at(locations, sums, "covdata"), total)
    coverage = read_counters(first_counters, weights, counters, metadata["mapped"])
    validate_reader(coverage, locations, lines, "covdata")
    weights.save(build.store)
    return Calibration.of(locations, owners, None, {**metadata, "firsts": first_counters})
