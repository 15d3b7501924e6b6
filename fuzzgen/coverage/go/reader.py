"""Reads the coverage of a calibrated Go build."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from fuzzgen.coverage.calibration import MODE_VARIABLE
from fuzzgen.coverage.go.covdata import report_of, run_covdata
from fuzzgen.coverage.go.formats import COUNTERS, META, add_counts
from fuzzgen.coverage.go.mapped import counts_of, covdata_files, parse_records
from fuzzgen.coverage.model import Coverage, OfficialReport
from fuzzgen.coverage.reader import CalibratedReader
from fuzzgen.coverage.sums import Weights
from fuzzgen.coverage.tool_runner import ToolRunner
from fuzzgen.coverage.toolchain import InstrumentedBuild
from fuzzgen.harness import Outcome
from fuzzgen.sandbox import Counters

# The heading of a stack trace, which follows every panic and every fatal error of the runtime.
STACK_TRACE = re.compile(rb"^goroutine \d+ (?:\S+=\S+ )*\[.+\]:$", re.MULTILINE)


def counters_environment(folder: str, mode: str | None = None) -> Mapping[str, str]:
    return {"GOCOVERDIR": folder} | ({MODE_VARIABLE: mode} if mode else {})


def read_counters(
    first_counters: Sequence[Sequence[int]], weights: Weights, counters: Counters, mapped: str | None
) -> Coverage | None:
    """Reads the mapped file, whose name is `mapped`, or with None the files that Go wrote."""
    if mapped is None:
        return _read_dumps(first_counters, weights, counters)
    records = parse_records(counters, mapped)
    counts = None if records is None else counts_of(records, first_counters, weights.counters)
    return None if counts is None else weights.read(counts)


def _read_dumps(first_counters: Sequence[Sequence[int]], weights: Weights, counters: Counters) -> Coverage | None:
    """Adds up Go's own counter files, of which each process writes one on exit.

    Returns None if there is none, or if any is incomplete.
    """
    counts = np.zeros(weights.counters, np.int64)
    complete = [
        add_counts(data, first_counters, counts) for name, data in counters.items() if name.startswith(COUNTERS)
    ]
    return weights.read(counts) if complete and all(complete) else None


class GoCoverageReader(CalibratedReader):
    tool = "covdata"

    def __init__(self, build: InstrumentedBuild, version: str) -> None:
        super().__init__(build, (build.tree,))
        self._version = version
        self._mapped: str | None = self.calibration.metadata["mapped"]
        self.is_mapped = self._mapped is not None

    def environment(self, folder: str) -> Mapping[str, str]:
        return counters_environment(folder, None if self.is_mapped else "dump")

    def crashed(self, outcome: Outcome) -> bool:
        return outcome.status != 0 and bool(STACK_TRACE.search(outcome.stderr))

    def _has_counters(self, counters: Counters) -> bool:
        if self._mapped:
            return parse_records(counters, self._mapped) is not None
        return any(name.startswith(COUNTERS) for name in counters)

    def _read_fast(self, counters: Counters) -> Coverage | None:
        return read_counters(self.calibration.metadata["firsts"], self._weights, counters, self._mapped)

    def _report(self, runner: ToolRunner, counters: Counters) -> OfficialReport:
        meta = self.calibration.metadata["meta"]  # this file alone gives the totals
        files = covdata_files(counters, self._mapped, meta) if self._mapped else counters
        blocks = run_covdata(self.build, runner, {**files, meta: (self.build.store / META).read_bytes()})
        return report_of(blocks, self.calibration.metadata["files"], self._version)
