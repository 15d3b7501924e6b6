"""Reads the coverage of a calibrated gcc build."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

from fuzzgen.coverage.calibration import MODE_VARIABLE, Location
from fuzzgen.coverage.gcc.gcov import run_gcov
from fuzzgen.coverage.gcc.gcovr import run_gcovr
from fuzzgen.coverage.gcc.layout import Layout
from fuzzgen.coverage.gcc.notes import stamp
from fuzzgen.coverage.model import Coverage, OfficialReport
from fuzzgen.coverage.reader import CalibratedReader
from fuzzgen.coverage.sums import Weights
from fuzzgen.coverage.tool_runner import ToolRunner
from fuzzgen.coverage.toolchain import InstrumentedBuild
from fuzzgen.errors import FuzzgenError
from fuzzgen.harness import Outcome
from fuzzgen.sandbox import CounterRegion, Counters


def counters_environment(folder: str, mode: str | None = None) -> Mapping[str, str]:
    """Returns the variables that send counters to `folder`.

    .gcda files keep their whole path below it, because objects in different folders may share a name.
    """
    return {"GCOV_PREFIX": folder} | ({MODE_VARIABLE: mode} if mode else {})


def read_counters(layout: Layout, weights: Weights, counters: Counters) -> Coverage | None:
    counts = layout.counts(counters)
    return None if counts is None else weights.read(counts)


class GccCoverageReader(CalibratedReader):
    """Reads mapped counters or, where they cannot be mapped, has gcov read the .gcda files that libgcov wrote."""

    tool = "gcov"

    def __init__(self, build: InstrumentedBuild) -> None:
        super().__init__(build, (build.tree,))
        self.is_mapped = self.calibration.metadata["mapped"]
        # The stamp of each linked object, by the path of its .gcda file in the tree.
        self._stamps: Mapping[str, str] = self.calibration.metadata["stamps"]
        self._dump_names = {path: f"{build.root.lstrip('/')}/{path}" for path in self._stamps}

    def environment(self, folder: str) -> Mapping[str, str]:
        return counters_environment(folder, None if self.is_mapped else "dump")

    def crashed(self, outcome: Outcome) -> bool:
        return False

    def _has_counters(self, counters: Counters) -> bool:
        if self.is_mapped:
            return self._layout.counts(counters) is not None
        return all(name in counters for name in self._dump_names.values())

    def _read_fast(self, counters: Counters) -> Coverage | None:
        return read_counters(self._layout, self._weights, counters)

    def _regions(self) -> Sequence[CounterRegion]:
        modules = self._layout.modules
        firsts = itertools.accumulate(modules.values(), initial=0)
        return [CounterRegion(name, 0, modules[name], first) for name, first in zip(modules, firsts, strict=False)]

    def _report(self, runner: ToolRunner, counters: Counters) -> OfficialReport:
        return run_gcovr(run_gcov(self.build, runner, self._objects(counters))).report

    def _reached(self, runner: ToolRunner, counters: Counters) -> Iterable[Location]:
        """Uses gcov alone, which is thirty times as fast as gcovr."""
        return (
            location
            for listing in run_gcov(self.build, runner, self._objects(counters))
            for location in listing.reached()
        )

    def _objects(self, counters: Counters) -> dict[str, bytes]:
        """Returns each object's .gcda data."""
        return self._layout.gcda_files(counters) if self.is_mapped else self._dumped_objects(counters)

    def _dumped_objects(self, counters: Counters) -> dict[str, bytes]:
        """An object that has no file gets a bare header, which means that nothing ran."""
        objects = {}
        for path, name in self._dump_names.items():
            expected = bytes.fromhex(self._stamps[path])
            objects[path] = counters.get(name, b"adcg" + expected + bytes(4))
            if stamp(objects[path]) != expected:
                raise FuzzgenError(f"stamp mismatch: {path} was written by another build of the program")
        return objects

    @cached_property
    def _layout(self) -> Layout:
        return Layout.load(self.build.store)
