"""The interface to a sandbox: what a worker can access, and how it is started."""

import contextlib
import marshal
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import IO, Protocol, Self

from fuzzgen.harness import Files, Order
from fuzzgen.sandbox.messages import ForkSetup, Limits
from fuzzgen.task import Task

PACKAGE = Path(__file__).parent.parent
WORKER_PACKAGES = (
    "fuzzgen",
    "fuzzgen.harness",
    "fuzzgen.harness.v1",
    "fuzzgen.harness.v2",
    "fuzzgen.sandbox",
)  # sent empty
WORKER_MODULES = (  # each after those that it imports
    "harness.v1.replay",
    *(f"harness.v2.{name}" for name in ("styles", "grid", "display", "text_masks", "screen", "emulator", "actions")),
    *(f"harness.v2.{name}" for name in ("model", "rules", "git_objects", "repository", "ports", "http_messages")),
    *(f"harness.v2.{name}" for name in ("server", "peer", "file_actions", "activity", "terminal", "pipes", "waiting")),
    *(f"harness.v2.{name}" for name in ("surroundings", "pipe_session", "terminal_session", "replay")),
    *(f"sandbox.{name}" for name in ("messages", "folders", "ptrace", "alteration", "strace_launcher")),
    *(f"sandbox.{name}" for name in ("inotify", "fork_server", "forked_stage", "packed_file", "worker")),
)
BUILD_LIMITS = Limits(memory=32 << 30, file_size=16 << 30, processes=8192)
SCRATCH = "/scratch"  # empty and writable in every isolating sandbox; a tmpfs unless a mount covers it
SHARED_FOLDERS = ("/tmp", "/dev/shm")
TMPFS_SIZE = 1 << 30
SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"
NOBODY = 65534
LOGIN_SHELLS = {0: "/bin/bash", 4242: "/bin/dash"}  # by user. Any other has /bin/sh.
# Users and groups that most systems have. Only root's sandbox has them, so that a test cannot pin either answer.
SYSTEM_ACCOUNTS = {"daemon": 1, "bin": 2, "sys": 3, "adm": 4, "mail": 8, "www-data": 33, "users": 100, "nobody": NOBODY}

# Reads the worker's modules from standard input, so that no sandbox has to mount them.
_BOOTSTRAP = """
import marshal, os, sys, types
for name, code in marshal.load(sys.stdin.buffer):
    module = sys.modules[name] = types.ModuleType(name)
    parent, _, child = name.rpartition(".")
    module.__package__ = parent
    setattr(sys.modules.get(parent, module), child, module)
    exec(compile(code, name, "exec") if isinstance(code, bytes) else code, module.__dict__)
module.main()
os._exit(0)
"""
WORKER_ARGS = ("-I", "-S", "-B", "-X", "utf8", "-c", _BOOTSTRAP)
HOST_PYTHON = str(Path(getattr(sys, "_base_executable", sys.executable)).resolve())


@cache
def worker_modules(compiled: bool) -> bytes:
    """Returns the marshalled modules that a Python started with WORKER_ARGS reads first.

    `compiled` sends bytecode, which starts faster but can be loaded only by HOST_PYTHON.
    """
    modules: list[tuple[str, object]] = [(name, b"") for name in WORKER_PACKAGES]
    for name in WORKER_MODULES:
        loader = SourceFileLoader(f"fuzzgen.{name}", str(PACKAGE / f"{name.replace('.', '/')}.py"))
        modules.append((loader.name, loader.get_code(loader.name) if compiled else loader.get_data(loader.path)))
    return marshal.dumps(modules, marshal.version if compiled else 4)  # an image's Python may be older


@dataclass(frozen=True)
class SystemRequirements:
    """The image, packages and compiler that a sandbox must provide."""

    image: str | None = None
    packages: tuple[str, ...] = ()  # Debian's
    compiler: str | None = None  # gcc, clang, rust or go

    @classmethod
    def of(cls, task: Task) -> Self:
        build = task.build
        return cls(build.image, build.packages, task.language if task.language in ("rust", "go") else build.compiler)


@dataclass(frozen=True)
class Mount:
    """A host file or folder, and its mount point. `Sandbox.locate` gives the path at which a worker finds it."""

    source: Path
    target: str
    writable: bool = False


