"""Runs cases on the gold and instrumented binaries. It observes, and leaves judging to triage."""

import errno
import os
import shutil
import statistics
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from fuzzgen.engine.conditions import USUAL, Conditions
from fuzzgen.engine.subject import Subject
from fuzzgen.replay import Case, Program
from fuzzgen.sandbox import SCRATCH, Counters, Mount, Replay, Room, Run, Worker
from fuzzgen.toolchains.coverage import Reading

# Search spends its time on quick, small cases; what it finds within these bounds is also fair to a slower language.
SCOUTING_SECONDS = 0.1
SCOUTING_PATIENCE = 6  # times the median run, for a program that is slow to start or a machine that is busy
SCOUTING_OUTPUT = 256 << 10
FREE_DISK = 64 << 20  # with less, a case could fail for want of space and be blamed for it
FILLED_HEAP = {b"GLIBC_TUNABLES": b"glibc.malloc.perturb=165"}
PINNED_CLOCK = "@2025-01-01 00:00:00"


@dataclass(frozen=True)
class Trial:
    """A run of the instrumented binary."""

    case: Case
    run: Run
    reading: Reading | None


class Runner:
    """One job's workers, one for each machine that it imitates. Not thread-safe.

    A `pinned` runner fixes the instrumented binary's clock and addresses, from which programs seed their hash tables.
    """

    def __init__(self, subject: Subject, pinned: bool = False) -> None:
        self.subject, self.pinned = subject, pinned
        self.runs = 0
        self._patience = subject.task.program.timeout / 2
        self._instrumented = Mount(subject.build.instrumented, "/opt/instrumented/executable")
        self._filled = Mount(subject.build.filled, "/opt/filled/executable") if subject.build.filled else None
        self._workers: dict[Conditions, Worker] = {}
        self._disks: dict[Conditions, tempfile.TemporaryDirectory[str]] = {}

    def close(self) -> None:
        for machine in list(self._workers):
            self._dismiss(machine)

    def scout(self, cases: Sequence[Case]) -> list[Trial]:
        """Measures many cases, and gives up early on one that is slow or verbose."""
        program = self._metered()
        hurried = replace(program, timeout=min(self._patience, program.timeout), max_output=SCOUTING_OUTPUT)
        trials = self._trials(Replay(hurried, cases, fixed_addresses=self.pinned))
        usual = statistics.median_low(trial.run.seconds for trial in trials)
        if usual < hurried.timeout:  # a pinned run waits longer, so that the clock decides less
            self._patience = max(SCOUTING_SECONDS, SCOUTING_PATIENCE * usual) * (10 if self.pinned else 1)
        return trials

    def measure(self, case: Case, seconds: float | None = None) -> Trial:
        program = self._metered()
        program = replace(program, timeout=min(seconds or program.timeout, program.timeout))
        return self._trials(Replay(program, [case], fixed_addresses=self.pinned))[0]

    def accumulate(self, cases: Sequence[Case]) -> Counters:
        """The counters of all the cases together, for the official tool."""
        request = Replay(self._metered(), cases, accumulate=True, fixed_addresses=self.pinned)
        return self._replay(USUAL, request)[-1].counters

    def gold(self, cases: Sequence[Case], conditions: Conditions = USUAL) -> list[Run]:
        program = self._gold(conditions)
        if conditions.clock:
            program = replace(program, env={**program.env, **self._clock(f"+{conditions.clock}")})
        if conditions.on_disk and shutil.disk_usage(tempfile.gettempdir()).free < FREE_DISK:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), tempfile.gettempdir())
        return self._replay(conditions, Replay(program, cases, conditions.folder))

    def filled(self, case: Case) -> Run | None:
        """Runs a case with a pattern in all memory that the program has not set. None if there is no such build."""
        if not self._filled:
            return None
        program = self.subject.program(self.subject.sandbox.locate(self._filled))
        return self._replay(USUAL, Replay(replace(program, env={**program.env, **FILLED_HEAP}), [case]))[0]

    def trace(self, case: Case, hidden: tuple[str, ...] = ()) -> Run:
        return self._replay(USUAL, Replay(self._gold(USUAL), [case], trace=True, hidden=hidden))[0]

    def stand_in(self, case: Case, path: str) -> Run:
        """Runs a case on one of the system's programs."""
        return self._replay(USUAL, Replay(self.subject.program(path), [case]))[0]

    @property
    def traced_paths(self) -> tuple[str, str]:
        """The stage's root and the program, as a trace shows them."""
        return f"{self._worker(USUAL).scratch}/{USUAL.folder}", os.fsdecode(self._gold(USUAL).path)

    @contextmanager
    def briefly(self, conditions: Conditions) -> Iterator[None]:
        """Ends the worker for these conditions afterwards, unless it was there before."""
        machine = conditions.machine()
        known = machine in self._workers
        try:
            yield
        finally:
            if not known and machine in self._workers:
                self._dismiss(machine)

    def _trials(self, request: Replay) -> list[Trial]:
        read, runs = self.subject.build.meter.read, self._replay(USUAL, request)
        return [Trial(case, run, read(run.counters)) for case, run in zip(request.cases, runs, strict=True)]

    def _replay(self, conditions: Conditions, request: Replay) -> list[Run]:
        self.runs += len(request.cases)
        return self._worker(conditions).replay(request)

    def _metered(self) -> Program:
        program = self.subject.program(self.subject.sandbox.locate(self._instrumented))
        counting = self.subject.build.meter.environment(self._worker(USUAL).counters_folder)
        env = {os.fsencode(name): os.fsencode(value) for name, value in counting.items()}
        return replace(program, env={**program.env, **env, **(self._clock(PINNED_CLOCK) if self.pinned else {})})

    def _gold(self, conditions: Conditions) -> Program:
        return self.subject.program(self.subject.sandbox.locate(Mount(self.subject.build.gold, conditions.executable)))

    def _clock(self, setting: str) -> Mapping[bytes, bytes]:
        if not self.subject.clock_shifts or not self.subject.faketime:
            return {}
        unshifted = {b"NO_FAKE_STAT": b"1", b"FAKETIME_DONT_FAKE_MONOTONIC": b"1"}  # fixtures keep their times
        return {b"LD_PRELOAD": os.fsencode(self.subject.faketime), b"FAKETIME": setting.encode(), **unshifted}

    def _worker(self, conditions: Conditions) -> Worker:
        machine, subject = conditions.machine(), self.subject
        if machine not in self._workers:
            mounts = [Mount(subject.build.gold, machine.executable), self._instrumented, *subject.reads]
            mounts += [self._filled] if self._filled else []
            if machine.on_disk:
                self._disks[machine] = tempfile.TemporaryDirectory(prefix="fuzzgen-")
                mounts.append(Mount(Path(self._disks[machine].name), SCRATCH, writable=True))
            room = Room(tuple(mounts), subject.assets, machine.order, machine.user, machine.hostname, machine.cpus)
            self._workers[machine] = Worker(subject.sandbox, room)
        return self._workers[machine]

    def _dismiss(self, machine: Conditions) -> None:
        self._workers.pop(machine).close()
        if disk := self._disks.pop(machine, None):
            disk.cleanup()
