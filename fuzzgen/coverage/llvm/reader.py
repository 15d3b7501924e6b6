"""Reads the coverage of a calibrated clang or rustc build."""

import json
from collections.abc import Mapping, Sequence
from functools import cached_property

from fuzzgen.coverage.llvm.cov import mounts_for, run_cov
from fuzzgen.coverage.llvm.profile import Layout
from fuzzgen.coverage.llvm.tools import LlvmTools
from fuzzgen.coverage.model import Coverage, OfficialReport
from fuzzgen.coverage.reader import CalibratedReader
from fuzzgen.coverage.sums import Weights
from fuzzgen.coverage.tool_runner import ToolRunner
from fuzzgen.coverage.toolchain import BuildContext, InstrumentedBuild
from fuzzgen.harness import Outcome
from fuzzgen.sandbox import CounterRegion, Counters

FILES = "files.json"  # in the store: `LcovExport.files`


def counters_environment(folder: str) -> Mapping[str, str]:
    return {"LLVM_PROFILE_FILE": profile_pattern(folder)}


def profile_pattern(folder: str) -> str:
    """Returns the name that sends the profile to `folder`.

    With %m, all processes add to one file. With %c, they update it in place, so it survives however they exit.
    """
    return f"{folder}/%m%c.profraw"


def build_environment(context: BuildContext) -> dict[str, str]:
    """Returns the variables that keep the profiles of programs run by the build out of its tree."""
    return {"LLVM_PROFILE_FILE": f"{context.counters}/%m.profraw"} if context.instrumented else {}


def read_profile(layout: Layout, weights: Weights, counters: Counters) -> Coverage | None:
    for data in counters.values():
        counts = layout.counts(data)
        if counts is not None:
            return weights.read(counts)
    return None


class LlvmCoverageReader(CalibratedReader):
    tool = "llvm-cov"

    def __init__(self, build: InstrumentedBuild, tools: LlvmTools) -> None:
        super().__init__(build, mounts_for(build, tools))
        self._tools = tools
        self._files: Mapping[str, str] = json.loads((build.store / FILES).read_bytes())

    def environment(self, folder: str) -> Mapping[str, str]:
        return counters_environment(folder)

    def crashed(self, outcome: Outcome) -> bool:
        return False

    def _has_counters(self, counters: Counters) -> bool:
        return any(counters.values())

    def _read_fast(self, counters: Counters) -> Coverage | None:
        return read_profile(self._layout, self._weights, counters)

    def _regions(self) -> Sequence[CounterRegion]:
        return [CounterRegion("*.profraw", self._layout.start, self._layout.counters, first=0)]

    def _report(self, runner: ToolRunner, counters: Counters) -> OfficialReport:
        return run_cov(self.build, self._tools, runner, counters, lambda _: self._files).report

    @cached_property
    def _layout(self) -> Layout:
        return Layout(**self.calibration.metadata)