def chown_to_nobody(mounts: Iterable[Mount]) -> None:
    """Makes `nobody` the owner of the writable mounts, because a sandbox never writes with root's ids."""
    for mount in mounts:
        if mount.writable:
            subprocess.run(["chown", "-hR", f"{NOBODY}:{NOBODY}", "--", mount.source], check=True)


@dataclass(frozen=True)
class SandboxSpec:
    """The mounts, identity and limits of one worker's sandbox. The system's programs are always available."""

    mounts: tuple[Mount, ...] = ()
    assets: Files = field(default_factory=dict)
    order: Order = "sorted"
    user: int = 1000
    hostname: str = "fuzzgen"
    cpus: int | None = None  # None: all that the machine has
    network: bool = False
    limits: Limits = field(default_factory=Limits)
    fork_setup: ForkSetup | None = None  # for a worker that gets only `ForkRequest`s

    def system_files(self, ids: tuple[int, int] | None = None) -> dict[str, str]:
        """Returns the files from which a program reads its user, group and CPUs, by path.

        `ids` overrides the uid and gid.
        """
        user, group = ids or (self.user, self.user)
        name = "root" if self.user == 0 else f"user{self.user}"
        shell = LOGIN_SHELLS.get(self.user, "/bin/sh")
        files = {
            "/etc/passwd": f"{name}:x:{user}:{group}:{name}:/nonexistent/{name}:{shell}\n",
            "/etc/group": f"{name}:x:{group}:\n",
        }
        for account, number in SYSTEM_ACCOUNTS.items() if self.user == 0 else ():
            files["/etc/passwd"] += f"{account}:x:{number}:{number}:{account}:/nonexistent:/usr/sbin/nologin\n"
            files["/etc/group"] += f"{account}:x:{number}:\n"
        if self.cpus:
            cpus = f"0-{self.cpus - 1}\n" if self.cpus > 1 else "0\n"
            files |= {f"/sys/devices/system/cpu/{kind}": cpus for kind in ("online", "possible", "present")}
        return files


class Connection(Protocol):
    """The standard streams of a started worker."""

    requests: IO[bytes]
    replies: IO[bytes]

    def close(self) -> str:
        """Stops the worker and all its descendants. Returns what it wrote to stderr."""
        ...


class Sandbox(Protocol):
    name: str
    isolates: bool  # whether a spec's user, host name, mounts and lack of network are enforced
    uses_host: bool  # whether programs and libraries are the host's, rather than an image's
    system: str  # where programs and libraries come from: "host", or the image's id
    python: str  # the path of the interpreter that workers run on

    @property
    def environment(self) -> Mapping[str, str]:
        """The variables that the system sets for its tools. Cases never see them."""
        ...

    def locate(self, mount: Mount) -> str:
        """Returns the path at which a worker finds a mount."""
        ...

    def connect(self, spec: SandboxSpec) -> Connection:
        """Starts a Python with WORKER_ARGS, in a sandbox that is set up as `spec` says."""
        ...


def tool_environment(sandbox: Sandbox, env: Mapping[str, str]) -> dict[str, str]:
    """Merges `env` over the sandbox's variables.

    If its PATH contains SYSTEM_PATH, the sandbox's own PATH is inserted before that.
    """
    merged = {**sandbox.environment, **env}
    sandbox_path = sandbox.environment.get("PATH")
    if "PATH" in env and sandbox_path:
        merged["PATH"] = env["PATH"].replace(SYSTEM_PATH, f"{sandbox_path}:{SYSTEM_PATH}", 1)
    return merged


class ChildProcess:
    """The connection to a worker that is a local process. It has its own session, so Ctrl-C reaches only fuzzgen."""

    def __init__(self, argv: Sequence[str], pass_fds: Sequence[int] = ()) -> None:
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the worker)
        self._process = subprocess.Popen(
            argv,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            cwd="/",
            env={"PATH": SYSTEM_PATH},
            pass_fds=pass_fds,
            start_new_session=True,
        )
        assert self._process.stdin and self._process.stdout
        self.requests: IO[bytes] = self._process.stdin
        self.replies: IO[bytes] = self._process.stdout

    def close(self) -> str:
        with contextlib.suppress(OSError):
            self.requests.close()
        self.replies.close()
        try:
            self._process.wait(timeout=10)
        except subprocess.TimeoutExpired:
            os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
        with self._errors:
            self._errors.seek(0)
            return self._errors.read(4096).decode(errors="replace").strip()
