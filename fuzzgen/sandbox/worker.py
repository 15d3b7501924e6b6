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
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import replace

from fuzzgen.harness.v1.replay import BASE_ENV, UMASK, Stage, empty
from fuzzgen.sandbox.messages import Command, CommandResult, InitRequest, Limits, ReplayRequest, Run, receive, send

PR_SET_DUMPABLE = 4
PR_SET_CHILD_SUBREAPER = 36
ADDR_NO_RANDOMIZE = 0x40000
MAX_TRACE_BYTES = 8 << 20
# "?" makes strace ignore a system call that this architecture lacks.
TRACED_CALLS = (
    "%file,%network,%ipc,%process,mmap,mremap,fchdir,fchmod,fchown,fsetxattr,ptrace,process_vm_writev,"
    "setpriority,prlimit64,sethostname,setdomainname,settimeofday,clock_settime,adjtimex,clock_adjtime,reboot,syslog,"
    "init_module,finit_module,delete_module,kexec_load,add_key,keyctl,bpf,setns,mq_open,?io_uring_setup"
)

STAGES = {1: Stage}  # by suite format

libc = ctypes.CDLL(None)


class WorkerServer:
    """Serves replay requests in the worker's scratch folder."""

    def __init__(self, config: InitRequest, scratch: bytes) -> None:
        self.config = config
        self.scratch = scratch
        self.counters = scratch + b"/counters"
        self.trace = scratch + b"/trace"
        empty(scratch)
        os.mkdir(self.counters)
        os.mkdir(scratch + b"/case")
        self.stage = Stage(scratch + b"/case", config.assets, config.order)

    def replay(self, request: ReplayRequest) -> list[Run]:
        root = self.scratch + b"/" + request.folder.encode()
        if root != self.stage.root:
            os.renames(self.stage.root, root)
            self.stage.root = root
        if hasattr(libc, "personality"):
            libc.personality(ADDR_NO_RANDOMIZE if request.fixed_addresses else 0)
        program = request.program
        if request.trace:
            program = replace(
                program, launcher=tuple(map(os.fsencode, strace_launcher(request, os.fsdecode(self.trace))))
            )
        runs: list[Run] = []
        for case in request.cases:
            if request.fresh or type(self.stage) is not STAGES[request.format]:
                self.stage = STAGES[request.format](root, self.config.assets, self.config.order)
            started = time.perf_counter()
            observation = self.stage.run(case, program)
            seconds = time.perf_counter() - started
            lingered = kill_descendants()
            for folder in self.config.shared_folders:
                empty(folder.encode())
            is_last = len(runs) + 1 == len(request.cases)
            counters = take_files(self.counters) if is_last or not request.accumulate else {}
            trace = self._take_trace() if request.trace else b""
            runs.append(Run(observation, seconds, counters, trace, lingered))
        return runs

    def _take_trace(self) -> bytes:
        """Reads and removes the trace. Returns b"" if strace failed, or if the trace is too large to analyse."""
        try:
            with open(self.trace, "rb") as file:
                os.unlink(self.trace)
                trace = file.read(MAX_TRACE_BYTES)
        except OSError:
            return b""
        return trace if len(trace) < MAX_TRACE_BYTES else b""


def strace_launcher(request: ReplayRequest, log: str) -> list[str]:
    """Returns the command prefix that runs a step under strace.

    Bash sets argv[0], which strace itself can do only from version 6.5.
    """
    strace, bash = (shutil.which(name, path=BASE_ENV[b"PATH"].decode()) or name for name in ("strace", "bash"))
    format_options = [
        "-y",
        "-xx",
        "-s1024",
        "--quiet=all",
        "--signal=none",
        "--status=!detached",
        "--verbose=connect,bind,sendto,openat2",
    ]
    filter_options = [f"--trace={TRACED_CALLS}"]
    if request.hidden:
        filter_options = ["--trace=%file", "--inject=%file:error=ENOENT", *(f"-P{path}" for path in request.hidden)]
    # Without these, bash would load a locale and look up the user, which doubles the cost of a short trace.
    already_set = {*request.program.env, *(name for case in request.cases for step in case.steps for name in step.env)}
    added = [name for name in ("LC_ALL", "SHELL") if name.encode() not in already_set]
    script = f'export -n _ {" ".join(added)}; exec -a "$0" "$@"'
    return [
        strace,
        "-f",
        "--seccomp-bpf",
        *format_options,
        *filter_options,
        *(f"-E{name}=C" for name in added),
        "-Ao",
        log,
        bash,
        "-pc",
        script,
    ]


def take_files(folder: bytes, prefix: str = "") -> dict[str, bytes]:
    """Reads and removes the files below a folder. Subfolders stay, as the next run would create them again."""
    files = {}
    for entry in os.scandir(folder):
        name = prefix + os.fsdecode(entry.name)
        if entry.is_dir(follow_symlinks=False):
            files.update(take_files(entry.path, name + "/"))
            continue
        if entry.is_file(follow_symlinks=False):
            with open(entry.path, "rb", buffering=0) as file:
                files[name] = file.readall()
        os.unlink(entry.path)
    return files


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
            for pid in [-1] if os.getpid() == 1 else child_pids():  # as a namespace's init, -1 outruns a fork bomb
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
        libc.prctl(PR_SET_DUMPABLE, 0, 0, 0, 0)  # keeps programs away from the worker's memory and pipes
    signal.signal(signal.SIGINT, exit_if_orphaned)
    signal.signal(signal.SIGTERM, exit_if_orphaned)
    threading.Thread(target=watch_parent, daemon=True).start()
    if config.limits:
        set_limits(config.limits)
    if config.cpus and hasattr(os, "sched_setaffinity"):
        allowed = sorted(os.sched_getaffinity(0))
        first = time.monotonic_ns() // 1000 % len(allowed)  # arbitrary, to spread the workers over the CPUs
        os.sched_setaffinity(0, (allowed * 2)[first:][: config.cpus])
    server = WorkerServer(config, scratch)
    send(sys.stdout.buffer, os.fsdecode(scratch))
    while True:
        request = receive(sys.stdin.buffer)
        send(sys.stdout.buffer, run_tool(request) if isinstance(request, Command) else server.replay(request))


def main() -> None:
    os.umask(UMASK)
    with contextlib.suppress(EOFError, BrokenPipeError):
        config = receive(sys.stdin.buffer)
        scratch = os.fsencode(os.path.realpath(config.scratch or tempfile.mkdtemp(prefix="fuzzgen-")))
        try:
            serve(config, scratch)
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            kill_descendants()
            empty(scratch)
            if config.scratch is None:
                os.rmdir(scratch)
