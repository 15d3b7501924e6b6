"""Once for a build: finds what is linked, takes gcovr's word for what counts, and proves the fast reader against it."""

import os
import posixpath
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache

from fuzzgen.errors import FuzzgenError
from fuzzgen.mismatch import excerpt
from fuzzgen.replay import Case, Program, Step
from fuzzgen.sandbox import Command, Mount, Replay, Room, Worker
from fuzzgen.toolchains.coverage import Point
from fuzzgen.toolchains.gcc.flow import Place, Sum, add, solve_object
from fuzzgen.toolchains.gcc.gcov import notes_of, run_gcov
from fuzzgen.toolchains.gcc.gcovr import Tally, run_gcovr
from fuzzgen.toolchains.gcc.meter import Survey, counters_environment
from fuzzgen.toolchains.gcc.notes import Function, UnknownFormat, parse_notes, stamp
from fuzzgen.toolchains.gcc.reader import Reader, records
from fuzzgen.toolchains.toolchain import Site

# Every linked object writes its counters when the program exits, so it is enough that one of these does.
PROBES = [Case((Step(args, b"1\n"),)) for args in ((), (b"--help",), (b"--version",), (b"-h",), (b"missing",))]
PROBE_TIMEOUT = 2.0
# gcov's listing leaves out some code that is nested in templates, which the reader rightly sees run.
MAX_SURPLUS = 0.05
NAMES_AT_ONCE = 200  # keeps a command line of mangled names within the system's limit


def calibrate(site: Site) -> None:
    objects = _probe(site)
    notes = {path: _notes(site, path, counters) for path, counters in objects.items()}
    tally = run_gcovr(run_gcov(site, objects))
    places = sorted(tally.counts, key=lambda place: (*place[:2], -1 if place[2] is None else place[2]))
    slow_because = None
    try:
        graphs = {path: parse_notes(data) for path, data in notes.items()}
        reader = Reader.of(list(objects.values()), _sums(site, objects, graphs, places))
        _prove(reader, b"".join(objects.values()), [tally.counts[place] > 0 for place in places])
    except UnknownFormat as reason:
        owners, slow_because = _nearest_functions(tally), str(reason)
    else:
        reader.save(site.store)
        owners = _owning_functions(site, graphs)
    points = [Point(file, line, owners.get((file, line), ""), branch) for file, line, branch in places]
    Survey({path: stamp(data).hex() for path, data in objects.items()}, points, slow_because).save(site.store)


def _probe(site: Site) -> dict[str, bytes]:
    """The counters of every object that is linked into the executable, by their path in the tree."""
    executable = Mount(site.executable, "/program/executable")
    with Worker(site.sandbox, Room((executable,))) as worker:
        env = {key.encode(): os.fsencode(value) for key, value in counters_environment(worker.counters_folder).items()}
        program = Program(os.fsencode(site.sandbox.locate(executable)), timeout=PROBE_TIMEOUT, env=env)
        last = worker.replay(Replay(program, PROBES, accumulate=True))[-1]
    counters, (outcome,) = last.counters, last.observation
    if not counters:
        raise FuzzgenError(
            "the instrumented executable wrote no coverage counters. See that build.command compiles it with cc, gcc, "
            "c++ or g++ from PATH, not by an absolute path or one that an earlier configure run remembered, "
            "and that it can end by exit() or by returning from main. "
            f"When tried, it ended with status {outcome.status} and wrote '{excerpt(outcome.stderr)}' to stderr"
        )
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
    if missing := next((place for place in places if place not in terms), None):
        raise UnknownFormat(f"gcov sees code at {missing[0]}:{missing[1]} that the fast reader does not")
    return [add(terms[place]) for place in places]


def _prove(reader: Reader, data: bytes, ran: Sequence[bool]) -> None:
    reading = reader.read(data)
    ours = set(reading.points.tolist()) if reading else set()
    theirs = {number for number, reached in enumerate(ran) if reached}
    if not reading or theirs - ours or len(ours - theirs) > MAX_SURPLUS * len(theirs):
        raise UnknownFormat(f"the fast reader and gcov disagree about {len(ours ^ theirs)} lines and branches")


def _owning_functions(site: Site, graphs: Mapping[str, list[Function]]) -> dict[tuple[str, int], str]:
    """The function of each line. Where several share one, as a lambda does with its host, it is the longest."""
    root = site.root
    written = [function for functions in graphs.values() for function in functions if not function.artificial]
    owners = {
        (_relative(file, root), line): function.name
        for function in sorted(written, key=lambda function: (len(function.span), function.name))
        for _, file, lines in function.lines
        for line in lines
    }
    plain = dict(_demangle(site, {name for name in owners.values() if name.startswith("_Z")}))
    return {place: plain.get(name, name) for place, name in owners.items()}


def _demangle(site: Site, names: Collection[str]) -> Iterator[tuple[str, str]]:
    ordered = sorted(names)
    with Worker(site.sandbox, Room()) as worker:
        for start in range(0, len(ordered), NAMES_AT_ONCE):
            some = ordered[start : start + NAMES_AT_ONCE]
            plain = worker.run(Command(["c++filt", "--no-verbose", *some])).stdout.decode(errors="replace")
            yield from zip(some, plain.splitlines(), strict=False)


def _nearest_functions(tally: Tally) -> dict[tuple[str, int], str]:
    """Without the notes, a line is taken to belong to the last function that starts at or above it."""
    owners = {}
    for file, functions in tally.functions.items():
        starts = sorted(functions)
        for line in tally.report.hits.get(file, ()):
            if above := bisect_right(starts, line):
                owners[file, line] = functions[starts[above - 1]]
    return owners
