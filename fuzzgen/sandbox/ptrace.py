"""Runs a step under ptrace, so that chosen system calls can be rewritten, in dynamic, static and Go binaries alike.

A seccomp filter stops the program at those calls only. This runs in the sandbox, so it uses only the standard library.
See ptrace(2) and seccomp(2).
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import signal
import struct
import threading
import traceback
from collections.abc import Callable, Collection
from typing import Any, Protocol, TypeVar

T = TypeVar("T")

PR_SET_DUMPABLE = 4
PR_SET_SECCOMP = 22
PR_SET_NO_NEW_PRIVS = 38
PR_SET_PTRACER = 0x59616D61
PTRACE_CONT = 7
PTRACE_SYSCALL = 24
PTRACE_GETREGSET = 0x4204
PTRACE_SETREGSET = 0x4205
PTRACE_SEIZE = 0x4206
PTRACE_GET_SYSCALL_INFO = 0x420E
PTRACE_OPTIONS = 0x9F  # PTRACE_O_TRACE: SYSGOOD, FORK, VFORK, CLONE, EXEC and SECCOMP
PTRACE_EVENT_EXEC = 4
PTRACE_EVENT_SECCOMP = 7
SYSCALL_STOP = signal.SIGTRAP | 0x80
WAIT_FOR_THREADS = 0x40000000  # __WALL
NT_PRSTATUS = 1
SECCOMP_MODE_FILTER = 2
SECCOMP_RET_ERRNO = 0x00050000  # with an errno of 0, which is success
SECCOMP_RET_TRACE = 0x7FF00000
FUTEX_WAIT_BITSET = 9
AT_IGNORE = 1
AT_SYSINFO_EHDR = 33

# Each table has a column for each of these architectures.
ARCHITECTURES = ("x86_64", "aarch64")
AUDIT_ARCH = (0xC000003E, 0xC00000B7)
RESULT_REGISTER = (10, 0)
ARGUMENT_REGISTERS = ((14, 13), (0, 1))  # of the first two arguments
NUMBERS: dict[str, tuple[int, int | None]] = {
    "clock_gettime": (228, 113),
    "clock_nanosleep": (230, 115),
    "fstat": (5, 80),
    "fstatfs": (138, 44),
    "futex": (202, 98),
    "getdents64": (217, 61),
    "getpgid": (121, 155),
    "getpgrp": (111, None),
    "getpid": (39, 172),
    "getppid": (110, 173),
    "getpriority": (140, 141),
    "getrlimit": (97, 163),
    "getrusage": (98, 165),
    "getsid": (124, 156),
    "gettid": (186, 178),
    "gettimeofday": (96, 169),
    "kill": (62, 129),
    "lstat": (6, None),
    "newfstatat": (262, 79),
    "pidfd_open": (434, 434),
    "prlimit64": (302, 261),
    "rt_sigqueueinfo": (129, 138),
    "rt_tgsigqueueinfo": (297, 240),
    "sched_getaffinity": (204, 123),
    "sched_setaffinity": (203, 122),
    "setpgid": (109, 154),
    "setpriority": (141, 140),
    "setrlimit": (160, 164),
    "stat": (4, None),
    "statfs": (137, 43),
    "statx": (332, 291),
    "sysinfo": (99, 179),
    "tgkill": (234, 131),
    "time": (201, None),
    "timer_settime": (223, 110),
    "timerfd_settime": (286, 86),
    "times": (100, 153),
    "tkill": (200, 130),
    "uname": (63, 160),
    "wait4": (61, 260),
}

libc = ctypes.CDLL(None, use_errno=True)


def _architecture() -> int:
    """The column of this machine in the tables above."""
    if os.uname().machine not in ARCHITECTURES:
        raise OSError(f"system calls cannot be rewritten on {os.uname().machine}")
    return ARCHITECTURES.index(os.uname().machine)


def _call(function: Any, *arguments: int) -> None:
    if function(*map(ctypes.c_ulong, arguments)) == -1:
        raise OSError(ctypes.get_errno(), f"{function.__name__}: {os.strerror(ctypes.get_errno())}")


class Tracee:
    """A stopped thread. Every method raises OSError if it has been killed, or if an address is not mapped."""

    def __init__(self, tid: int) -> None:
        self.tid = tid

    def read(self, layout: str, address: int) -> tuple[Any, ...]:
        """`layout` is a format of the `struct` module."""
        size = struct.calcsize(layout)
        with open(f"/proc/{self.tid}/mem", "rb", buffering=0) as memory:
            data = os.pread(memory.fileno(), size, address)
        if len(data) < size:
            raise OSError(f"cannot read {size} bytes at {address:#x}")
        return struct.unpack(layout, data)

    def write(self, layout: str, address: int, *values: object) -> None:
        with open(f"/proc/{self.tid}/mem", "r+b", buffering=0) as memory:
            os.pwrite(memory.fileno(), struct.pack(layout, *values), address)

    def set_register(self, index: int, value: int) -> None:
        registers = (ctypes.c_long * 64)()
        vector = (ctypes.c_ulong * 2)(ctypes.addressof(registers), ctypes.sizeof(registers))
        _call(libc.ptrace, PTRACE_GETREGSET, self.tid, NT_PRSTATUS, ctypes.addressof(vector))
        registers[index] = value
        _call(libc.ptrace, PTRACE_SETREGSET, self.tid, NT_PRSTATUS, ctypes.addressof(vector))

    def syscall_info(self, layout: str) -> tuple[int, ...]:
        """Unpacks a `struct ptrace_syscall_info`."""
        info = ctypes.create_string_buffer(88)
        _call(libc.ptrace, PTRACE_GET_SYSCALL_INFO, self.tid, len(info), ctypes.addressof(info))
        return struct.unpack_from(layout, info.raw)

    def hide_vdso(self) -> None:
        """Removes the vDSO from a new program's auxiliary vector, so that it reads the clock with system calls."""
        architecture, address = self.syscall_info("4xI8xQ")
        if architecture != AUDIT_ARCH[_architecture()]:
            return
        with open(f"/proc/{self.tid}/mem", "rb") as memory:
            memory.seek(address + 8)  # past argc
            for _list in ("argv", "envp"):
                while any(memory.read(8)):
                    pass
            while kind := int.from_bytes(memory.read(16)[:8], "little"):
                if kind == AT_SYSINFO_EHDR:
                    self.write("Q", memory.tell() - 16, AT_IGNORE)


