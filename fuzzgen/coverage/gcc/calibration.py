"""Calibrates a gcc build: finds the linked objects, lists gcovr's points, and validates the fast reader on them."""

import posixpath
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache, partial

from fuzzgen.coverage.calibration import (
    Calibration,
    LineFunctions,
    Location,
    NotMapped,
    UnknownFormat,
    nearest_functions,
    probe,
    sort_locations,
    sums_at,
    validate_reader,
)
from fuzzgen.coverage.gcc.flow import solve_object
from fuzzgen.coverage.gcc.gcov import notes_of, run_gcov
from fuzzgen.coverage.gcc.gcovr import run_gcovr
from fuzzgen.coverage.gcc.layout import Layout, path_in_tree
from fuzzgen.coverage.gcc.notes import Function, parse_notes, stamp
from fuzzgen.coverage.gcc.reader import counters_environment, read_counters
from fuzzgen.coverage.gcc.sources import resolve_notes
from fuzzgen.coverage.sums import Sum, Weights, add
from fuzzgen.coverage.tool_runner import ToolRunner, demangle
from fuzzgen.coverage.toolchain import InstrumentedBuild
from fuzzgen.errors import FuzzgenError

ADVICE = (
    "compiles it with cc, gcc, c++ or g++ from PATH, not by an absolute path or one that an earlier configure run "
    "remembered"
)


def calibrate(build: InstrumentedBuild) -> None:
    layout = None
    fallback_reason = None
    probed = probe(build, partial(counters_environment, mode="layout"), ADVICE)
    try:
        layout = Layout.of(probed, build.root)
    except NotMapped as reason:
        fallback_reason = str(reason)
        objects = _probe_dumps(build)
    else:
        layout.save(build.store)
        objects = layout.gcda_files(probed)
    resolve_notes(build, map(notes_of, objects))
    notes = {path: _read_notes(build, path, counters) for path, counters in objects.items()}
    with ToolRunner(build.sandbox, (build.tree,)) as runner:
        gcovr_result = run_gcovr(run_gcov(build, runner, objects))
    locations = sort_locations(gcovr_result.counts)
    owners = nearest_functions(locations, gcovr_result.functions)
    if layout:
        try:
            graphs = {path: parse_notes(data) for path, data in notes.items()}
            weights = Weights.of(_sums(build, layout, graphs, locations), layout.counters)
            validate_reader(read_counters(layout, weights, probed), locations, gcovr_result.counts, "gcov")
        except UnknownFormat as reason:
            fallback_reason = str(reason)
        else:
            weights.save(build.store)
            owners = _owning_functions(build, graphs)
    metadata = {"mapped": layout is not None, "stamps": {path: stamp(data).hex() for path, data in objects.items()}}
    Calibration.of(locations, owners, fallback_reason, metadata).save(build.store)


def _probe_dumps(build: InstrumentedBuild) -> dict[str, bytes]:
    """Returns the .gcda file that libgcov writes for every linked object, by its path in the tree."""
    advice = f"{ADVICE}, and that it can end by exit() or by returning from main"
    counters = probe(build, partial(counters_environment, mode="dump"), advice)
    return {path_in_tree(name, build.root): counters[name] for name in sorted(counters)}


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
    build: InstrumentedBuild, layout: Layout, graphs: Mapping[str, list[Function]], locations: Sequence[Location]
) -> list[Sum]:
    """Returns each location's sum over all objects."""
    terms: defaultdict[Location, list[Sum]] = defaultdict(list)
    root = build.root
    for linked in layout.objects:
        graph = graphs[linked.path]
        sizes = {function.ident: sum(arc.counted for arc in function.arcs) for function in graph}
        if any(sizes.get(record.ident) != record.counters for record in linked.functions):
            raise UnknownFormat(f"the fast reader cannot match {linked.path} with its notes")
        first_counters = {record.ident: first for record, first in linked.functions.items()}
        for (file, line, branch), count in solve_object(graph, first_counters):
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
