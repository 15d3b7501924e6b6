"""Measures a calibrated Go build."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from fuzzgen.coverage.go.covdata import report_of, run_covdata
from fuzzgen.coverage.go.formats import COUNTERS, META, add_counts
from fuzzgen.coverage.model import Coverage, OfficialReport
from fuzzgen.coverage.reader import CalibratedReader
from fuzzgen.coverage.sums import Weights
from fuzzgen.coverage.tool_runner import Desk
from fuzzgen.coverage.toolchain import Site
from fuzzgen.harness import Outcome
from fuzzgen.sandbox import Counters

# The heading of a stack trace, which follows every panic and every fatal error of the runtime.
TRACE = re.compile(rb"^goroutine \d+ (?:\S+=\S+ )*\[.+\]:$", re.MULTILINE)


def counters_environment(folder: str) -> Mapping[str, str]:
    return {"GOCOVERDIR": folder}


def read_counters(firsts: Sequence[Sequence[int]], weights: Weights, counters: Counters) -> Coverage | None:
    """Each process writes a file of its own as it ends."""
    counts = np.zeros(weights.counters, np.int64)
    whole = [add_counts(data, firsts, counts) for name, data in counters.items() if name.startswith(COUNTERS)]
    return weights.read(counts) if whole and all(whole) else None


class GoMeter(CalibratedReader):
    tool = "covdata"

    def __init__(self, site: Site, version: str) -> None:
        super().__init__(site, (site.tree,))
        self._version = version

    def environment(self, folder: str) -> Mapping[str, str]:
        return counters_environment(folder)

    def crashed(self, outcome: Outcome) -> bool:
        return outcome.status != 0 and bool(TRACE.search(outcome.stderr))

    def _has_run(self, counters: Counters) -> bool:
        return any(name.startswith(COUNTERS) for name in counters)

    def _read_quickly(self, counters: Counters) -> Coverage | None:
        return read_counters(self.survey.facts["firsts"], self._weights, counters)

    def _report(self, desk: Desk, counters: Counters) -> OfficialReport:
        meta = {self.survey.facts["meta"]: (self.site.store / META).read_bytes()}  # which alone gives the totals
        return report_of(run_covdata(self.site, desk, {**counters, **meta}), self.survey.facts["files"], self._version)
