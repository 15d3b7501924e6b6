"""Measures a calibrated build of clang's or rustc's."""

from collections.abc import Mapping
from functools import cached_property

from fuzzgen.coverage.llvm.cov import mounts_for, run_cov
from fuzzgen.coverage.llvm.profile import Layout
from fuzzgen.coverage.llvm.tools import Tools
from fuzzgen.coverage.model import Coverage, OfficialReport
from fuzzgen.coverage.reader import CalibratedReader
from fuzzgen.coverage.sums import Weights
from fuzzgen.coverage.tool_runner import Desk
from fuzzgen.coverage.toolchain import Occasion, Site
from fuzzgen.harness import Outcome
from fuzzgen.sandbox import Counters


def counters_environment(folder: str) -> Mapping[str, str]:
    """With %m, all processes add to one file. With %c they count straight into it, so that it survives any end."""
    return {"LLVM_PROFILE_FILE": f"{folder}/%m%c.profraw"}


def build_environment(occasion: Occasion) -> dict[str, str]:
    """Keeps the profiles of programs that a build runs out of its tree."""
    return {"LLVM_PROFILE_FILE": f"{occasion.counters}/%m.profraw"} if occasion.instrumented else {}


def read_profile(layout: Layout, weights: Weights, counters: Counters) -> Coverage | None:
    for data in counters.values():
        if (counts := layout.counts(data)) is not None:
            return weights.read(counts)
    return None


class LlvmMeter(CalibratedReader):
    tool = "llvm-cov"

    def __init__(self, site: Site, tools: Tools) -> None:
        super().__init__(site, mounts_for(site, tools))
        self._tools, self._files = tools, {point.file for point in self.points}

    def environment(self, folder: str) -> Mapping[str, str]:
        return counters_environment(folder)

    def crashed(self, outcome: Outcome) -> bool:
        return False

    def _has_run(self, counters: Counters) -> bool:
        return any(counters.values())

    def _read_quickly(self, counters: Counters) -> Coverage | None:
        return read_profile(self._layout, self._weights, counters)

    def _report(self, desk: Desk, counters: Counters) -> OfficialReport:
        return run_cov(self.site, self._tools, desk, counters, self._files.__contains__).report

    @cached_property
    def _layout(self) -> Layout:
        return Layout(**self.survey.facts)
