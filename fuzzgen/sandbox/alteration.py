"""Rewrites the kernel's answers, so that a program sees another moment or machine.

The layouts are those of Linux on 64-bit machines. This runs in the sandbox, so it uses only the standard library.
"""

from __future__ import annotations

import ctypes
import errno
import os
import resource
import time
from collections.abc import Callable
from dataclasses import dataclass

from fuzzgen.sandbox.messages import Alteration, Fact
from fuzzgen.sandbox.ptrace import Call, Tracee

SECOND = 10**9  # all times here are in nanoseconds
DAY = 86_400 * SECOND
TICK = SECOND // 100
UNLIMITED = 2**64 - 1
WALL_CLOCKS = (0, 5, 8, 11)  # CLOCK_REALTIME, with _COARSE and _ALARM, and CLOCK_TAI
BOOT_CLOCKS = (1, 4, 6, 7, 9)  # CLOCK_MONOTONIC, with _RAW and _COARSE, and CLOCK_BOOTTIME, with _ALARM
MIN_WALL_TIME = 10**9 * SECOND  # no machine has been up for this long
TIMER_ABSTIME = 1
# What is added to the clocks after each reading. The first are for whole seconds, and the rest for tenths. They come to
# less than five seconds, so that a program's own generous time limit is not reached.
DELAYS = (1_050_000_000,) * 3 + (60_000_000,) * 20
LITTLE_CPU_TIME = 55_000_000  # is rounded up to a tenth of a second. It is added at the start, and once more.
WORKER_STARTED = time.time_ns() - SECOND  # a file's time can lag behind the clock


@dataclass(frozen=True)
class Machine:
    days_ahead: float  # chosen to change the year, month, weekday, hour, minute and second
    more_days_up: float
    memory: int
    disk: int
    load: int
    pid: int
    release: bytes
    processor: bytes | None


LARGE = Machine(1_257.3217, 411.6543, 1_500 << 30, 17 << 40, 93, 4_190_321, b"19.42.7-large", None)
SMALL = Machine(474.6781, 2.3219, 640 << 20, 300 << 20, 0, 3, b"4.19.3-small", b"riscv64")

# The argument that points to the result.
_STAT_BUFFER = {"stat": 1, "lstat": 1, "fstat": 1, "newfstatat": 2, "statx": 4}
# The argument that points to a deadline, and the deadline's offset there.
_DEADLINE = {"futex": (3, 0), "clock_nanosleep": (2, 0), "timerfd_settime": (2, 16), "timer_settime": (2, 16)}
_RETURN_PID = ("getpid", "getppid", "gettid", "getpgrp", "getpgid", "getsid")
_PID_ARGUMENTS: dict[str, tuple[int, ...]] = {
    **dict.fromkeys(("kill", "tkill", "rt_sigqueueinfo", "pidfd_open", "prlimit64", "getpgid", "getsid"), (0,)),
    **dict.fromkeys(("sched_getaffinity", "sched_setaffinity"), (0,)),
    **dict.fromkeys(("tgkill", "rt_tgsigqueueinfo", "setpgid"), (0, 1)),
    **dict.fromkeys(("getpriority", "setpriority"), (1,)),
}
# Errors that the machine which is shown would not give.
_FORGIVEN_ERRORS = {"setrlimit": errno.EPERM, "prlimit64": errno.EPERM, "sched_setaffinity": errno.EINVAL}
_CLOCK_FACTS: tuple[Fact, ...] = ("date", "uptime", "elapsed")

Rule = tuple[tuple[Fact, ...], tuple[str, ...], Callable[[Call], None]]  # for any of these facts, at these calls


