"""Bubblewrap: the host's programs and libraries, read-only, in namespaces of their own."""

import os
import resource
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from fuzzgen.errors import InputError
from fuzzgen.sandbox.spec import (
    HOST_PYTHON,
    NOBODY,
    SCRATCH,
    SHARED_FOLDERS,
    TMPFS_SIZE,
    WORKER_ARGS,
    ChildProcess,
    Connection,
    Mount,
    SandboxSpec,
    give_to_nobody,
)

SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32")
# The parts of /etc that compilers and common libraries consult, none of which holds a secret.
SETTINGS = (
    *("alternatives", "ld.so.*", "nsswitch.conf", "os-release", "debian_version", "localtime", "locale.alias"),
    *("terminfo", "inputrc", "magic*", "mime.types", "fonts", "perl", "python3*", "tcltk", "ssl/certs", "ssl/*.cnf"),
)
NETWORK_SETTINGS = ("resolv.conf", "hosts", "services", "protocols", "gai.conf", "ca-certificates", "pki/tls/certs")
ROOT_POWERS = ("CAP_DAC_OVERRIDE", "CAP_DAC_READ_SEARCH", "CAP_FOWNER")  # over the room's own files, and no others


class Bubblewrap:
    name = "bwrap"
    isolates = True
    uses_host = True
    system = "host"
    python = HOST_PYTHON
    environment: dict[str, str] = {}

    def __init__(self) -> None:
        if not (bwrap := shutil.which("bwrap")):
            raise InputError("bubblewrap is not installed (apt-get install bubblewrap)")
        self._bwrap = bwrap
        usage = subprocess.run([bwrap, "--help"], capture_output=True, check=False).stdout
        self._size = ["--size", str(TMPFS_SIZE)] if b"--size" in usage else []  # new in 0.7

    def locate(self, mount: Mount) -> str:
        return mount.target

    def connect(self, room: SandboxSpec) -> Connection:
        mounts = [*_python(), *room.mounts]
        outer: list[str] = []
        if os.geteuid() == 0 == os.stat(os.devnull).st_uid:  # in a rootless container, root is an ordinary user
            outer, mounts = self._as_nobody(room, mounts)
        files = {path: _readable(text) for path, text in room.system_files().items()}
        try:
            argv = [*outer, self._bwrap, *self._options(room, mounts, files), *_limited(room)]
            return ChildProcess(argv, pass_fds=list(files.values()))
        finally:
            for descriptor in files.values():
                os.close(descriptor)

    def _options(self, room: SandboxSpec, mounts: list[Mount], files: dict[str, int]) -> Iterator[str]:
        yield from ("--unshare-all", "--unshare-user", "--as-pid-1", "--hostname", room.hostname)
        yield from ("--uid", str(room.user), "--gid", str(room.user), "--cap-drop", "ALL")
        for power in ROOT_POWERS if room.user == 0 else ():
            yield from ("--cap-add", power)
        if room.network:
            yield "--share-net"
        yield from _system(room)
        for target, descriptor in files.items():
            yield from ("--perms", "0644", "--file", str(descriptor), target)
        yield from ("--proc", "/proc", "--dev", "/dev")
        for folder in (*SHARED_FOLDERS, SCRATCH):
            yield from (*self._size, "--tmpfs", folder)
        for mount in mounts:
            yield from ("--bind" if mount.writable else "--ro-bind", str(mount.source), mount.target)
        yield from ("--remount-ro", "/dev", "--remount-ro", "/", "--chdir", "/")

    def _as_nobody(self, room: SandboxSpec, mounts: list[Mount]) -> tuple[list[str], list[Mount]]:
        """A user namespace that root makes still owns root's files and /dev/null, so root steps down first.

        An outer bubblewrap gathers the mounts where `nobody` can reach them, as they may lie in root's home.
        It does not bind all of /, which fails if any mount below goes away meanwhile, as a container's do.
        """
        outer = [self._bwrap, *_system(room), "--bind", "/proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]
        outer += _shown(Path(self._bwrap))
        gathered = [Mount(Path(f"/tmp/{number}"), mount.target, mount.writable) for number, mount in enumerate(mounts)]
        for mount, place in zip(mounts, gathered, strict=True):
            outer += ["--bind" if mount.writable else "--ro-bind", str(mount.source), str(place.source)]
        give_to_nobody(mounts)
        return [*outer, "setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"], gathered


def _system(room: SandboxSpec) -> Iterator[str]:
    """The options that show the host's programs, libraries and settings."""
    for path in map(Path, SYSTEM):
        if path.is_symlink():
            yield from ("--symlink", os.readlink(path), str(path))
        else:
            yield from ("--ro-bind-try", str(path), str(path))
    for pattern in SETTINGS + (NETWORK_SETTINGS if room.network else ()):
        for path in Path("/etc").glob(pattern):
            yield from _shown(path)


def _shown(path: Path) -> tuple[str, ...]:
    """The folders that a bind makes for itself are closed to other users."""
    return "--dir", str(path.parent), "--ro-bind-try", str(path), str(path)


def _limited(room: SandboxSpec) -> list[str]:
    """The worker's command. Its limit on processes is set inside the user namespace, where only the room's count."""
    most, ceiling = room.limits.processes, resource.getrlimit(resource.RLIMIT_NPROC)[1]
    if ceiling != resource.RLIM_INFINITY:
        most = min(most, ceiling)
    return ["prlimit", f"--nproc={most}", HOST_PYTHON, *WORKER_ARGS]


def _python() -> list[Mount]:
    """The interpreter that the worker runs on, where it is not part of the system."""
    prefix = Path(sys.base_prefix).resolve()
    if prefix.is_relative_to("/usr"):
        return []
    return [Mount(path, str(path)) for path in (Path(HOST_PYTHON), prefix / sys.platlibdir)]


def _readable(text: str) -> int:
    reading, writing = os.pipe()
    with open(writing, "w") as pipe:
        pipe.write(text)
    return reading
