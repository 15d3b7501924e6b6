"""The long-lived process in a sandbox, which replays cases and runs tools, and cleans up after each.

It needs only the standard library of Python 3.10, and exits when the pipe from fuzzgen closes.
"""

from __future__ import annotations

import contextlib
import ctypes
import glob
import os
import resource
import select
import signal
import subprocess
import sys
import tempfile
import threading
import time
import zlib
from dataclasses import replace
from functools import partial

from fuzzgen.harness.v1.replay import UMASK, Outcome, Program, Step, empty
from fuzzgen.harness.v2.activity import PR_SET_CHILD_SUBREAPER
from fuzzgen.harness.v2.model import Case, Observation
from fuzzgen.harness.v2.replay import SHOWN_ROOT, Stage
from fuzzgen.sandbox.alteration import AlteredMachine
from fuzzgen.sandbox.folders import WritableFolders, mount_points, take_files
from fuzzgen.sandbox.fork_server import NotForked
from fuzzgen.sandbox.forked_stage import ForkedStage
from fuzzgen.sandbox.messages import (
    PARENT_KILLED,
    Command,
    CommandResult,
    ForkedRun,
    ForkRequest,
    InitRequest,
    Limits,
    ReplayRequest,
    Run,
    receive,
    send,
)
from fuzzgen.sandbox.packed_file import unpacked_assets
from fuzzgen.sandbox.ptrace import PR_SET_DUMPABLE, run_traced, skip_call
from fuzzgen.sandbox.strace_launcher import under_strace

ADDR_NO_RANDOMIZE = 0x40000
MAX_TRACE_BYTES = 8 << 20
# Signals that a program may send to its parent, and that would end the worker if it had no handler.
SURVIVED_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2)

libc = ctypes.CDLL(None)
has_own_pid_namespace = False


class WorkerStage(Stage):
    """A stage that can also start its steps under strace or on an altered machine."""

    def run_request(self, case: Case, request: ReplayRequest, trace_log: bytes) -> Observation:
        self._request = request
        self._trace_log = trace_log
        self._steps_started = 0
        return self.run(case, request.program)

    def start(self, step: Step, program: Program) -> Outcome:
        step_number = self._steps_started
        self._steps_started += 1
        if self._request.trace:
            return super().start(*under_strace(step, program, self._trace_log, self._request.hidden))
        if self._request.alteration:
            machine = AlteredMachine(self._request.alteration, step_number)
            return run_traced(partial(super().start, step, program), machine)
        return super().start(step, program)


class WorkerServer:
    """Serves replay requests in the worker's scratch folder."""

    def __init__(self, config: InitRequest, scratch: bytes) -> None:
        self.config = replace(config, assets=unpacked_assets(config))
        self.folders = WritableFolders(scratch, map(os.fsencode, config.shared_folders))
        self.trace = scratch + b"/trace"
        self.stage: WorkerStage | None = None
        self.forked_stage: ForkedStage | None = None

    def answer(self, request: Command | ReplayRequest | ForkRequest) -> object:
        if isinstance(request, ForkRequest):
            return [self._fork(case, request.program) for case in request.cases]
        return run_tool(request) if isinstance(request, Command) else self.replay(request)

    def _fork(self, case: Case, program: Program) -> ForkedRun | str:
        """Returns why the case was not run, or an empty text if that cost nothing."""
        assert self.config.fork_setup
        try:
            if self.forked_stage is None:
                self.forked_stage = ForkedStage(self.folders, self.config.assets, self.config.fork_setup, program)
            return self.forked_stage.run(case, program) or ""
        except NotForked as reason:
            if self.forked_stage:
                self.forked_stage.close()
            self.forked_stage = None
            kill_descendants()
            self.folders.repair()
            self.folders.remove_strays()
            return str(reason)

    def replay(self, request: ReplayRequest) -> list[Run]:
        if hasattr(libc, "personality"):
            libc.personality(ADDR_NO_RANDOMIZE if request.fixed_addresses else 0)
        last = len(request.cases) - 1
        return [
            self._run(case, request, take_counters=index == last or not request.accumulate)
            for index, case in enumerate(request.cases)
        ]

    def _run(self, case: Case, request: ReplayRequest, take_counters: bool) -> Run:
        self.folders.move_root(self._same_length(request.folder) if case.has_terminal else request.folder)
        if self.stage is None or request.fresh:
            self.stage = WorkerStage(self.folders.root, self.config.assets, self.config.order)
        self.stage.root = self.folders.root
        started = time.perf_counter()
        observation = self.stage.run_request(case, request, self.trace)
        seconds = time.perf_counter() - started
        ports = self.stage.ports
        lingered = kill_descendants()
        if self.folders.repair() or lingered:
            self.stage = None  # it no longer knows what its folders hold
        counters = take_files(self.folders.counters) if take_counters else {}
        if take_counters and (request.fresh or not counters):
            empty(self.folders.counters)
        trace = self._read_trace() if request.trace else b""
        self.folders.remove_strays()
        return Run(observation, seconds, counters, trace, os.fsdecode(self.folders.root), lingered, ports=ports)

    def _same_length(self, folder: str) -> str:
        """Another name for a folder, with which the root is as long as a screen shows it."""
        length = max(len(SHOWN_ROOT) - len(self.folders.scratch) - 1, 1)
        return (f"{zlib.crc32(folder.encode()):08x}" * 4)[:length]

    def _read_trace(self) -> bytes:
        """Returns b"" if strace failed, or if the trace is too large to analyse."""
        try:
            with open(self.trace, "rb") as file:
                trace = file.read(MAX_TRACE_BYTES)
        except OSError:
            return b""
        return trace if len(trace) < MAX_TRACE_BYTES else b""


