"""The proposer of a challenge. Search runs many cases on the original, and the most promising also run on a rewrite."""

import threading
import time
from collections.abc import Sequence

import numpy as np

from fuzzgen.differential.comparison import Comparison
from fuzzgen.differential.profile import Profiler
from fuzzgen.executor import Execution
from fuzzgen.proposers.candidate import Candidate, Verdict
from fuzzgen.proposers.observing import observe_only
from fuzzgen.proposers.proposer import Proposals, ProposerContext
from fuzzgen.proposers.search import Search
from fuzzgen.triage import RefusalReason
from fuzzgen.triage.dummies import simple_dummy_that_passes

REWRITE_TIME = 1.3  # seconds that the rewrites get together, for each second of search


class Challenger:
    name = "search"
    parallel = True
    uses_model = False

    def __init__(self, context: ProposerContext, profiler: Profiler, comparisons: Sequence[Comparison]) -> None:
        self._context = context
        self._profiler = profiler
        self._comparisons = comparisons
        self._search = Search(context, recombines=True)
        self._search_seconds = 0.0
        self._reached = np.zeros(profiler.slots, bool)
        self._lock = threading.Lock()
        for entry in context.corpus.entries:
            self._reached[entry.execution.coverage.points if entry.execution.coverage else []] = True

    def propose(self) -> Proposals[str | None]:
        waiting = [comparison for comparison in self._comparisons if comparison.has_work]
        spent = sum(comparison.seconds for comparison in self._comparisons)
        if waiting and spent < REWRITE_TIME * self._search_seconds:
            min(waiting, key=lambda comparison: comparison.seconds).run_next()
            return None
        started = time.monotonic()
        finished = yield from observe_only(self._search.propose(), self._observe)
        self._search_seconds += time.monotonic() - started
        return finished

    def _observe(self, candidate: Candidate, verdict: Verdict) -> None:
        execution = verdict.execution
        if not is_comparable(verdict):
            return
        assert execution.coverage
        with self._lock:
            is_new = not self._reached[execution.coverage.points].all()
            self._reached[execution.coverage.points] = True
        if is_new:
            self._search.add_parent(execution)
        self.offer(execution, candidate)

    def offer(self, execution: Execution, candidate: Candidate | None = None) -> None:
        profile = self._profiler.profile(execution, self._context.interface, candidate.claims if candidate else ())
        for comparison in self._comparisons:
            comparison.offer(execution, profile)


def is_comparable(verdict: Verdict) -> bool:
    """Whether the original ended normally, with a result that a test could expect."""
    is_clean = verdict.reason is RefusalReason.NO_GAIN and verdict.execution.coverage is not None
    return is_clean and not simple_dummy_that_passes(verdict.case, verdict.observation)
