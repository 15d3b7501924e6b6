"""Tells from /proc whether the processes of a session are at work, or wait for something. See proc(5)."""

from __future__ import annotations

import contextlib
import math
import os
import re
import struct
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

_STATUS = re.compile(rb"\nState:\s+(\w).*\nvoluntary_ctxt_switches:\s+(\d+)", re.DOTALL)


@dataclass(frozen=True)
class Activity:
    asleep: bool  # whether every thread waits
    wakeups: int = 0  # how often any thread has waited so far
    timer: float = math.inf  # the shortest timeout that a waiting thread has, in seconds
    only_sleeps: bool = False  # whether a thread sleeps, and none waits for input
    known: bool = True  # whether /proc showed what the threads wait for


class SessionWatch:
    def __init__(self, leader: int) -> None:
        self._leader = leader
        machine = os.uname().machine
        self._sleeps = _SLEEPS.get(machine, {})
        self._polls = _POLLS.get(machine, {})
        self._futex = _FUTEX.get(machine, {})
        self._reads = _READS.get(machine, ())

    def processes(self) -> list[int]:
        """Those that are alive."""
        return [pid for pid in self._members() if self._states([f"/proc/{pid}"])]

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
        members = []
        with contextlib.suppress(OSError):
            for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
                with contextlib.suppress(OSError):
                    members += [pid] if os.getsid(pid) == self._leader else []
        return members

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


def _read(path: str) -> bytes:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return os.read(descriptor, 8192)
    finally:
        os.close(descriptor)
