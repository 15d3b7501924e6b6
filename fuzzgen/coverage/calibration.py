"""The calibration steps that all toolchains share: run the build, list its points, and validate the fast reader."""

import json
import os
import sys
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from fuzzgen.coverage.model import Coverage, Point
from fuzzgen.coverage.sums import Sum
from fuzzgen.coverage.toolchain import InstrumentedBuild
from fuzzgen.errors import FuzzgenError
from fuzzgen.harness import Case, Program, Step, excerpt
from fuzzgen.sandbox import Counters, Mount, ReplayRequest, SandboxSpec, Worker

Location = tuple[str, int, int | None]  # a file, a line, and the number of a branch on it
LineFunctions = Mapping[tuple[str, int], str]  # the function of each line

# The mode of the runtime that gcc and Go builds get. With none, it maps the counters to a file. "layout" also has the
# toolchain's own runtime describe them, and "dump" leaves that runtime to write them when a process exits.
MODE_VARIABLE = "FUZZGEN_COUNTERS"
# Any run shows which objects are linked. Several give more lines on which to validate the fast reader.
PROBES = [Case((Step(args, b"1\n"),)) for args in ((), (b"--help",), (b"--version",), (b"-h",), (b"missing",))]
PROBE_TIMEOUT = 2.0
# gcov's listing omits some code nested in templates, which the fast reader correctly reports as covered.
MAX_EXTRA_FRACTION = 0.05
NO_MEASURED_LINES = (
    "the executable has no line of source that counts: see that coverage.include and exclude leave some, "
    "and that build.command leaves the sources where it compiled them"
)


class UnknownFormat(Exception):
    """The fast reader cannot be used for these files. The message says why."""


class NotMapped(Exception):
    """The program's counters cannot be mapped to a file. The message says why."""


@dataclass(frozen=True)
class Calibration:
    """The result of calibration, apart from the fast reader's weights."""

    points: Sequence[Point]
    fallback_reason: str | None  # why the fast reader is not to be used
    metadata: Mapping[str, Any]  # toolchain-specific data, as JSON

    @classmethod
    def of(
        cls,
        locations: Iterable[Location],
        owners: LineFunctions,
        fallback_reason: str | None,
        metadata: Mapping[str, Any],
    ) -> Self:
        points = [Point(file, line, owners.get((file, line), ""), branch) for file, line, branch in locations]
        return cls(points, fallback_reason, metadata)

    @classmethod
    def load(cls, folder: Path) -> Self:
        points, fallback_reason, metadata = json.loads((folder / "survey.json").read_bytes())
        for number, (file, line, function, branch) in enumerate(points):  # in place, as there may be millions
            points[number] = Point(sys.intern(file), line, sys.intern(function), branch)
        return cls(points, fallback_reason, metadata)

    def save(self, folder: Path) -> None:
        points = [(point.file, point.line, point.function, point.branch) for point in self.points]
        (folder / "survey.json").write_text(json.dumps([points, self.fallback_reason, self.metadata]))


def probe(build: InstrumentedBuild, environment: Callable[[str], Mapping[str, str]], advice: str) -> Counters:
    """Runs the program a few times, and returns the accumulated counters.

    If there are none, the error includes `advice`, which says how build.command must compile.
    """
    executable = Mount(build.executable, "/program/executable")
    with Worker(build.sandbox, SandboxSpec((executable,))) as worker:
        env = {key.encode(): os.fsencode(value) for key, value in environment(worker.counters_folder).items()}
        program = Program(os.fsencode(build.sandbox.locate(executable)), timeout=PROBE_TIMEOUT, env=env)
        last = worker.replay(ReplayRequest(program, PROBES, accumulate=True))[-1]
    if not last.counters:
        (outcome,) = last.observation
        raise FuzzgenError(
            f"the instrumented executable wrote no coverage counters. See that build.command {advice}. "
            f"When tried, it ended with status {outcome.status} and wrote '{excerpt(outcome.stderr)}' to stderr"
        )
    return last.counters


def sort_locations(locations: Iterable[Location]) -> list[Location]:
    return sorted(locations, key=lambda location: (*location[:2], -1 if location[2] is None else location[2]))


def sums_at(locations: Sequence[Location], sums: Mapping[Location, Sum], tool: str) -> list[Sum]:
    """Returns the sum for each location that the official tool lists. Raises UnknownFormat if one has none."""
    for location in locations:
        if location not in sums:
            raise UnknownFormat(f"{tool} sees code at {location[0]}:{location[1]} that the fast reader does not")
    return [sums[location] for location in locations]


def validate_reader(
    coverage: Coverage | None, locations: Sequence[Location], counts: Mapping[Location, int], tool: str
) -> None:
    """Raises UnknownFormat unless `coverage` agrees with the official tool, at the locations that `counts` has."""
    fast = {locations[number] for number in coverage.points.tolist()} & counts.keys() if coverage else set()
    official = {location for location, count in counts.items() if count > 0}
    if not coverage or official - fast or len(fast - official) > MAX_EXTRA_FRACTION * len(official):
        raise UnknownFormat(f"the fast reader and {tool} disagree about {len(fast ^ official)} lines and branches")


def nearest_functions(locations: Collection[Location], functions: Mapping[str, Mapping[int, str]]) -> LineFunctions:
    """Assigns each line to the last function that starts at or above it, for tools that give only first lines."""
    starts = {file: sorted(named) for file, named in functions.items()}
    owners = {}
    for file, line, _ in locations:
        if started := bisect_right(starts.get(file, ()), line):
            owners[file, line] = functions[file][starts[file][started - 1]]
    return owners
