"""The base of all coverage readers: a fast reader, with the official tool as the fallback if it failed validation."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Self

import numpy as np

from fuzzgen.coverage.calibration import Calibration, Location
from fuzzgen.coverage.model import Coverage, OfficialReport, Point
from fuzzgen.coverage.sums import Weights
from fuzzgen.coverage.tool_runner import ToolRunner
from fuzzgen.coverage.toolchain import InstrumentedBuild
from fuzzgen.errors import FuzzgenError
from fuzzgen.sandbox import CounterRegion, Counters, Mount, SparseCounts


class CalibratedReader(ABC):
    """Reads the coverage of a calibrated build. `mounts` are those that its official tool needs."""

    tool: str
    is_mapped = True  # whether the program's counters are mapped to a file, and not written when it exits

    def __init__(self, build: InstrumentedBuild, mounts: Sequence[Mount]) -> None:
        self.build = build
        self.calibration = Calibration.load(build.store)
        self._mounts = mounts
        self._thread_local = threading.local()

    @property
    def points(self) -> Sequence[Point]:
        return self.calibration.points

    def warn_if_slow(self, say: Callable[[str], None]) -> Self:
        """Warns if the official tool will have to read every case, or if counters may be lost. Returns this reader."""
        if not self.is_mapped:
            say(
                "this build's counters cannot be mapped to a file, so coverage is lost "
                "whenever a process ends by a signal, `_exit` or `exec`"
            )
        if reason := self.calibration.fallback_reason:
            say(f"{self.tool} will read every case, which is about a hundred times slower, because {reason}")
        return self

    def read(self, counters: Counters) -> Coverage | None:
        return self.read_with_official_tool(counters) if self.calibration.fallback_reason else self._read_fast(counters)

    @property
    def regions(self) -> Sequence[CounterRegion]:
        return () if self.calibration.fallback_reason or not self.is_mapped else self._regions()

    def read_sparse(self, steps: Sequence[SparseCounts]) -> Coverage:
        numbers = np.frombuffer(b"".join(numbers for numbers, _ in steps), np.uint32).astype(np.intp)
        counts = np.frombuffer(b"".join(counts for _, counts in steps), np.int64)
        if len(steps) > 1:
            numbers, positions = np.unique(numbers, return_inverse=True)
            counts = np.bincount(positions, counts).astype(np.int64)
        return self._weights.read_sparse(numbers, counts)

    def read_with_official_tool(self, counters: Counters) -> Coverage | None:
        """Does the same as `read`, but always with the official tool."""
        if not self._has_counters(counters):
            return None
        if not hasattr(self._thread_local, "runner"):
            self._thread_local.runner = ToolRunner(self.build.sandbox, self._mounts)
        try:
            reached = set(self._reached(self._thread_local.runner, counters))
        except FuzzgenError:  # the tool read this build during calibration, so the case corrupted its counters
            return None
        numbers = sorted(self._point_numbers[location] for location in reached if location in self._point_numbers)
        return Coverage(np.array(numbers, np.intp), work=len(numbers))

    def report(self, counters: Counters) -> OfficialReport:
        with ToolRunner(self.build.sandbox, self._mounts) as runner:
            return self._report(runner, counters)

    @abstractmethod
    def _has_counters(self, counters: Counters) -> bool:
        """Returns whether all the counter files that a run writes are present."""

    @abstractmethod
    def _read_fast(self, counters: Counters) -> Coverage | None: ...

    @abstractmethod
    def _report(self, runner: ToolRunner, counters: Counters) -> OfficialReport: ...

    def _regions(self) -> Sequence[CounterRegion]:
        return ()

    def _reached(self, runner: ToolRunner, counters: Counters) -> Iterable[Location]:
        return (location for location, count in line_counts(self._report(runner, counters)).items() if count)

    @cached_property
    def _weights(self) -> Weights:
        return Weights.load(self.build.store)

    @cached_property
    def _point_numbers(self) -> Mapping[Location, int]:
        return {(point.file, point.line, point.branch): number for number, point in enumerate(self.points)}


def line_counts(report: OfficialReport) -> dict[Location, int]:
    return {(file, line, None): count for file, hits in report.hits.items() for line, count in hits.items()}
