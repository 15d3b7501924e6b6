"""The seam between fuzzgen and a sandbox: what a worker may see, and how one is started."""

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
from fuzzgen.sandbox.messages import Limits
from fuzzgen.task import Task

PACKAGE = Path(__file__).parent.parent
WORKER_PACKAGES = ("fuzzgen", "fuzzgen.harness", "fuzzgen.harness.v1", "fuzzgen.sandbox")  # sent empty
WORKER_MODULES = ("harness.v1.replay", "sandbox.messages", "sandbox.worker")  # each after those that it imports
BUILD_LIMITS = Limits(memory=32 << 30, file_size=16 << 30, processes=8192)
SCRATCH = "/scratch"  # empty and writable in every room that isolates; in memory unless a mount covers it
SHARED_FOLDERS = ("/tmp", "/dev/shm")
TMPFS_SIZE = 1 << 30
SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"
NOBODY = 65534

# Reads the worker's modules from standard input, so that no sandbox has to mount them.
_BOOTSTRAP = """
import marshal, os, sys, types
for name, code in marshal.load(sys.stdin.buffer):
    module = sys.modules[name] = types.ModuleType(name)
    exec(compile(code, name, "exec") if isinstance(code, bytes) else code, module.__dict__)
module.main()
os._exit(0)
"""
WORKER_ARGS = ("-I", "-S", "-B", "-X", "utf8", "-c", _BOOTSTRAP)
HOST_PYTHON = str(Path(getattr(sys, "_base_executable", sys.executable)).resolve())


@cache
def worker_modules(compiled: bool) -> bytes:
    """What a Python started with WORKER_ARGS reads first. Only HOST_PYTHON can take it `compiled`, to start sooner."""
    modules: list[tuple[str, object]] = [(name, b"") for name in WORKER_PACKAGES]
    for name in WORKER_MODULES:
        loader = SourceFileLoader(f"fuzzgen.{name}", str(PACKAGE / f"{name.replace('.', '/')}.py"))
        modules.append((loader.name, loader.get_code(loader.name) if compiled else loader.get_data(loader.path)))
    return marshal.dumps(modules, 4)


@dataclass(frozen=True)
class SystemRequirements:
    """What a sandbox's system must hold."""

    image: str | None = None
    packages: tuple[str, ...] = ()  # Debian's
    compiler: str | None = None  # gcc, clang, rust or go

    @classmethod
    def of(cls, task: Task) -> Self:
        build = task.build
        return cls(build.image, build.packages, task.language if task.language in ("rust", "go") else build.compiler)


@dataclass(frozen=True)
class Mount:
    """A file or folder of the host, and where a sandbox shows it. `Sandbox.locate` says where it really is."""

    source: Path
    target: str
    writable: bool = False


def give_to_nobody(mounts: Iterable[Mount]) -> None:
    """Root never lends a room its own ids to write with, so the writable mounts must change hands."""
    for mount in mounts:
        if mount.writable:
            subprocess.run(["chown", "-hR", f"{NOBODY}:{NOBODY}", "--", mount.source], check=True)


@dataclass(frozen=True)
class SandboxSpec:
    """What one worker sees and is, beyond the system's own programs and libraries."""

    mounts: tuple[Mount, ...] = ()
    assets: Files = field(default_factory=dict)
    order: Order = "sorted"
    user: int = 1000
    hostname: str = "fuzzgen"
    cpus: int | None = None  # None: all that the machine has
    network: bool = False
    limits: Limits = field(default_factory=Limits)

    def system_files(self, ids: tuple[int, int] | None = None) -> dict[str, str]:
        """The files through which a program learns who and where it is. `ids` stand in for the user's own."""
        user, group = ids or (self.user, self.user)
        name = "root" if self.user == 0 else f"user{self.user}"
        files = {
            "/etc/passwd": f"{name}:x:{user}:{group}:{name}:/nonexistent/{name}:/bin/sh\n",
            "/etc/group": f"{name}:x:{group}:\n",
        }
        if self.cpus:
            cpus = f"0-{self.cpus - 1}\n" if self.cpus > 1 else "0\n"
            files |= {f"/sys/devices/system/cpu/{kind}": cpus for kind in ("online", "possible", "present")}
        return files


class Connection(Protocol):
    """The standard streams of a started worker."""

    requests: IO[bytes]
    replies: IO[bytes]

    def close(self) -> str:
        """Ends the worker and all that it started. Returns what it wrote to stderr."""
        ...


class Sandbox(Protocol):
    name: str
    isolates: bool  # whether rooms hold: their user, host name, mounts and lack of network
    uses_host: bool  # whether programs and libraries are the host's, rather than an image's
    system: str  # whose they are: "host", or the image's id
    python: str  # the path of the interpreter that workers run on

    @property
    def environment(self) -> Mapping[str, str]:
        """The variables that the system sets for its tools. Cases never see them."""
        ...

    def locate(self, mount: Mount) -> str:
        """Where a worker finds a mount."""
        ...

    def connect(self, room: SandboxSpec) -> Connection:
        """Starts a Python with WORKER_ARGS in the room."""
        ...


def tool_environment(sandbox: Sandbox, env: Mapping[str, str]) -> dict[str, str]:
    """`env` on top of the sandbox's own variables. Where its PATH holds SYSTEM_PATH, the sandbox's PATH goes first."""
    merged = {**sandbox.environment, **env}
    if "PATH" in env and (own := sandbox.environment.get("PATH")):
        merged["PATH"] = env["PATH"].replace(SYSTEM_PATH, f"{own}:{SYSTEM_PATH}", 1)
    return merged


class ChildProcess:
    """A worker that is a process of this machine. It has a session of its own, so Ctrl-C reaches only fuzzgen."""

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
