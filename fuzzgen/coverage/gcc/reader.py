"""Reads the coverage of a calibrated gcc build."""

from collections.abc import Iterable, Mapping
from functools import cached_property

from fuzzgen.coverage.calibration import Location
from fuzzgen.coverage.gcc.gcda import GcdaReader
from fuzzgen.coverage.gcc.gcov import run_gcov
from fuzzgen.coverage.gcc.gcovr import run_gcovr
from fuzzgen.coverage.gcc.notes import stamp
from fuzzgen.coverage.model import Coverage, OfficialReport
from fuzzgen.coverage.reader import CalibratedReader
from fuzzgen.coverage.tool_runner import ToolRunner
from fuzzgen.coverage.toolchain import InstrumentedBuild
from fuzzgen.errors import FuzzgenError
from fuzzgen.harness import Outcome
from fuzzgen.sandbox import Counters


def counters_environment(folder: str) -> Mapping[str, str]:
    """Returns the variables that send counters to `folder`.

    They keep their whole path below it, because objects in different folders may share a name.
    """
    return {"GCOV_PREFIX": folder}


class GccCoverageReader(CalibratedReader):
    tool = "gcov"

    def __init__(self, build: InstrumentedBuild) -> None:
        super().__init__(build, (build.tree,))
        self._stamps: Mapping[str, str] = (
            self.calibration.metadata
        )  # of each linked object, by its counters' path in the tree
        self._names = {path: f"{build.root.lstrip('/')}/{path}" for path in self._stamps}

    def environment(self, folder: str) -> Mapping[str, str]:
        return counters_environment(folder)

    def crashed(self, outcome: Outcome) -> bool:
        return False

    def _has_counters(self, counters: Counters) -> bool:
        return all(name in counters for name in self._names.values())

    def _read_fast(self, counters: Counters) -> Coverage | None:
        try:
            return self._reader.read(b"".join([counters[name] for name in self._names.values()]))
        except KeyError:
            return None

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
        """Returns each object's .gcda data. One that has none gets a bare header, which means nothing ran."""
        objects = {}
        for path, name in self._names.items():
            expected = bytes.fromhex(self._stamps[path])
            objects[path] = counters.get(name, b"adcg" + expected + bytes(4))
            if stamp(objects[path]) != expected:
                raise FuzzgenError(f"stamp mismatch: {path} was written by another build of the program")
        return objects

    @cached_property
    def _reader(self) -> GcdaReader:
        return GcdaReader.load(self.build.store)