class Call(Tracee):
    """A system call in progress. `result` is known once it has returned, and is a negated errno if it failed."""

    def __init__(self, tid: int, names: dict[int, str]) -> None:
        super().__init__(tid)
        number, *self.arguments = self.syscall_info("24x7Q")
        self.name = names[number]
        self.result = 0
        self._restore: list[Callable[[], None]] = []

    def set_result(self, value: int) -> None:
        self.set_register(RESULT_REGISTER[_architecture()], value)

    def substitute_argument(self, index: int, value: int) -> None:
        """Changes an argument until the call returns."""
        register = ARGUMENT_REGISTERS[_architecture()][index]
        self.set_register(register, value)
        if register != RESULT_REGISTER[_architecture()]:
            self._restore.append(lambda: self.set_register(register, self.arguments[index]))

    def substitute_memory(self, layout: str, address: int, *values: object) -> None:
        """Changes memory until the call returns."""
        original = self.read(layout, address)
        self.write(layout, address, *values)
        self._restore.append(lambda: self.write(layout, address, *original))

    def returned(self) -> None:
        (self.result,) = self.syscall_info("24xq")
        for restore in self._restore:
            restore()


class Rewriter(Protocol):
    """Its methods run in the tracer, which is a new process for each step."""

    @property
    def calls(self) -> Collection[str]:
        """The system calls to stop at. Of `futex`, only waits with an absolute deadline stop."""
        ...

    def on_exec(self, process: Tracee) -> None: ...

    def on_entry(self, call: Call) -> None: ...

    def on_return(self, call: Call) -> None: ...


