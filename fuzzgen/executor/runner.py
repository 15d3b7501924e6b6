"""The sandbox workers of one job, and the ways to run each of the target's binaries in them."""

import errno
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from fuzzgen.coverage.model import Coverage
from fuzzgen.executor.conditions import BASELINE, Conditions
from fuzzgen.executor.execution import Execution
from fuzzgen.harness import Case, Observation, Outcome, Program
from fuzzgen.sandbox import (
    SCRATCH,
    Counters,
    ForkedRun,
    ForkRequest,
    ForkSetup,
    Mount,
    ReplayRequest,
    Run,
    SandboxSpec,
    Worker,
)
from fuzzgen.target import FuzzTarget

MIN_FREE_DISK = 64 << 20  # with less, a case could fail for lack of space and be blamed for it
FILLED_HEAP = {b"GLIBC_TUNABLES": b"glibc.malloc.perturb=165"}
LIVE_TIMEOUT_SHARE = 0.3  # of the task's timeout, for each action. A wrong result may cost all of that.
FIXED_CLOCK = "@2025-01-01 00:00:00"


@dataclass(frozen=True)
class Trace:
    """A run of the gold binary under strace."""

    execution: Execution
    log: bytes  # empty if strace failed, or wrote too much
    root: str  # the folder that holds the case's own folders, as the log shows it
    program: str  # the path of the executable, as the log shows it
    ports: tuple[int, ...] = ()  # that the case was given


