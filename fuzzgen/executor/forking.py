"""The executor that runs plain cases on a fork server, and leaves all others to the harness."""

import logging
import threading
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from importlib.resources import files

from fuzzgen.coverage.tool_runner import ToolRunner
from fuzzgen.executor.execution import Execution
from fuzzgen.executor.runner import Runner
from fuzzgen.executor.sandboxed import BATCH_MAX_OUTPUT, SandboxExecutor
from fuzzgen.harness import Case
from fuzzgen.sandbox import ForkSetup
from fuzzgen.target import FuzzTarget

logger = logging.getLogger(__name__)

SOURCES = ("fork_server.c", "memory_snapshot.c")
COMPILE = 'cc -O2 -shared -fPIC -w -o "$SCRATCH/server.so" fork_server.c -ldl && cat "$SCRATCH/server.so"'
CASES_BEFORE_FORKING = 200  # Starting costs as much as about this many.
# Forking saves a few milliseconds, and costs a second run of each case that is kept. That does not pay above this.
MAX_USUAL_SECONDS = 0.04
CHECKED_AT_FIRST = 24  # forked cases that the harness runs too
CHECK_INTERVAL = 1_000  # cases, after those
CHECKED_CRASHES = 40  # more than are ever stored as findings
MAX_DIFFERENCES = 3
AGREEMENTS_PER_DIFFERENCE = 10
# A failure restarts the server, which costs several runs. Forking ends after this many, if they are this common.
MAX_FAILURES = 16
MAX_FAILURE_SHARE = 0.1


class ForkingExecutor(SandboxExecutor):
    """Its forked executions may be inexact, so admission has the harness run each case again before it is kept."""

    def __init__(self, target: FuzzTarget, deterministic: bool = False) -> None:
        """A `deterministic` one never forks, as the fixed clock would go on from case to case."""
        super().__init__(target, deterministic)
        self.may_fork = bool(target.build.reader.regions) and not deterministic
        self.shares_memory = True
        self.forked = 0
        self._cases = 0
        self._failures = 0
        self._crashes = 0
        self._differences = 0.0  # lately. Each case that agrees takes some away.
        self._lock = threading.Lock()

    def run(self, case: Case, timeout: float | None = None) -> Execution:
        """A case with a `timeout` is one of many tries, and so may be forked."""
        if timeout is None:
            return super().run(case)
        with self.runners.borrow() as runner:
            (execution,) = self._run_quickly(runner, [case], timeout)
        is_cut_short = execution.observation[-1].fault == "flood"
        return super().run(case, timeout) if is_cut_short else execution

    def _run_quickly(self, runner: Runner, cases: Sequence[Case], timeout: float) -> list[Execution]:
        self._cases += len(cases)
        is_worth_it = self._cases > CASES_BEFORE_FORKING and self._timeout.usual_seconds < MAX_USUAL_SECONDS
        setup = self._setup() if self.may_fork and is_worth_it else None
        if setup is None:
            return super()._run_quickly(runner, cases, timeout)
        is_plain = list(map(_is_plain, cases))
        plain = [case for case, is_taken in zip(cases, is_plain, strict=True) if is_taken]
        results = iter(runner.run_forked(setup, plain, timeout, BATCH_MAX_OUTPUT) if plain else ())
        forked = [self._checked(runner, next(results), timeout) if is_taken else None for is_taken in is_plain]
        others = [case for case, execution in zip(cases, forked, strict=True) if execution is None]
        from_harness = iter(super()._run_quickly(runner, others, timeout) if others else ())
        return [execution or next(from_harness) for execution in forked]

    def _checked(self, runner: Runner, result: Execution | str, timeout: float) -> Execution | None:
        """Returns None if the harness must run the case. A text says why it was not forked."""
        if isinstance(result, str):
            self._failures += bool(result)
            if result and self._failures >= MAX_FAILURES + MAX_FAILURE_SHARE * self.forked:
                self._fall_back(result)
            return None
        self.forked += 1
        is_due = self.forked <= CHECKED_AT_FIRST or self.forked % CHECK_INTERVAL == 0 or self._differences > 0
        self._crashes += bool(result.crash)
        is_due |= bool(result.crash) and self._crashes <= CHECKED_CRASHES
        if not is_due or any(outcome.fault for outcome in result.observation):
            return result
        (exact,) = super()._run_quickly(runner, [result.case], timeout)
        if exact.observation == result.observation and exact.coverage is not None:
            self._differences = max(self._differences - 1 / AGREEMENTS_PER_DIFFERENCE, 0)
        elif all(
            each.observation == exact.observation for each in super()._run_quickly(runner, [exact.case] * 2, timeout)
        ):
            self._differences += 1
        if self._differences >= MAX_DIFFERENCES:
            self._fall_back("its results differ from those of a program that is started anew")
        return exact

    def _fall_back(self, reason: str) -> None:
        """First gives each child memory of its own. If that does not help, forking ends."""
        if not self.shares_memory:
            self._stop_forking(reason)
            return
        logger.info("the fork server no longer shares its memory with the program: %s", reason)
        self.shares_memory = False
        self.forked = 0
        self._failures = 0
        self._differences = 0.0

    def _stop_forking(self, reason: str) -> None:
        if self.may_fork:
            logger.info("the program is started anew for each case, and not forked: %s", reason)
        self.may_fork = False

    def _setup(self) -> ForkSetup | None:
        with self._lock:
            setup = self._compiled
        return setup and replace(setup, shares_memory=self.shares_memory)

    @cached_property
    def _compiled(self) -> ForkSetup | None:
        sources = {name: files(__package__).joinpath(name).read_bytes() for name in SOURCES}
        with ToolRunner(self._target.sandbox) as tools:
            compiled = tools.run(COMPILE, files=sources)
        if compiled.status != 0:
            self._stop_forking(f"the fork server does not compile: {compiled.stderr.decode(errors='replace')}")
            return None
        return ForkSetup(compiled.stdout, tuple(self._target.build.reader.regions))


def _is_plain(case: Case) -> bool:
    return case.fits_format_1 and not any(step.argv0 for step in case.steps)
