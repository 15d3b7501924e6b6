"""Follows the processes of a step in /proc: whether they are at work or wait for something, and their end."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import math
import os
import re
import signal
import struct
import subprocess
import time
from dataclasses import dataclass

# For each architecture, the calls that wait: the argument with the timeout, and its unit in seconds.
# A unit of 0.001 is a number. The others are those of the fraction in a structure that the argument points to.
_MS, _US, _NS = 1e-3, 1e-6, 1e-9
_SLEEPS = {"x86_64": {35: (0, _NS), 230: (2, _NS)}, "aarch64": {101: (0, _NS), 115: (2, _NS)}}
_POLLS = {
    "x86_64": {7: (2, _MS), 23: (4, _US), 232: (3, _MS), 270: (4, _NS), 271: (2, _NS), 281: (3, _MS), 441: (3, _NS)},
    "aarch64": {22: (3, _MS), 72: (4, _NS), 73: (2, _NS), 441: (3, _NS)},
}
_FUTEX = {"x86_64": {202: (3, _NS)}, "aarch64": {98: (3, _NS)}}
_READS = {"x86_64": (0, 19), "aarch64": (63, 65)}
FUTEX_WAIT_BITSET = 9
MIN_WALL_TIME = 1e9  # no machine has been up for this many seconds
PR_SET_CHILD_SUBREAPER = 36
KILL_SECONDS = 2.0
LONG_TIMER = 30  # seconds. No test waits for this long.
# A shell leaves some of these ignored in what it starts, and Ctrl-C would then do nothing.
_RESET_SIGNALS = (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP, signal.SIGTERM, signal.SIGTSTP, signal.SIGUSR1)

_STATUS = re.compile(rb"\nState:\s+(\w).*\nvoluntary_ctxt_switches:\s+(\d+)", re.DOTALL)


@dataclass(frozen=True)
class Activity:
    asleep: bool  # whether every thread waits
    wakeups: int = 0  # how often any thread has waited so far
    timer: float = math.inf  # the shortest timeout that a waiting thread has, in seconds
    only_sleeps: bool = False  # whether a thread sleeps, and none waits for input
    known: bool = True  # whether /proc showed what the threads wait for

    @property
    def is_stuck(self) -> bool:
        """Whether only something from outside can wake the program in time."""
        return self.asleep and self.known and self.timer >= LONG_TIMER


def reset_signals() -> None:
    for number in _RESET_SIGNALS:
        signal.signal(number, signal.SIG_DFL)


class SessionWatch:
    """Follows every process that this one starts from now on, and kills them when its context ends.

    This process adopts their orphans, so a daemon is followed too.
    """

    def __init__(self) -> None:
        _libc().prctl(PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))
        self.sent_signals: set[int] = set()
        self._earlier = set(_children(os.getpid()))
        self._leader: subprocess.Popen[bytes] | None = None
        machine = os.uname().machine
        self._sleeps = _SLEEPS.get(machine, {})
        self._polls = _POLLS.get(machine, {})
        self._futex = _FUTEX.get(machine, {})
        self._reads = _READS.get(machine, ())

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        if self._leader:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._leader.pid, signal.SIGKILL)
            self._leader.wait()
        deadline = time.monotonic() + KILL_SECONDS
        while (pids := self._members()) and time.monotonic() < deadline:
            for pid in pids:
                with contextlib.suppress(ProcessLookupError, PermissionError, ChildProcessError):
                    os.kill(pid, signal.SIGKILL)
                    os.waitpid(pid, os.WNOHANG)
            time.sleep(0.0005)

    def follow(self, leader: subprocess.Popen[bytes]) -> None:
        """`leader` is the program, which has just been started in a session of its own."""
        self._leader = leader

    def status(self) -> int | None:
        """None while the program runs. Death by a signal that the test sent is given as a shell gives it."""
        status = self._leader.poll() if self._leader else None
        return 128 - status if status and -status in self.sent_signals else status

    def has_ended(self) -> bool:
        """Whether the program has, and all that it started."""
        return self.status() is not None and not self._states(self._threads())

    def send_signal(self, number: int) -> None:
        """It goes to the program's process group, or if the program has ended, to the daemons that it has left."""
        assert self._leader
        self.sent_signals.add(number)
        for pid in [-self._leader.pid] if self.status() is None else self._orphans():
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.kill(pid, number)

    def cpu_seconds(self) -> float:
        ticks = 0
        for pid in self._members():
            with contextlib.suppress(OSError, ValueError):
                ticks += sum(map(int, _read(f"/proc/{pid}/stat").rpartition(b")")[2].split()[11:15]))
        return ticks / os.sysconf("SC_CLK_TCK")

    def sample(self) -> Activity:
        threads = self._threads()
        states = self._states(threads)
        wakeups = sum(count for _, count in states.values())
        if not states and not os.path.exists("/proc/self/status"):
            return Activity(asleep=True, timer=0.0, known=False)
        if not states or any(state != b"S" for state, _ in states.values()):
            return Activity(False, wakeups)
        try:
            calls = [(thread, _read(f"{thread}/syscall").split()) for thread in states]
            if any(words[0] == b"running" for _, words in calls):
                return Activity(False, wakeups)
            timer = min(self._timeout(thread, words) for thread, words in calls)
        except (OSError, ValueError, IndexError, OverflowError, struct.error):
            calls = []
            timer = math.inf
        if self._states(self._threads()) != states:  # one may have woken another that had been seen asleep
            return Activity(False, wakeups)
        numbers = {int(words[0]) for _, words in calls}
        only_sleeps = not numbers.isdisjoint(self._sleeps) and numbers.isdisjoint([*self._polls, *self._reads])
        return Activity(True, wakeups, timer, only_sleeps, known=bool(calls and self._reads))

    def _members(self) -> list[int]:
        members = self._orphans()
        for pid in members:
            members += _children(pid)
        return members

    def _orphans(self) -> list[int]:
        """The program itself, and the processes whose parents have ended."""
        new = {*_children(os.getpid())} - self._earlier
        return sorted(new | ({self._leader.pid} if self._leader and self._leader.returncode is None else set()))

    def _threads(self) -> list[str]:
        threads: list[str] = []
        for pid in self._members():
            with contextlib.suppress(OSError):
                threads += (f"/proc/{pid}/task/{tid}" for tid in os.listdir(f"/proc/{pid}/task"))
        return threads

    def _states(self, threads: list[str]) -> dict[str, tuple[bytes, int]]:
        """Leaves out the threads that have ended."""
        states = {}
        for thread in threads:
            with contextlib.suppress(OSError):
                found = _STATUS.search(_read(f"{thread}/status"))
                if found and found[1] not in b"ZX":
                    states[thread] = (found[1], int(found[2]))
        return states

    def _timeout(self, thread: str, words: list[bytes]) -> float:
        call = int(words[0])
        place = self._sleeps.get(call) or self._polls.get(call) or self._futex.get(call)
        if not place:
            return math.inf
        arguments = [int(word, 16) for word in words[1:7]]
        index, unit = place
        if unit == _MS:
            return math.inf if arguments[index] & 0x80000000 else (arguments[index] & 0x7FFFFFFF) * unit
        if not arguments[index]:
            return math.inf
        with open(f"{thread}/mem", "rb", buffering=0) as memory:
            whole, fraction = struct.unpack("2q", os.pread(memory.fileno(), 16, arguments[index]))
        seconds: float = whole + fraction * unit
        is_absolute_sleep = call in self._sleeps and index == 2 and arguments[1] & 1
        if is_absolute_sleep or (call in self._futex and arguments[1] & 0x7F == FUTEX_WAIT_BITSET):
            return seconds - (time.time() if seconds > MIN_WALL_TIME else time.monotonic())
        return seconds


@functools.cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None)


def _children(pid: int) -> list[int]:
    children: list[int] = []
    with contextlib.suppress(OSError):
        for tid in os.listdir(f"/proc/{pid}/task"):
            with contextlib.suppress(OSError):
                children += map(int, _read(f"/proc/{pid}/task/{tid}/children").split())
    return children


def _read(path: str) -> bytes:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return os.read(descriptor, 8192)
    finally:
        os.close(descriptor)
