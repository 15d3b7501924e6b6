"""Calibrates a gcc build: finds the linked objects, lists gcovr's points, and validates the fast reader on them."""

import posixpath
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache

from fuzzgen.coverage.calibration import (
    Calibration,
    LineFunctions,
    Location,
    UnknownFormat,
    nearest_functions,
    probe,
    sort_locations,
    sums_at,
    validate_reader,
)
from fuzzgen.coverage.gcc.flow import solve_object
from fuzzgen.coverage.gcc.gcda import GcdaReader, records
from fuzzgen.coverage.gcc.gcov import notes_of, run_gcov
from fuzzgen.coverage.gcc.gcovr import run_gcovr
from fuzzgen.coverage.gcc.notes import Function, parse_notes, stamp
from fuzzgen.coverage.gcc.reader import counters_environment
from fuzzgen.coverage.gcc.sources import resolve_notes
from fuzzgen.coverage.sums import Sum, add
from fuzzgen.coverage.tool_runner import ToolRunner, demangle
from fuzzgen.coverage.toolchain import InstrumentedBuild
from fuzzgen.errors import FuzzgenError

ADVICE = (
    "compiles it with cc, gcc, c++ or g++ from PATH, not by an absolute path or one that an earlier configure run "
    "remembered, and that it can end by exit() or by returning from main"
)


def calibrate(build: InstrumentedBuild) -> None:
    objects = _probe(build)
    resolve_notes(build, map(notes_of, objects))
    notes = {path: _read_notes(build, path, counters) for path, counters in objects.items()}
    with ToolRunner(build.sandbox, (build.tree,)) as runner:
        gcovr_result = run_gcovr(run_gcov(build, runner, objects))
    locations = sort_locations(gcovr_result.counts)
    fallback_reason = None
    try:
        graphs = {path: parse_notes(data) for path, data in notes.items()}
        reader = GcdaReader.of(list(objects.values()), _sums(build, objects, graphs, locations))
        validate_reader(reader.read(b"".join(objects.values())), locations, gcovr_result.counts, "gcov")
    except UnknownFormat as reason:
        owners = nearest_functions(locations, gcovr_result.functions)
        fallback_reason = str(reason)
    else:
        reader.save(build.store)
        owners = _owning_functions(build, graphs)
    stamps = {path: stamp(data).hex() for path, data in objects.items()}
    Calibration.of(locations, owners, fallback_reason, stamps).save(build.store)


def _probe(build: InstrumentedBuild) -> dict[str, bytes]:
    """Returns the counters of every object that is linked into the executable, by their path in the tree."""
    counters = probe(build, counters_environment, ADVICE)
    return {posixpath.relpath("/" + name, build.root): counters[name] for name in sorted(counters)}


def _read_notes(build: InstrumentedBuild, path: str, counters: bytes) -> bytes:
    file = build.tree.source / notes_of(path)
    if path.startswith("../") or not file.is_file():
        raise FuzzgenError(
            f"the compiler's notes, {notes_of(path)}, are not in the build's tree: "
            "let build.command compile inside the source's folder, and not clean up afterwards"
        )
    notes = file.read_bytes()
    if stamp(notes) != stamp(counters):
        raise FuzzgenError(
            f"stamp mismatch: {notes_of(path)} was compiled again after the executable was linked. "
            "Let build.command build only the executable, or give each compilation its own object file"
        )
    return notes


@cache
def _relative(file: str, root: str) -> str:
    return posixpath.relpath(posixpath.join(root, file), root)


def _sums(
    build: InstrumentedBuild,
    objects: Mapping[str, bytes],
    graphs: Mapping[str, list[Function]],
    locations: Sequence[Location],
) -> list[Sum]:
    """Returns each location's sum over all objects. Counters are numbered in the order of the concatenated files."""
    terms: defaultdict[Location, list[Sum]] = defaultdict(list)
    root = build.root
    counters = 0
    for path, data in objects.items():
        first_counters = {}
        sizes = {function.ident: sum(arc.counted for arc in function.arcs) for function in graphs[path]}
        for record in records(data):
            if sizes.get(record.ident) != record.counters:
                raise UnknownFormat(f"the fast reader cannot match {path} with its notes")
            first_counters[record.ident] = counters
            counters += record.counters
        for (file, line, branch), count in solve_object(graphs[path], first_counters):
            terms[_relative(file, root), line, branch].append(count)
    return sums_at(locations, {location: add(each) for location, each in terms.items()}, "gcov")


def _owning_functions(build: InstrumentedBuild, graphs: Mapping[str, list[Function]]) -> LineFunctions:
    """Returns the function of each line. Of several, such as a lambda and its parent, the longest is chosen."""
    root = build.root
    user_functions = [function for functions in graphs.values() for function in functions if not function.artificial]
    owners = {
        (_relative(file, root), line): function.name
        for function in sorted(user_functions, key=lambda function: (len(function.span), function.name))
        for _, file, lines in function.lines
        for line in lines
    }
    plain = demangle(build.sandbox, set(owners.values()))
    return {location: plain[name] for location, name in owners.items()}