def run_tool(command: Command) -> CommandResult:
    with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        status: int | None
        try:
            status = subprocess.call(
                command.argv,
                cwd=command.cwd,
                env=command.env,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                timeout=command.timeout,
                start_new_session=True,
            )
        except subprocess.TimeoutExpired:
            status = None
        except OSError as error:
            return CommandResult(127, b"", str(error).encode())
        finally:
            kill_descendants()
        stdout.seek(0)
        stderr.seek(0)
        return CommandResult(status, stdout.read(), stderr.read())


def kill_descendants() -> bool:
    """Kills all descendants, and returns whether any was alive.

    Orphans are reparented to the worker, so a worker with no child has no descendant.
    """
    found = False
    with contextlib.suppress(ChildProcessError):
        while True:
            if os.waitpid(-1, os.WNOHANG)[0]:
                continue
            found = True
            for pid in [-1] if has_own_pid_namespace else child_pids():  # -1 outruns a fork bomb
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            time.sleep(0.001)
    return found


def child_pids() -> list[int]:
    pids = []
    for path in glob.glob("/proc/[0-9]*/stat"):
        with contextlib.suppress(OSError, IndexError), open(path, "rb") as file:
            if int(file.read().rpartition(b")")[2].split()[1]) == os.getpid():
                pids.append(int(path.split("/")[2]))
    return pids


def set_limits(limits: Limits) -> None:
    """Sets the resource limits.

    The process limit is left to the sandbox, because RLIMIT_NPROC may also count the user's other processes.
    """
    wanted = {resource.RLIMIT_DATA: limits.memory, resource.RLIMIT_FSIZE: limits.file_size, resource.RLIMIT_CORE: 0}
    for kind, limit in wanted.items():
        with contextlib.suppress(ValueError):  # the machine's own limit is lower already
            resource.setrlimit(kind, (limit, limit))


def watch_parent() -> None:
    """Waits for fuzzgen's pipe to close, then interrupts the main thread, even during a case or a build."""
    poller = select.poll()
    poller.register(sys.stdin, 0)
    poller.poll()
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)


def exit_if_orphaned(*_: object) -> None:
    """Exits if fuzzgen's pipe has closed. The signal alone is not enough, since a program may send it too."""
    poller = select.poll()
    poller.register(sys.stdin, 0)
    if poller.poll(0):
        sys.exit()


def serve(config: InitRequest, scratch: bytes) -> None:
    if hasattr(libc, "prctl"):
        libc.prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    for number in SURVIVED_SIGNALS:
        signal.signal(number, exit_if_orphaned)
    threading.Thread(target=watch_parent, daemon=True).start()
    if config.limits:
        set_limits(config.limits)
    if config.cpus and hasattr(os, "sched_setaffinity"):
        allowed = sorted(os.sched_getaffinity(0))
        first = time.monotonic_ns() // 1000 % len(allowed)  # arbitrary, to spread the workers over the CPUs
        os.sched_setaffinity(0, (allowed * 2)[first:][: config.cpus])
        with contextlib.suppress(OSError):  # so that a program may pin its threads to the CPUs that it is shown
            skip_call("sched_setaffinity")
    server = WorkerServer(config, scratch)
    send(sys.stdout.buffer, os.fsdecode(scratch))
    while True:
        send(sys.stdout.buffer, server.answer(receive(sys.stdin.buffer)))


def fork_from_init() -> None:
    """Returns in a child of process 1. On a grader a program's parent is not init, and some programs check that.

    Process 1 stays behind, resumes the child if a program stops it, and ends the sandbox when the child ends.
    """
    child = os.fork()
    if not child:
        return
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    while True:
        _, status = os.waitpid(child, os.WUNTRACED)
        if not os.WIFSTOPPED(status):
            break
        os.kill(child, signal.SIGCONT)
    if os.WIFSIGNALED(status):
        print(PARENT_KILLED, file=sys.stderr, flush=True)
    os._exit(1 if status else 0)


def main() -> None:
    global has_own_pid_namespace
    os.umask(UMASK)
    if hasattr(libc, "prctl"):
        libc.prctl(PR_SET_DUMPABLE, 0, 0, 0, 0)  # keeps programs away from the worker's memory and pipes
    has_own_pid_namespace = os.getpid() == 1
    if has_own_pid_namespace:
        fork_from_init()
    with contextlib.suppress(EOFError, BrokenPipeError):
        config = receive(sys.stdin.buffer)
        scratch = os.fsencode(os.path.realpath(config.scratch or tempfile.mkdtemp(prefix="fuzzgen-")))
        try:
            serve(config, scratch)
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            kill_descendants()
            empty(scratch, but=mount_points(scratch))
            if config.scratch is None:
                os.rmdir(scratch)
