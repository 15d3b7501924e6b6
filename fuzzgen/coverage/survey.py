"""What calibrating a build means for every toolchain: run it, learn its points, and prove the fast reader on them."""

import json
import os
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from fuzzgen.coverage.model import Coverage, Point
from fuzzgen.coverage.sums import Sum
from fuzzgen.coverage.toolchain import Site
from fuzzgen.errors import FuzzgenError
from fuzzgen.harness import Case, Program, Step, excerpt
from fuzzgen.sandbox import Counters, Mount, ReplayRequest, SandboxSpec, Worker

Place = tuple[str, int, int | None]  # a file, a line, and the number of a branch on it
Owners = Mapping[tuple[str, int], str]  # the function of each line

# All that is linked writes its counters when the program exits, so it is enough that one of these does.
PROBES = [Case((Step(args, b"1\n"),)) for args in ((), (b"--help",), (b"--version",), (b"-h",), (b"missing",))]
PROBE_TIMEOUT = 2.0
# gcov's listing leaves out some code that is nested in templates, which the reader rightly sees run.
MAX_SURPLUS = 0.05
NOTHING_COUNTS = (
    "the executable has no line of source that counts: see that coverage.exclude leaves some, "
    "and that build.command leaves the sources where it compiled them"
)


class UnknownFormat(Exception):
    """The fast reader cannot be trusted with these files. The message says why."""


@dataclass(frozen=True)
class Survey:
    """What calibration found, apart from the fast reader's weights."""

    points: Sequence[Point]
    slow_because: str | None  # why the fast reader is not to be used
    facts: Mapping[str, Any]  # the toolchain's own, as JSON

    @classmethod
    def of(cls, places: Iterable[Place], owners: Owners, slow_because: str | None, facts: Mapping[str, Any]) -> Self:
        points = [Point(file, line, owners.get((file, line), ""), branch) for file, line, branch in places]
        return cls(points, slow_because, facts)

    @classmethod
    def load(cls, folder: Path) -> Self:
        points, slow_because, facts = json.loads((folder / "survey.json").read_bytes())
        return cls([Point(*point) for point in points], slow_because, facts)

    def save(self, folder: Path) -> None:
        points = [(point.file, point.line, point.function, point.branch) for point in self.points]
        (folder / "survey.json").write_text(json.dumps([points, self.slow_because, self.facts]))


def probe(site: Site, environment: Callable[[str], Mapping[str, str]], advice: str) -> Counters:
    """The counters of a few runs together. `advice` says how build.command must compile for there to be any."""
    executable = Mount(site.executable, "/program/executable")
    with Worker(site.sandbox, SandboxSpec((executable,))) as worker:
        env = {key.encode(): os.fsencode(value) for key, value in environment(worker.counters_folder).items()}
        program = Program(os.fsencode(site.sandbox.locate(executable)), timeout=PROBE_TIMEOUT, env=env)
        last = worker.replay(ReplayRequest(program, PROBES, accumulate=True))[-1]
    if not last.counters:
        (outcome,) = last.observation
        raise FuzzgenError(
            f"the instrumented executable wrote no coverage counters. See that build.command {advice}. "
            f"When tried, it ended with status {outcome.status} and wrote '{excerpt(outcome.stderr)}' to stderr"
        )
    return last.counters


def in_order(places: Iterable[Place]) -> list[Place]:
    return sorted(places, key=lambda place: (*place[:2], -1 if place[2] is None else place[2]))


def sums_at(places: Sequence[Place], sums: Mapping[Place, Sum], tool: str) -> list[Sum]:
    """The official tool says which places there are, and the fast reader must know them all."""
    if missing := next((place for place in places if place not in sums), None):
        raise UnknownFormat(f"{tool} sees code at {missing[0]}:{missing[1]} that the fast reader does not")
    return [sums[place] for place in places]


def prove(reading: Coverage | None, places: Sequence[Place], counts: Mapping[Place, int], tool: str) -> None:
    """Raises UnknownFormat unless a reading agrees with the official tool's counts, for the places that it has."""
    ours = {places[number] for number in reading.points.tolist()} & counts.keys() if reading else set()
    theirs = {place for place, count in counts.items() if count > 0}
    if not reading or theirs - ours or len(ours - theirs) > MAX_SURPLUS * len(theirs):
        raise UnknownFormat(f"the fast reader and {tool} disagree about {len(ours ^ theirs)} lines and branches")


def nearest_functions(places: Collection[Place], functions: Mapping[str, Mapping[int, str]]) -> Owners:
    """Where only first lines are known, a line is taken to belong to the last function that starts at or above it."""
    starts = {file: sorted(named) for file, named in functions.items()}
    return {
        (file, line): functions[file][starts[file][above - 1]]
        for file, line, _ in places
        if (above := bisect_right(starts.get(file, ()), line))
    }
