"""Once for a build: takes llvm-cov's word for which lines there are, and proves the fast reader against it."""

import re
import struct
import zlib
from collections.abc import Callable, Mapping
from dataclasses import asdict

from fuzzgen.coverage.llvm.cov import Export, in_tree, mounts_for, run_cov
from fuzzgen.coverage.llvm.lines import branch_sums, line_sums, owning_functions
from fuzzgen.coverage.llvm.mapping import parse_mapping
from fuzzgen.coverage.llvm.profile import parse_profile
from fuzzgen.coverage.llvm.reader import counters_environment, read_profile
from fuzzgen.coverage.llvm.tools import Tools
from fuzzgen.coverage.reader import line_counts
from fuzzgen.coverage.sums import Weights
from fuzzgen.coverage.survey import Owners, Survey, UnknownFormat, in_order, nearest_functions, probe, prove, sums_at
from fuzzgen.coverage.tool_runner import Desk, demangle
from fuzzgen.coverage.toolchain import Site
from fuzzgen.sandbox import Counters


def calibrate(site: Site, tools: Tools, counts: Callable[[str], bool], advice: str) -> None:
    counters = probe(site, counters_environment, advice)
    with Desk(site.sandbox, mounts_for(site, tools)) as desk:
        export = run_cov(site, tools, desk, counters, counts)
    try:
        survey = _solve(site, counters, export)
    except UnknownFormat as reason:
        places = in_order(line_counts(export.report))
        survey = Survey.of(places, _readable(site, nearest_functions(places, export.functions)), str(reason), {})
    survey.save(site.store)


def _solve(site: Site, counters: Counters, export: Export) -> Survey:
    try:
        profile = parse_profile(next(iter(counters.values())))
        functions = parse_mapping(site.executable, profile)
    except (struct.error, zlib.error, LookupError, ValueError) as error:
        raise UnknownFormat("the fast reader cannot parse this compiler's coverage mapping") from error
    paths = {path for function in functions for path in function.files}
    files: Mapping[str, str] = {path: file for path in paths if (file := in_tree(site, path)) in export.report.hits}

    lines = line_counts(export.report)
    branches = {place: count for place, count in branch_sums(functions, files).items() if (*place[:2], None) in lines}
    places = in_order([*lines, *branches])
    weights = Weights.of(sums_at(places, line_sums(functions, files) | branches, "llvm-cov"), profile.layout.counters)
    prove(read_profile(profile.layout, weights, counters), places, lines, "llvm-cov")
    weights.save(site.store)

    # The profile does not always name a function that was never emitted.
    named = {line: profile.names.get(name) for line, name in owning_functions(functions, files).items()}
    nearest = nearest_functions(places, export.functions)
    owners = {line: name or nearest.get(line, "") for line, name in named.items()}
    return Survey.of(places, _readable(site, owners), None, asdict(profile.layout))


def _readable(site: Site, owners: Owners) -> Owners:
    """Demangles names, and drops the file that comes before a static function's."""
    bare = {name: re.split("[:;]", name)[-1] for name in set(owners.values())}
    plain = demangle(site.sandbox, bare.values())
    return {line: plain[bare[name]] for line, name in owners.items()}
