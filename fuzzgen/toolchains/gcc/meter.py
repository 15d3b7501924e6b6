"""Measures a calibrated gcc build."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from fuzzgen.errors import FuzzgenError
from fuzzgen.replay import Outcome
from fuzzgen.sandbox import Counters
from fuzzgen.toolchains.coverage import Point, Reading, Report
from fuzzgen.toolchains.gcc.flow import Place
from fuzzgen.toolchains.gcc.gcov import run_gcov
from fuzzgen.toolchains.gcc.gcovr import run_gcovr
from fuzzgen.toolchains.gcc.notes import stamp
from fuzzgen.toolchains.gcc.reader import Reader
from fuzzgen.toolchains.toolchain import Site


def counters_environment(folder: str) -> Mapping[str, str]:
    """Counters keep their whole path below `folder`: objects in different folders may share a name."""
    return {"GCOV_PREFIX": folder}


@dataclass(frozen=True)
class Survey:
    """What calibration found, apart from the fast reader."""

    stamps: Mapping[str, str]  # of each linked object, by the path of its counters in the tree
    points: Sequence[Point]
    slow_because: str | None  # why the fast reader is not to be used

    @classmethod
    def load(cls, folder: Path) -> Self:
        stamps, points, slow_because = json.loads((folder / "survey.json").read_bytes())
        return cls(stamps, [Point(*point) for point in points], slow_because)

    def save(self, folder: Path) -> None:
        points = [(point.file, point.line, point.function, point.branch) for point in self.points]
        (folder / "survey.json").write_text(json.dumps([self.stamps, points, self.slow_because]))


class GccMeter:
    def __init__(self, site: Site) -> None:
        self.site, self.survey = site, Survey.load(site.store)
        self._names = {path: f"{site.root.lstrip('/')}/{path}" for path in self.survey.stamps}

    @property
    def points(self) -> Sequence[Point]:
        return self.survey.points

    def environment(self, folder: str) -> Mapping[str, str]:
        return counters_environment(folder)

    def read(self, counters: Counters) -> Reading | None:
        try:
            files = [counters[name] for name in self._names.values()]
        except KeyError:
            return None
        if self.survey.slow_because:
            return self._read_slowly(counters)
        return self._reader.read(b"".join(files))

    def report(self, counters: Counters) -> Report:
        return run_gcovr(run_gcov(self.site, self._objects(counters))).report

    def crashed(self, outcome: Outcome) -> bool:
        return False

    def _objects(self, counters: Counters) -> dict[str, bytes]:
        """Each object's counters. With none, an object has a file that is only a header: nothing in it ran."""
        objects = {}
        for path, name in self._names.items():
            expected = bytes.fromhex(self.survey.stamps[path])
            objects[path] = counters.get(name, b"adcg" + expected + bytes(4))
            if stamp(objects[path]) != expected:
                raise FuzzgenError(f"stamp mismatch: {path} was written by another build of the program")
        return objects

    def _read_slowly(self, counters: Counters) -> Reading | None:
        try:
            listings = run_gcov(self.site, self._objects(counters))
        except FuzzgenError:  # gcov read this build when it was calibrated, so the case has spoilt its counters
            return None
        reached = {place for listing in listings for place in listing.reached()}
        numbers = sorted(self._numbers[place] for place in reached if place in self._numbers)
        return Reading(np.array(numbers, np.intp), work=len(numbers))

    @cached_property
    def _reader(self) -> Reader:
        return Reader.load(self.site.store)

    @cached_property
    def _numbers(self) -> Mapping[Place, int]:
        return {(point.file, point.line, point.branch): number for number, point in enumerate(self.points)}
