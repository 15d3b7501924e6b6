"""Once for a build: finds what is linked, takes gcovr's word for what counts, and proves the fast reader against it."""

import posixpath
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache

from fuzzgen.coverage.gcc.flow import solve_object
from fuzzgen.coverage.gcc.gcda import Reader, records
from fuzzgen.coverage.gcc.gcov import notes_of, run_gcov
from fuzzgen.coverage.gcc.gcovr import run_gcovr
from fuzzgen.coverage.gcc.notes import Function, parse_notes, stamp
from fuzzgen.coverage.gcc.reader import counters_environment
from fuzzgen.coverage.sums import Sum, add
from fuzzgen.coverage.survey import (
    Owners,
    Place,
    Survey,
    UnknownFormat,
    in_order,
    nearest_functions,
    probe,
    prove,
    sums_at,
)
from fuzzgen.coverage.tool_runner import Desk, demangle
from fuzzgen.coverage.toolchain import Site
from fuzzgen.errors import FuzzgenError

ADVICE = (
    "compiles it with cc, gcc, c++ or g++ from PATH, not by an absolute path or one that an earlier configure run "
    "remembered, and that it can end by exit() or by returning from main"
)


def calibrate(site: Site) -> None:
    objects = _probe(site)
    notes = {path: _notes(site, path, counters) for path, counters in objects.items()}
    with Desk(site.sandbox, (site.tree,)) as desk:
        tally = run_gcovr(run_gcov(site, desk, objects))
    places = in_order(tally.counts)
    slow_because = None
    try:
        graphs = {path: parse_notes(data) for path, data in notes.items()}
        reader = Reader.of(list(objects.values()), _sums(site, objects, graphs, places))
        prove(reader.read(b"".join(objects.values())), places, tally.counts, "gcov")
    except UnknownFormat as reason:
        owners, slow_because = nearest_functions(places, tally.functions), str(reason)
    else:
        reader.save(site.store)
        owners = _owning_functions(site, graphs)
    stamps = {path: stamp(data).hex() for path, data in objects.items()}
    Survey.of(places, owners, slow_because, stamps).save(site.store)


def _probe(site: Site) -> dict[str, bytes]:
    """The counters of every object that is linked into the executable, by their path in the tree."""
    counters = probe(site, counters_environment, ADVICE)
    return {posixpath.relpath("/" + name, site.root): counters[name] for name in sorted(counters)}


def _notes(site: Site, path: str, counters: bytes) -> bytes:
    file = site.tree.source / notes_of(path)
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
    site: Site, objects: Mapping[str, bytes], graphs: Mapping[str, list[Function]], places: Sequence[Place]
) -> list[Sum]:
    """Each place's count over all objects, with counters numbered as they lie in the joined files."""
    terms: defaultdict[Place, list[Sum]] = defaultdict(list)
    root, counters = site.root, 0
    for path, data in objects.items():
        firsts = {}
        sizes = {function.ident: sum(arc.counted for arc in function.arcs) for function in graphs[path]}
        for record in records(data):
            if sizes.get(record.ident) != record.counters:
                raise UnknownFormat(f"the fast reader cannot match {path} with its notes")
            firsts[record.ident] = counters
            counters += record.counters
        for (file, line, branch), count in solve_object(graphs[path], firsts):
            terms[_relative(file, root), line, branch].append(count)
    return sums_at(places, {place: add(each) for place, each in terms.items()}, "gcov")


def _owning_functions(site: Site, graphs: Mapping[str, list[Function]]) -> Owners:
    """The function of each line. Where several share one, as a lambda does with its host, it is the longest."""
    root = site.root
    written = [function for functions in graphs.values() for function in functions if not function.artificial]
    owners = {
        (_relative(file, root), line): function.name
        for function in sorted(written, key=lambda function: (len(function.span), function.name))
        for _, file, lines in function.lines
        for line in lines
    }
    plain = demangle(site.sandbox, set(owners.values()))
    return {place: plain[name] for place, name in owners.items()}
