"""The long-lived process inside a sandbox: it replays cases and runs tools, and leaves nothing behind after either.

It needs only the standard library of Python 3.10, and ends when the pipe from fuzzgen closes.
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

PR_SET_DUMPABLE, PR_SET_CHILD_SUBREAPER, ADDR_NO_RANDOMIZE = 4, 36, 0x40000
MAX_TRACE = 8 << 20
# "?" lets strace pass over a call that this architecture lacks.
TRACED_CALLS = (
    "%file,%network,%ipc,%process,mmap,mremap,fchdir,fchmod,fchown,fsetxattr,ptrace,process_vm_writev,"
    "setpriority,prlimit64,sethostname,setdomainname,settimeofday,clock_settime,adjtimex,clock_adjtime,reboot,syslog,"
    "init_module,finit_module,delete_module,kexec_load,add_key,keyctl,bpf,setns,mq_open,?io_uring_setup"
)

STAGES = {1: Stage}  # by suite format

libc = ctypes.CDLL(None)


class Desk:
    """A worker's scratch folder, and the requests that it serves from there."""

    def __init__(self, settle: InitRequest, scratch: bytes) -> None:
        self.settle, self.scratch = settle, scratch
        self.counters, self.trace = scratch + b"/counters", scratch + b"/trace"
        empty(scratch)
        os.mkdir(self.counters)
        os.mkdir(scratch + b"/case")
        self.stage = Stage(scratch + b"/case", settle.assets, settle.order)

    def replay(self, request: ReplayRequest) -> list[Run]:
        root = self.scratch + b"/" + request.folder.encode()
        if root != self.stage.root:
            os.renames(self.stage.root, root)
            self.stage.root = root
        if hasattr(libc, "personality"):
            libc.personality(ADDR_NO_RANDOMIZE if request.fixed_addresses else 0)
        program = request.program
        if request.trace:
            program = replace(program, launcher=tuple(map(os.fsencode, tracer(request, os.fsdecode(self.trace)))))
        runs: list[Run] = []
        for case in request.cases:
            if request.fresh or type(self.stage) is not STAGES[request.format]:
                self.stage = STAGES[request.format](root, self.settle.assets, self.settle.order)
            started = time.perf_counter()
            observation = self.stage.run(case, program)
            seconds, lingered = time.perf_counter() - started, kill_descendants()
            for folder in self.settle.shared_folders:
                empty(folder.encode())
            counters = {} if request.accumulate and len(runs) + 1 < len(request.cases) else take_files(self.counters)
            runs.append(Run(observation, seconds, counters, self._take_trace() if request.trace else b"", lingered))
        return runs

    def _take_trace(self) -> bytes:
        """The trace, or nothing if strace failed or wrote more than can be judged."""
        try:
            with open(self.trace, "rb") as file:
                os.unlink(self.trace)
                trace = file.read(MAX_TRACE)
        except OSError:
            return b""
        return trace if len(trace) < MAX_TRACE else b""


def tracer(request: ReplayRequest, log: str) -> list[str]:
    """A launcher that runs a step under strace. Bash sets argv[0], which strace learned to do only in 6.5."""
    strace, bash = (shutil.which(name, path=BASE_ENV[b"PATH"].decode()) or name for name in ("strace", "bash"))
    style = [
        "-y",
        "-xx",
        "-s1024",
        "--quiet=all",
        "--signal=none",
        "--status=!detached",
        "--verbose=connect,bind,sendto,openat2",
    ]
    watch = [f"--trace={TRACED_CALLS}"]
    if request.hidden:
        watch = ["--trace=%file", "--inject=%file:error=ENOENT", *(f"-P{path}" for path in request.hidden)]
    # Without these, bash would load a locale and look up the user, which doubles the cost of a short trace.
    taken = {*request.program.env, *(name for case in request.cases for step in case.steps for name in step.env)}
    lent = [name for name in ("LC_ALL", "SHELL") if name.encode() not in taken]
    script = f'export -n _ {" ".join(lent)}; exec -a "$0" "$@"'
    return [
        strace,
        "-f",
        "--seccomp-bpf",
        *style,
        *watch,
        *(f"-E{name}=C" for name in lent),
        "-Ao",
        log,
        bash,
        "-pc",
        script,
    ]


def take_files(folder: bytes, prefix: str = "") -> dict[str, bytes]:
    """Reads and removes the files below a folder. Subfolders stay, as the next run would only make them again."""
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
    """Says whether any was alive. Orphans become the worker's children, so a worker with no child has no descendant."""
    found = False
    with contextlib.suppress(ChildProcessError):
        while True:
            if os.waitpid(-1, os.WNOHANG)[0]:
                continue
            found = True
            for pid in [-1] if os.getpid() == 1 else children():  # as a namespace's init, -1 outruns a fork bomb
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            time.sleep(0.001)
    return found


def children() -> list[int]:
    pids = []
    for path in glob.glob("/proc/[0-9]*/stat"):
        with contextlib.suppress(OSError, IndexError), open(path, "rb") as file:
            if int(file.read().rpartition(b")")[2].split()[1]) == os.getpid():
                pids.append(int(path.split("/")[2]))
    return pids


def impose(limits: Limits) -> None:
    """All but the limit on processes, which is the sandbox's to set: RLIMIT_NPROC may count the user's others too."""
    wanted = {resource.RLIMIT_DATA: limits.memory, resource.RLIMIT_FSIZE: limits.file_size, resource.RLIMIT_CORE: 0}
    for kind, limit in wanted.items():
        with contextlib.suppress(ValueError):  # the machine's own limit is lower already
            resource.setrlimit(kind, (limit, limit))


def leave_with_parent() -> None:
    """Interrupts the main thread once fuzzgen has gone, even in the middle of a case or a build."""
    hang_up = select.poll()
    hang_up.register(sys.stdin, 0)
    hang_up.poll()
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)


def end_if_orphaned(*_: object) -> None:
    """A program may send the worker SIGTERM too, so the signal alone proves nothing."""
    hang_up = select.poll()
    hang_up.register(sys.stdin, 0)
    if hang_up.poll(0):
        sys.exit()


def serve(settle: InitRequest, scratch: bytes) -> None:
    if hasattr(libc, "prctl"):
        libc.prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        libc.prctl(PR_SET_DUMPABLE, 0, 0, 0, 0)  # keeps programs away from the worker's memory and pipes
    signal.signal(signal.SIGINT, end_if_orphaned)
    signal.signal(signal.SIGTERM, end_if_orphaned)
    threading.Thread(target=leave_with_parent, daemon=True).start()
    if settle.limits:
        impose(settle.limits)
    if settle.cpus and hasattr(os, "sched_setaffinity"):
        allowed = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(0, (allowed * 2)[time.monotonic_ns() // 1000 % len(allowed) :][: settle.cpus])
    desk = Desk(settle, scratch)
    send(sys.stdout.buffer, os.fsdecode(scratch))
    while True:
        request = receive(sys.stdin.buffer)
        send(sys.stdout.buffer, run_tool(request) if isinstance(request, Command) else desk.replay(request))


def main() -> None:
    os.umask(UMASK)
    with contextlib.suppress(EOFError, BrokenPipeError):
        settle = receive(sys.stdin.buffer)
        scratch = os.fsencode(os.path.realpath(settle.scratch or tempfile.mkdtemp(prefix="fuzzgen-")))
        try:
            serve(settle, scratch)
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            kill_descendants()
            empty(scratch)
            if settle.scratch is None:
                os.rmdir(scratch)
