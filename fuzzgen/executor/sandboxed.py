"""The executor that starts a process in the sandbox for each step of a case."""

from collections.abc import Sequence

from fuzzgen.coverage.model import OfficialReport, Share, is_counted
from fuzzgen.executor.execution import Execution
from fuzzgen.executor.runner import Runner
from fuzzgen.executor.timeout import AdaptiveTimeout
from fuzzgen.harness import Case
from fuzzgen.pool import Pool
from fuzzgen.target import FuzzTarget

BATCH_MAX_OUTPUT = 256 << 10
DETERMINISTIC_TIMEOUT_SCALE = 10
BATCH_MAX_LIVE_OUTPUT = 2 << 20
TIMEOUT_MARGIN = 5  # a test may use a fifth of the timeout, to allow for a busy machine


class SandboxExecutor:
    """An `Executor`. It has a runner for each thread that uses it at once, and triage shares those runners."""

    def __init__(self, target: FuzzTarget, deterministic: bool = False) -> None:
        self.runners = Pool(lambda: Runner(target, deterministic))
        self.runs_in_jobs = 0  # that other processes have made for this one
        self._target = target
        self._max_test_seconds = target.task.program.timeout / TIMEOUT_MARGIN
        self._timeout = AdaptiveTimeout(
            target.task.program.timeout, DETERMINISTIC_TIMEOUT_SCALE if deterministic else 1
        )

    def close(self) -> None:
        self.runners.close()

    @property
    def runs(self) -> int:
        """How often any binary has been run, triage included."""
        return self.runs_in_jobs + sum(runner.runs for runner in self.runners.members)

    def run_batch(self, cases: Sequence[Case]) -> list[Execution]:
        live = iter(self._run_live([case for case in cases if case.is_live]))
        others = iter(self._run_to_end([case for case in cases if not case.is_live]))
        return [next(live if case.is_live else others) for case in cases]

    def _run_live(self, cases: Sequence[Case]) -> list[Execution]:
        if not cases:
            return []
        with self.runners.borrow() as runner:
            return runner.run_instrumented(cases, max_output=BATCH_MAX_LIVE_OUTPUT)

    def _run_to_end(self, cases: Sequence[Case]) -> list[Execution]:
        if not cases:
            return []
        if self._timeout.is_initial and self._target.may_wait and len(cases) > 1:  # all of the batch may hang
            first = self._run_to_end(cases[:1])
            self._timeout.expect_hangs()
            return first + self._run_to_end(cases[1:])
        timeout = self._timeout.seconds
        with self.runners.borrow() as runner:
            executions = self._run_quickly(runner, cases, timeout)
            self._timeout.record_batch([execution.seconds for execution in executions], timeout)
            if timeout >= self._max_test_seconds:
                return executions
            return [self._retry_if_timed_out(runner, execution) for execution in executions]

    def run(self, case: Case, timeout: float | None = None) -> Execution:
        with self.runners.borrow() as runner:
            return runner.run_instrumented([case], timeout)[0]

    def official_coverage(self, cases: Sequence[Case]) -> OfficialReport:
        """Asks the toolchain's own tool what the cases cover together."""
        if not cases:
            lines = sum(point.branch is None and is_counted(point.file) for point in self._target.build.points)
            return OfficialReport("none", Share(0, lines), None, None, {})
        with self.runners.borrow() as runner:
            counters = runner.accumulate_counters(cases)
        return self._target.build.reader.report(counters)

    def _run_quickly(self, runner: Runner, cases: Sequence[Case], timeout: float) -> list[Execution]:
        return runner.run_instrumented(cases, timeout, BATCH_MAX_OUTPUT)

    def _retry_if_timed_out(self, runner: Runner, execution: Execution) -> Execution:
        if execution.observation[-1].fault != "hang" or not self._timeout.record_timeout():
            return execution
        (retry,) = runner.run_instrumented([execution.case], self._max_test_seconds, BATCH_MAX_OUTPUT)
        if not retry.observation[-1].fault:
            self._timeout.record_finished(retry.seconds)
        return retry