class AlteredMachine:
    """The `Rewriter` for one step. Steps are numbered from 0, so that time never runs backwards within a case."""

    def __init__(self, alteration: Alteration, step_number: int) -> None:
        self._facts = alteration.facts
        self._alteration = alteration
        self._machine = LARGE if alteration.larger else SMALL
        self._delays = iter(DELAYS if "elapsed" in self._facts else ())
        self._delay = step_number * (sum(DELAYS) + alteration.pause * SECOND) if "elapsed" in self._facts else 0
        self._last_clock: dict[int, int] = {}  # by thread
        self._pids: dict[int, int] = {}  # what each real id is shown as
        self._limits_set: set[int] = set()
        on_entry: list[Rule] = [
            (_CLOCK_FACTS, tuple(_DEADLINE), self._restore_deadline),
            (("pid",), tuple(_PID_ARGUMENTS), self._restore_pids),
        ]
        on_return: list[Rule] = [
            (_CLOCK_FACTS, ("clock_gettime", "gettimeofday", "time"), self._alter_clock),
            (("elapsed", "uptime"), ("times",), self._alter_times),
            (("elapsed", "memory"), ("getrusage", "wait4"), self._alter_usage),
            (("file times",), tuple(_STAT_BUFFER), self._alter_file_times),
            (("uptime", "load", "memory"), ("sysinfo",), self._alter_sysinfo),
            (("kernel",), ("uname",), self._alter_uname),
            (("disk",), ("statfs", "fstatfs"), self._alter_disk),
            (("limits",), ("getrlimit", "setrlimit", "prlimit64"), self._alter_limit),
            (("cpus",), ("sched_getaffinity",), self._alter_cpus),
            (("cpus",), ("sched_setaffinity",), lambda call: call.set_result(0)),  # it may name a CPU that was added
            (("pid",), _RETURN_PID, self._alter_pid),
            (("listing",), ("getdents64",), self._reverse_listing),
        ]
        self._on_entry = self._by_call(on_entry)
        self._on_return = self._by_call(on_return)
        self.calls = {*self._on_entry, *self._on_return}

    def _by_call(self, rules: list[Rule]) -> dict[str, Callable[[Call], None]]:
        return {name: rewrite for facts, names, rewrite in rules if self._facts.intersection(facts) for name in names}

    def on_exec(self, process: Tracee) -> None:
        if not self._pids:
            self._pids = {process.tid: self._machine.pid, os.getppid(): self._machine.pid - 1}
        if self._facts.intersection(_CLOCK_FACTS):
            process.hide_vdso()

    def on_entry(self, call: Call) -> None:
        if call.name in self._on_entry:
            self._on_entry[call.name](call)

    def on_return(self, call: Call) -> None:
        may_be_forgiven = -call.result == _FORGIVEN_ERRORS.get(call.name)
        if call.name in self._on_return and (call.result >= 0 or may_be_forgiven):
            self._on_return[call.name](call)

    def _offset(self, clock: int) -> int:
        """How far a clock is ahead. Any other than those for the date and the uptime measures CPU time."""
        if clock in WALL_CLOCKS:
            return self._delay + (int(self._machine.days_ahead * DAY) if "date" in self._facts else 0)
        if clock in BOOT_CLOCKS:
            return self._delay + (int(self._machine.more_days_up * DAY) if "uptime" in self._facts else 0)
        if "elapsed" not in self._facts:
            return 0
        if self._alteration.little_cpu_time:
            return LITTLE_CPU_TIME + min(self._delay, LITTLE_CPU_TIME)
        return self._delay + DELAYS[0]

    def _alter_clock(self, call: Call) -> None:
        clock = call.arguments[0] if call.name == "clock_gettime" else time.CLOCK_REALTIME
        if call.name == "clock_gettime":
            _shift(call, call.arguments[1], self._offset(clock))
        elif call.name == "time":
            seconds = (time.time_ns() + self._offset(clock)) // SECOND
            call.set_result(seconds)
            if call.arguments[0]:
                call.write("q", call.arguments[0], seconds)
        elif call.arguments[0]:
            _shift(call, call.arguments[0], self._offset(clock), unit=1000)
        # Go's scheduler reads the monotonic clock all the time. Its `time.Now` reads the wall clock and then that one.
        ends_time_now = self._last_clock.get(call.tid) in WALL_CLOCKS
        self._last_clock[call.tid] = clock
        if ends_time_now or not self._alteration.go_runtime:
            self._delay += next(self._delays, 0)

    def _restore_deadline(self, call: Call) -> None:
        """The kernel compares an absolute deadline with the real clock."""
        argument, offset = _DEADLINE[call.name]
        is_absolute = call.name == "futex" or call.arguments[1] & TIMER_ABSTIME
        if not is_absolute or not call.arguments[argument]:
            return
        address = call.arguments[argument] + offset
        seconds, nanoseconds = call.read("2q", address)
        deadline = seconds * SECOND + nanoseconds
        if deadline > 0 and 0 <= nanoseconds < SECOND:
            clock = time.CLOCK_REALTIME if deadline > MIN_WALL_TIME else time.CLOCK_MONOTONIC
            call.substitute_memory("2q", address, *divmod(max(deadline - self._offset(clock), 1), SECOND))

    def _alter_times(self, call: Call) -> None:
        call.set_result(call.result + self._offset(time.CLOCK_MONOTONIC) // TICK)
        if call.arguments[0]:
            more = self._offset(time.CLOCK_PROCESS_CPUTIME_ID) // TICK
            call.write("4q", call.arguments[0], *(ticks + more for ticks in call.read("4q", call.arguments[0])))
        self._delay += next(self._delays, 0)

    def _alter_usage(self, call: Call) -> None:
        usage = call.arguments[1 if call.name == "getrusage" else 3]
        if not usage or (call.name == "wait4" and not call.result):
            return
        for user_or_system in (usage, usage + 16):
            _shift(call, user_or_system, self._offset(time.CLOCK_PROCESS_CPUTIME_ID), unit=1000)
        if "memory" in self._facts:
            call.write("q", usage + 32, self._machine.memory >> 20)  # the peak, in KiB
        self._delay += next(self._delays, 0)

    def _alter_file_times(self, call: Call) -> None:
        """Shifts the times that the kernel took from the clock. Those that were set, as a fixture's are, stay."""
        info = call.arguments[_STAT_BUFFER[call.name]]
        start, count = (info + 64, 4) if call.name == "statx" else (info + 72, 3)
        recent = range(WORKER_STARTED // SECOND, time.time_ns() // SECOND + 1)
        for index, seconds in enumerate(call.read("q8x" * count, start)):
            if seconds in recent:
                _shift(call, start + 16 * index, int(self._machine.days_ahead * DAY))

    def _alter_sysinfo(self, call: Call) -> None:
        info = call.arguments[0]
        if "uptime" in self._facts:
            call.write("q", info, call.read("q", info)[0] + self._offset(time.CLOCK_MONOTONIC) // SECOND)
        if "load" in self._facts:
            call.write("3Q", info + 8, *[self._machine.load << 16] * 3)
            call.write("H", info + 80, 5 + 300 * self._machine.load)  # the number of processes
        if "memory" in self._facts:
            total = self._machine.memory
            swap = total // 2 if self._alteration.larger else 0
            call.write("6Q", info + 32, total, total // 3, total // 50, total // 20, swap, swap // 2)

    def _alter_uname(self, call: Call) -> None:
        call.write("65s65s", call.arguments[0] + 2 * 65, self._machine.release, b"#7 " + self._machine.release)
        if self._machine.processor:
            call.write("65s", call.arguments[0] + 4 * 65, self._machine.processor)

    def _alter_disk(self, call: Call) -> None:
        (block_size,) = call.read("q", call.arguments[1] + 8)
        blocks = self._machine.disk // max(block_size, 1)
        free = blocks * 2 // 3 if self._alteration.larger else blocks // 5
        call.write("5Q", call.arguments[1] + 16, blocks, free, free, blocks // 4, free // 4)

    def _alter_limit(self, call: Call) -> None:
        """A limit that the program has set is shown as it is. It may set one as high as it was shown."""
        if call.name == "prlimit64":
            kind, new, old = call.arguments[1:4]
        elif call.name == "setrlimit":
            kind, new, old = call.arguments[0], call.arguments[1], 0
        else:
            kind, new, old = call.arguments[0], 0, call.arguments[1]
        if call.result < 0:
            call.set_result(0)
            return
        if old and kind not in self._limits_set:
            call.write("2Q", old, *sorted(self._other_limit(kind, limit) for limit in call.read("2Q", old)))
        if new:
            self._limits_set.add(kind)

    def _other_limit(self, kind: int, limit: int) -> int:
        if limit == UNLIMITED:
            return 1 << 46 if self._alteration.larger and kind != resource.RLIMIT_STACK else 1 << 26
        if not self._alteration.larger:
            return limit // 2
        is_allocated = kind in (resource.RLIMIT_STACK, resource.RLIMIT_NOFILE)  # programs size stacks and tables by it
        return min(2 * limit, UNLIMITED) if is_allocated else UNLIMITED

    def _alter_cpus(self, call: Call) -> None:
        """Shows a few more CPUs, which a small machine cannot do for real."""
        (mask,) = call.read(f"{call.result}s", call.arguments[2])
        count = min(int.from_bytes(mask, "little").bit_count() + 3, 8 * len(mask))
        call.write(f"{len(mask)}s", call.arguments[2], (2**count - 1).to_bytes(len(mask), "little"))

    def _alter_pid(self, call: Call) -> None:
        if call.result in self._pids:
            call.set_result(self._pids[call.result])

    def _restore_pids(self, call: Call) -> None:
        real = {sign * shown: sign * pid for pid, shown in self._pids.items() for sign in (1, -1)}  # -1: its group
        for index in _PID_ARGUMENTS[call.name]:
            shown = ctypes.c_int(call.arguments[index]).value
            if shown in real:
                call.substitute_argument(index, real[shown])

    def _reverse_listing(self, call: Call) -> None:
        """Each entry's `d_off` stays in its place, so the next call goes on from where this one ended."""
        (data,) = call.read(f"{call.result}s", call.arguments[1])
        entries = []
        while data:
            size = int.from_bytes(data[16:18], "little")
            entries.append(data[:size])
            data = data[size:]
        moved = (new[:8] + old[8:16] + new[16:] for old, new in zip(entries, reversed(entries), strict=True))
        call.write(f"{call.result}s", call.arguments[1], b"".join(moved))


def _shift(call: Call, address: int, nanoseconds: int, unit: int = 1) -> None:
    """Adds to a `timespec`, or with a `unit` of 1000 to a `timeval`."""
    seconds, fraction = call.read("2q", address)
    seconds, rest = divmod(seconds * SECOND + fraction * unit + nanoseconds, SECOND)
    call.write("2q", address, seconds, rest // unit)