def run_traced(start: Callable[[], T], rewriter: Rewriter) -> T:
    """Calls `start`, and passes the calls of the programs that it starts to `rewriter`. Raises OSError if it cannot.

    A filter cannot be removed, so `start` runs in a thread of its own.
    """
    numbers = {name: NUMBERS[name][_architecture()] for name in rewriter.calls}
    names = {number: name for name, number in numbers.items() if number is not None}
    results: list[T] = []
    tid_reader, tid_writer = os.pipe()
    ready_reader, ready_writer = os.pipe()
    tracer = os.fork()
    if not tracer:
        try:
            os.close(tid_writer)
            thread = int(os.read(tid_reader, 32))
            _call(libc.ptrace, PTRACE_SEIZE, thread, 0, PTRACE_OPTIONS)
            os.write(ready_writer, b"1")
            _trace(thread, names, rewriter)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    os.close(tid_reader)
    os.close(ready_writer)

    def start_when_traced() -> None:
        libc.prctl(PR_SET_PTRACER, tracer, 0, 0, 0)  # this fails if the kernel has no Yama, and is then not needed
        libc.prctl(PR_SET_DUMPABLE, 1, 0, 0, 0)
        os.write(tid_writer, b"%d" % threading.get_native_id())
        is_traced = os.read(ready_reader, 1)
        libc.prctl(PR_SET_DUMPABLE, 0, 0, 0, 0)
        if is_traced:
            _install_filter(names)
            results.append(start())

    starter = threading.Thread(target=start_when_traced, daemon=True)
    starter.start()
    starter.join()
    os.close(tid_writer)
    os.close(ready_reader)
    if os.waitpid(tracer, 0)[1] or not results:
        raise OSError("the program could not be run under ptrace")
    return results[0]


def skip_call(name: str) -> None:
    """Makes a call of this thread and its descendants succeed without an effect. Raises OSError if it cannot."""
    number = NUMBERS[name][_architecture()]
    _install_filter({} if number is None else {number: name}, SECCOMP_RET_ERRNO)


def _install_filter(names: dict[int, str], response: int = SECCOMP_RET_TRACE) -> None:
    """Gives `response` to these calls of this thread and its descendants."""
    load, mask, skip_if_equal, finish = 0x20, 0x54, 0x15, 0x06  # classic BPF
    allow = (finish, 0, 0, 0x7FFF0000)
    respond = (finish, 0, 0, response)
    program = [(load, 0, 0, 4), (skip_if_equal, 1, 0, AUDIT_ARCH[_architecture()]), allow, (load, 0, 0, 0)]
    for number, name in names.items():
        action = [respond]
        if name == "futex":
            action = [(load, 0, 0, 24), (mask, 0, 0, 0x7F), (skip_if_equal, 1, 0, FUTEX_WAIT_BITSET), allow, respond]
        program += [(skip_if_equal, 0, len(action), number), *action]
    program.append(allow)
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *instruction) for instruction in program))
    header = (ctypes.c_ulong * 2)(len(program), ctypes.addressof(code))
    _call(libc.prctl, PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    _call(libc.prctl, PR_SET_SECCOMP, SECCOMP_MODE_FILTER, ctypes.addressof(header), 0, 0)


def _trace(starter: int, names: dict[int, str], rewriter: Rewriter) -> None:
    """Serves every stop until the `starter` thread has ended. Its own calls are left as they are."""
    in_progress: dict[int, Call] = {}
    has_started = False
    while True:
        tid, status = os.waitpid(-1, WAIT_FOR_THREADS)
        call = in_progress.pop(tid, None)
        if not os.WIFSTOPPED(status):
            if tid == starter:
                return
            continue
        event = status >> 16
        is_signal = not event and os.WSTOPSIG(status) != SYSCALL_STOP
        with contextlib.suppress(OSError, OverflowError):  # it was killed, or gave a bad address
            if event == PTRACE_EVENT_EXEC:
                has_started = True
                rewriter.on_exec(Tracee(tid))
            elif event == PTRACE_EVENT_SECCOMP and has_started and tid != starter:
                in_progress[tid] = Call(tid, names)
                rewriter.on_entry(in_progress[tid])
            elif call and os.WSTOPSIG(status) == SYSCALL_STOP:
                call.returned()
                rewriter.on_return(call)
        with contextlib.suppress(ProcessLookupError):
            resume = PTRACE_SYSCALL if tid in in_progress else PTRACE_CONT
            _call(libc.ptrace, resume, tid, 0, os.WSTOPSIG(status) if is_signal else 0)