class Runner:
    """Has one worker for each machine that triage imitates, started on first use. Not thread-safe.

    A `deterministic` runner fixes the instrumented binary's clock and addresses, from which programs seed hash tables.
    """

    def __init__(self, target: FuzzTarget, deterministic: bool = False) -> None:
        self.target = target
        self.deterministic = deterministic
        self.runs = 0
        self._instrumented = Mount(target.build.instrumented, "/opt/instrumented/executable")
        self._filled = Mount(target.build.filled, "/opt/filled/executable") if target.build.filled else None
        self._workers: dict[Conditions, Worker] = {}
        self._forking_worker: Worker | None = None
        self._disks: dict[Conditions, tempfile.TemporaryDirectory[str]] = {}

    def close(self) -> None:
        for machine in list(self._workers):
            self._close_worker(machine)
        if self._forking_worker:
            self._forking_worker.close()

    def run_instrumented(
        self, cases: Sequence[Case], timeout: float | None = None, max_output: int | None = None
    ) -> list[Execution]:
        """`timeout` and `max_output` can only lower the task's own limits."""
        program = _limited(self._instrumented_program(self._worker(BASELINE)), timeout, max_output)
        runs = self._replay(BASELINE, ReplayRequest(program, cases, fixed_addresses=self.deterministic))
        read = self.target.build.reader.read
        return [self._execution(case, run, read(run.counters)) for case, run in zip(cases, runs, strict=True)]

    def run_forked(
        self, setup: ForkSetup, cases: Sequence[Case], timeout: float, max_output: int
    ) -> list[Execution | str]:
        """Runs plain cases on a fork server. A case that it cannot run gets a text, which may say why."""
        if self._forking_worker is None or self._forking_worker.spec.fork_setup != setup:
            if self._forking_worker:
                self._forking_worker.close()
            spec = SandboxSpec((self._instrumented, *self.target.reads), self.target.assets, fork_setup=setup)
            self._forking_worker = Worker(self.target.sandbox, spec)
        program = _limited(self._instrumented_program(self._forking_worker), timeout, max_output)
        runs = self._forking_worker.fork(ForkRequest(program, cases))
        return [run if isinstance(run, str) else self._forked(case, run) for case, run in zip(cases, runs, strict=True)]

    def _forked(self, case: Case, run: ForkedRun) -> Execution:
        self.runs += 1
        coverage = self.target.build.reader.read_sparse(run.counts)
        return Execution(case, run.observation, coverage, run.seconds, self._crash(run.observation), is_forked=True)

    def _crash(self, observation: Observation) -> Outcome | None:
        panicked = self.target.build.reader.crashed
        return next((outcome for outcome in observation if outcome.status < 0 or panicked(outcome)), None)

    def accumulate_counters(self, cases: Sequence[Case]) -> Counters:
        """Returns the counters of all the cases together, for the official coverage tool."""
        program = self._instrumented_program(self._worker(BASELINE))
        request = ReplayRequest(program, cases, accumulate=True, fixed_addresses=self.deterministic)
        return self._replay(BASELINE, request)[-1].counters

    def run_gold(self, cases: Sequence[Case], conditions: Conditions = BASELINE) -> list[Execution]:
        program = self._gold_program(conditions)
        if conditions.clock:
            program = replace(program, env={**program.env, **self._clock_environment(f"+{conditions.clock}")})
        if conditions.on_disk and shutil.disk_usage(tempfile.gettempdir()).free < MIN_FREE_DISK:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), tempfile.gettempdir())
        return self._run(program, cases, conditions)

    def run_with_filled_memory(self, case: Case) -> Execution | None:
        """Runs the third build, which fills uninitialized memory with a pattern. Returns None if there is none."""
        if not self._filled:
            return None
        program = self.target.program(self.target.sandbox.locate(self._filled))
        return self._run(replace(program, env={**program.env, **FILLED_HEAP}), [case])[0]

    def run_system_program(self, case: Case, path: str, timeout: float | None = None) -> Execution:
        """Runs a case on a program such as /bin/cat, in place of the target."""
        program = self.target.program(path)
        return self._run(replace(program, timeout=timeout or program.timeout), [case])[0]

    def trace(self, case: Case, hidden: tuple[str, ...] = (), conditions: Conditions = BASELINE) -> Trace:
        """Runs the gold binary under strace, with the real clock. It is told that the `hidden` paths do not exist."""
        program = self._gold_program(conditions)
        (run,) = self._replay(conditions, ReplayRequest(program, [case], conditions.folder, trace=True, hidden=hidden))
        return Trace(self._execution(case, run), run.trace, run.root, os.fsdecode(program.path), run.ports)

    @contextmanager
    def temporary_worker(self, conditions: Conditions) -> Iterator[None]:
        """Closes the worker for these conditions afterwards, unless it was running before."""
        machine = conditions.machine()
        was_running = machine in self._workers
        try:
            yield
        finally:
            if not was_running and machine in self._workers:
                self._close_worker(machine)

    def _run(self, program: Program, cases: Sequence[Case], conditions: Conditions = BASELINE) -> list[Execution]:
        alteration = conditions.alteration
        if alteration:
            alteration = replace(alteration, go_runtime=self.target.task.language == "go")
        runs = self._replay(conditions, ReplayRequest(program, cases, conditions.folder, alteration=alteration))
        return [self._execution(case, run) for case, run in zip(cases, runs, strict=True)]

    def _execution(self, case: Case, run: Run, coverage: Coverage | None = None) -> Execution:
        crash = self._crash(run.observation)
        return Execution(
            case, run.observation, coverage, run.seconds, crash, run.lingered, run.harness_error, run.killed_parent
        )

    def _replay(self, conditions: Conditions, request: ReplayRequest) -> list[Run]:
        self.runs += len(request.cases)
        if request.cases and all(case.is_live for case in request.cases):
            timeout = min(request.program.timeout, LIVE_TIMEOUT_SHARE * self.target.task.program.timeout)
            request = replace(request, program=replace(request.program, timeout=timeout))
        return self._worker(conditions).replay(request)

    def _instrumented_program(self, worker: Worker) -> Program:
        program = self.target.program(self.target.sandbox.locate(self._instrumented))
        variables = self.target.build.reader.environment(worker.counters_folder)
        env = {**program.env, **{os.fsencode(name): os.fsencode(value) for name, value in variables.items()}}
        if self.deterministic:
            env.update(self._clock_environment(FIXED_CLOCK))
        return replace(program, env=env)

    def _gold_program(self, conditions: Conditions) -> Program:
        return self.target.program(self.target.sandbox.locate(Mount(self.target.build.gold, conditions.executable)))

    def _clock_environment(self, setting: str) -> Mapping[bytes, bytes]:
        if not self.target.tools.faketime:
            return {}
        unshifted = {b"NO_FAKE_STAT": b"1", b"FAKETIME_DONT_FAKE_MONOTONIC": b"1"}  # fixtures keep their times
        return {b"LD_PRELOAD": os.fsencode(self.target.tools.faketime), b"FAKETIME": setting.encode(), **unshifted}

    def _worker(self, conditions: Conditions) -> Worker:
        machine = conditions.machine()
        if machine not in self._workers:
            mounts = [Mount(self.target.build.gold, machine.executable), self._instrumented, *self.target.reads]
            if self._filled:
                mounts.append(self._filled)
            if machine.on_disk:
                self._disks[machine] = tempfile.TemporaryDirectory(prefix="fuzzgen-")
                mounts.append(Mount(Path(self._disks[machine].name), SCRATCH, writable=True))
            spec = SandboxSpec(
                mounts=tuple(mounts),
                assets=self.target.assets,
                order=machine.order,
                user=machine.user,
                hostname=machine.hostname,
                cpus=machine.cpus,
            )
            self._workers[machine] = Worker(self.target.sandbox, spec)
        return self._workers[machine]

    def _close_worker(self, machine: Conditions) -> None:
        self._workers.pop(machine).close()
        if machine in self._disks:
            self._disks.pop(machine).cleanup()


def _limited(program: Program, timeout: float | None, max_output: int | None) -> Program:
    timeout = min(timeout or program.timeout, program.timeout)
    return replace(program, timeout=timeout, max_output=max_output or program.max_output)
