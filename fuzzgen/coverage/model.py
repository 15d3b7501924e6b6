"""The coverage model that all toolchains share: points for the fuzzing loop, and the official tool's report."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol, Self

import numpy as np
from numpy.typing import NDArray

from fuzzgen.harness import Outcome
from fuzzgen.sandbox import CounterRegion, Counters, SparseCounts

# Starts the name of a first-party file that is generated, or whose source cannot be found.
# Its points guide search and selection like any others, but are in no figure.
LEFT_OUT = "<left out>/"


def is_counted(file: str) -> bool:
    return not file.startswith(LEFT_OUT)


@dataclass(frozen=True, slots=True)
class Point:
    """A line, or one outcome of a branch on it. A point's number is its index in `CoverageReader.points`."""

    file: str  # relative to the source's root, unless it starts with LEFT_OUT
    line: int
    function: str  # demangled
    branch: int | None = None


def left_out_lines(points: Iterable[Point]) -> dict[str, int]:
    """Returns how many lines of each file are left out of the figures, most first."""
    files = (point.file for point in points if point.branch is None and not is_counted(point.file))
    return dict(Counter(file.removeprefix(LEFT_OUT) for file in files).most_common())


@dataclass(frozen=True)
class Coverage:
    points: NDArray[np.intp]  # the numbers of the points that ran, ascending
    work: int  # the sum of all counters: a measure of cost that does not depend on timing
    # For each raw counter that is not zero: its number and the bucket of its count, as one number. Ascending.
    hit_counts: NDArray[np.int32] = field(default_factory=lambda: np.zeros(0, np.int32))
    dependency_hit_counts: NDArray[np.int32] = field(default_factory=lambda: np.zeros(0, np.int32))  # of other code

    def __contains__(self, point: int) -> bool:
        index = self.points.searchsorted(point)
        return bool(index < len(self.points) and self.points[index] == point)


@dataclass(frozen=True)
class Share:
    covered: int
    total: int

    @classmethod
    def of_lines(cls, hits: Mapping[str, Mapping[int, int]]) -> Self:
        counts = [count for file, lines in hits.items() if is_counted(file) for count in lines.values()]
        return cls(sum(count > 0 for count in counts), len(counts))

    @property
    def percent(self) -> float:
        return 100 * self.covered / self.total if self.total else 0.0

    def __str__(self) -> str:
        return f"{self.percent:.1f}% ({self.covered:,} of {self.total:,})"


@dataclass(frozen=True)
class OfficialReport:
    """The figures from the toolchain's official coverage tool. Left-out files are in the mappings, but in no share."""

    tool: str
    lines: Share
    branches: Share | None
    functions: Share | None
    hits: Mapping[str, Mapping[int, int]]  # how often each line ran, by file and line
    statements: Share | None = None
    taken: Mapping[str, Mapping[int, Sequence[int]]] = field(default_factory=dict)  # each branch, by file and line
    calls: Mapping[str, Sequence[tuple[str, int, int]]] = field(default_factory=dict)  # name, line and count, by file


class CoverageReader(Protocol):
    """Reads the coverage of one instrumented build. Thread-safe."""

    @property
    def points(self) -> Sequence[Point]:
        """Every first-party line and branch, in an order that depends only on the build."""
        ...

    def environment(self, folder: str) -> Mapping[str, str]:
        """Returns the variables that make the program write its counters into `folder`."""
        ...

    def read(self, counters: Counters) -> Coverage | None:
        """Returns one case's coverage, in well under a millisecond.

        Returns None if the counters are missing or incomplete: the coverage is then unknown, not empty.
        """
        ...

    @property
    def regions(self) -> Sequence[CounterRegion]:
        """Where a running program keeps its counters. It is empty unless `read_sparse` can be used."""
        ...

    def read_sparse(self, steps: Sequence[SparseCounts]) -> Coverage:
        """Returns one case's coverage, from the counts that a fork server took after each step."""
        ...

    def report(self, counters: Counters) -> OfficialReport:
        """Runs the official tool on counters, which may have accumulated over many cases."""
        ...

    def crashed(self, outcome: Outcome) -> bool:
        """Returns whether a step ended in a language-level crash that raises no signal, such as a panic."""
        ...
