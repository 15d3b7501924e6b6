"""Calibrates an LLVM build: lists llvm-cov's lines, and validates the fast reader on them."""

import json
import re
import struct
import zlib
from collections.abc import Mapping
from dataclasses import asdict
from functools import partial

from fuzzgen.coverage.calibration import (
    Calibration,
    LineFunctions,
    UnknownFormat,
    nearest_functions,
    probe,
    sort_locations,
    sums_at,
    validate_reader,
)
from fuzzgen.coverage.llvm.cov import LcovExport, full_path, mounts_for, run_cov
from fuzzgen.coverage.llvm.lines import branch_sums, line_sums, owning_functions
from fuzzgen.coverage.llvm.mapping import parse_mapping
from fuzzgen.coverage.llvm.profile import parse_profile
from fuzzgen.coverage.llvm.reader import FILES, counters_environment, read_profile
from fuzzgen.coverage.llvm.sources import NameFile, first_party_files
from fuzzgen.coverage.llvm.tools import LlvmTools
from fuzzgen.coverage.reader import line_counts
from fuzzgen.coverage.source_tree import SourceTree
from fuzzgen.coverage.sums import Weights
from fuzzgen.coverage.tool_runner import ToolRunner, demangle
from fuzzgen.coverage.toolchain import InstrumentedBuild
from fuzzgen.sandbox import Counters


def calibrate(build: InstrumentedBuild, tools: LlvmTools, name_file: NameFile, advice: str) -> None:
    counters = probe(build, counters_environment, advice)
    with ToolRunner(build.sandbox, mounts_for(build, tools)) as runner:
        export = run_cov(build, tools, runner, counters, partial(first_party_files, SourceTree(build), name_file))
    (build.store / FILES).write_text(json.dumps(export.files))
    try:
        calibration = _calibrate_fast_reader(build, counters, export)
    except UnknownFormat as reason:
        locations = sort_locations(line_counts(export.report))
        calibration = Calibration.of(
            locations, _demangled(build, nearest_functions(locations, export.functions)), str(reason), {}
        )
    calibration.save(build.store)


def _calibrate_fast_reader(build: InstrumentedBuild, counters: Counters, export: LcovExport) -> Calibration:
    try:
        profile = parse_profile(next(iter(counters.values())))
        functions = parse_mapping(build.executable, profile)
    except (struct.error, zlib.error, LookupError, ValueError) as error:
        raise UnknownFormat("the fast reader cannot parse this compiler's coverage mapping") from error
    paths = {path for function in functions for path in function.files}
    files: Mapping[str, str] = {path: file for path in paths if (file := export.files.get(full_path(build, path)))}

    lines = line_counts(export.report)
    branches = {
        location: count for location, count in branch_sums(functions, files).items() if (*location[:2], None) in lines
    }
    locations = sort_locations([*lines, *branches])
    weights = Weights.of(
        sums_at(locations, line_sums(functions, files) | branches, "llvm-cov"), profile.layout.counters
    )
    validate_reader(read_profile(profile.layout, weights, counters), locations, lines, "llvm-cov")
    weights.save(build.store)

    # The profile does not always name a function that was never emitted.
    named = {line: profile.names.get(name) for line, name in owning_functions(functions, files).items()}
    nearest = nearest_functions(locations, export.functions)
    owners = {line: name or nearest.get(line, "") for line, name in named.items()}
    return Calibration.of(locations, _demangled(build, owners), None, asdict(profile.layout))


def _demangled(build: InstrumentedBuild, owners: LineFunctions) -> LineFunctions:
    """Demangles names, and drops the file that comes before a static function's."""
    bare = {name: re.split("[:;]", name)[-1] for name in set(owners.values())}
    plain = demangle(build.sandbox, bare.values())
    return {line: plain[bare[name]] for line, name in owners.items()}
