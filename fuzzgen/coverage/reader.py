"""What all meters share: a fast reader, and the official tool to stand in for it where it was not proved."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Self

import numpy as np

from fuzzgen.coverage.model import Coverage, OfficialReport, Point
from fuzzgen.coverage.sums import Weights
from fuzzgen.coverage.survey import Place, Survey
from fuzzgen.coverage.tool_runner import Desk
from fuzzgen.coverage.toolchain import Site
from fuzzgen.errors import FuzzgenError
from fuzzgen.sandbox import Counters, Mount


class CalibratedReader(ABC):
    """Measures a calibrated build. `mounts` are what its official tool needs to see."""

    tool: str

    def __init__(self, site: Site, mounts: Sequence[Mount]) -> None:
        self.site, self.survey = site, Survey.load(site.store)
        self._mounts, self._of_thread = mounts, threading.local()

    @property
    def points(self) -> Sequence[Point]:
        return self.survey.points

    def announced(self, say: Callable[[str], None]) -> Self:
        """Warns if reading will be slow."""
        if reason := self.survey.slow_because:
            say(f"{self.tool} will read every case, which is about a hundred times slower, because {reason}")
        return self

    def read(self, counters: Counters) -> Coverage | None:
        return self.read_officially(counters) if self.survey.slow_because else self._read_quickly(counters)

    def read_officially(self, counters: Counters) -> Coverage | None:
        """As `read`, but always by the official tool."""
        if not self._has_run(counters):
            return None
        if not hasattr(self._of_thread, "desk"):
            self._of_thread.desk = Desk(self.site.sandbox, self._mounts)
        try:
            reached = set(self._reached(self._of_thread.desk, counters))
        except FuzzgenError:  # the tool read this build when it was calibrated, so the case has spoilt its counters
            return None
        numbers = sorted(self._numbers[place] for place in reached if place in self._numbers)
        return Coverage(np.array(numbers, np.intp), work=len(numbers))

    def report(self, counters: Counters) -> OfficialReport:
        with Desk(self.site.sandbox, self._mounts) as desk:
            return self._report(desk, counters)

    @abstractmethod
    def _has_run(self, counters: Counters) -> bool:
        """Whether all the files that a run leaves are there."""

    @abstractmethod
    def _read_quickly(self, counters: Counters) -> Coverage | None: ...

    @abstractmethod
    def _report(self, desk: Desk, counters: Counters) -> OfficialReport: ...

    def _reached(self, desk: Desk, counters: Counters) -> Iterable[Place]:
        return (place for place, count in line_counts(self._report(desk, counters)).items() if count)

    @cached_property
    def _weights(self) -> Weights:
        return Weights.load(self.site.store)

    @cached_property
    def _numbers(self) -> Mapping[Place, int]:
        return {(point.file, point.line, point.branch): number for number, point in enumerate(self.points)}


def line_counts(report: OfficialReport) -> dict[Place, int]:
    return {(file, line, None): count for file, hits in report.hits.items() for line, count in hits.items()}
