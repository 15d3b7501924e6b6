"""The bubblewrap sandbox, which mounts the host's programs and libraries read-only in new namespaces."""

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
    chown_to_nobody,
)

SYSTEM_FOLDERS = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32")
# The parts of /etc that compilers and common libraries consult, none of which holds a secret.
ETC_FILES = (
    *("alternatives", "ld.so.*", "nsswitch.conf", "os-release", "debian_version", "localtime", "locale.alias"),
    *("terminfo", "inputrc", "magic*", "mime.types", "fonts", "perl", "python3*", "tcltk", "ssl/certs", "ssl/*.cnf"),
    *("java", "java-*", "maven/m2.conf", "maven/logging"),
)
NETWORK_ETC_FILES = ("resolv.conf", "hosts", "services", "protocols", "gai.conf", "ca-certificates", "pki/tls/certs")
ROOT_CAPABILITIES = ("CAP_DAC_OVERRIDE", "CAP_DAC_READ_SEARCH", "CAP_FOWNER")  # only over the sandbox's own files


class Bubblewrap:
    name = "bwrap"
    isolates = True
    uses_host = True
    system = "host"
    python = HOST_PYTHON
    environment: dict[str, str] = {}

    def __init__(self) -> None:
        bwrap = shutil.which("bwrap")
        if not bwrap:
            raise InputError("bubblewrap is not installed (apt-get install bubblewrap)")
        self._bwrap = bwrap
        usage = subprocess.run([bwrap, "--help"], capture_output=True, check=False).stdout
        self._size_option = ["--size", str(TMPFS_SIZE)] if b"--size" in usage else []  # new in 0.7

    def locate(self, mount: Mount) -> str:
        return mount.target

    def connect(self, spec: SandboxSpec) -> Connection:
        mounts = [*_python_mounts(), *spec.mounts]
        outer: list[str] = []
        if os.geteuid() == 0 == os.stat(os.devnull).st_uid:  # in a rootless container, root is an ordinary user
            outer, mounts = self._as_nobody(spec, mounts)
        files = {path: _pipe_with(text) for path, text in spec.system_files().items()}
        try:
            argv = [*outer, self._bwrap, *self._options(spec, mounts, files), *_worker_command(spec)]
            return ChildProcess(argv, pass_fds=list(files.values()))
        finally:
            for descriptor in files.values():
                os.close(descriptor)

    def _options(self, spec: SandboxSpec, mounts: list[Mount], files: dict[str, int]) -> Iterator[str]:
        yield from ("--unshare-all", "--unshare-user", "--as-pid-1", "--hostname", spec.hostname)
        yield from ("--uid", str(spec.user), "--gid", str(spec.user), "--cap-drop", "ALL")
        for capability in ROOT_CAPABILITIES if spec.user == 0 else ():
            yield from ("--cap-add", capability)
        if spec.network:
            yield "--share-net"
        yield from _system_options(spec)
        for target, descriptor in files.items():
            yield from ("--perms", "0644", "--file", str(descriptor), target)
        yield from ("--proc", "/proc", "--dev", "/dev")
        for folder in SHARED_FOLDERS:
            yield from ("--perms", "1777", *self._size_option, "--tmpfs", folder)
        yield from (*self._size_option, "--tmpfs", SCRATCH)
        holders = _holders(mounts)
        for mount in (mount for mount in mounts if mount.target == SCRATCH):
            yield from _bind(mount)
        for folder in holders:
            yield from ("--tmpfs", folder)
        for mount in (mount for mount in mounts if mount.target != SCRATCH):
            yield from _bind(mount)
        for folder in (*holders, "/dev", "/"):
            yield from ("--remount-ro", folder)
        yield from ("--chdir", "/")

    def _as_nobody(self, spec: SandboxSpec, mounts: list[Mount]) -> tuple[list[str], list[Mount]]:
        """Returns the command prefix and the mounts with which root starts the sandbox as `nobody`.

        A user namespace that root creates still owns root's files and /dev/null, so root drops its privileges first. An
        outer bubblewrap binds the mounts where `nobody` can reach them, as they may be in root's home. It does not bind
        all of /, which fails if any mount below it disappears meanwhile, as a container's mounts do.
        """
        outer = [self._bwrap, *_system_options(spec), "--bind", "/proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]
        outer += _read_only_bind(Path(self._bwrap))
        rebound = [Mount(Path(f"/tmp/{number}"), mount.target, mount.writable) for number, mount in enumerate(mounts)]
        for mount, inner in zip(mounts, rebound, strict=True):
            outer += ["--bind" if mount.writable else "--ro-bind", str(mount.source), str(inner.source)]
        chown_to_nobody(mounts)
        return [*outer, "setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"], rebound


def _bind(mount: Mount) -> tuple[str, ...]:
    return "--bind" if mount.writable else "--ro-bind", str(mount.source), mount.target


def _holders(mounts: list[Mount]) -> list[str]:
    """Returns the entries of the writable folders that have mounts below them, as for a Python under /tmp.

    Each becomes a read-only mount of its own, which programs cannot change and the worker does not try to remove.
    """
    writable = set(map(Path, (*SHARED_FOLDERS, SCRATCH)))
    parents = {parent for mount in mounts for parent in Path(mount.target).parents if parent.parent in writable}
    return sorted({str(parent) for parent in parents} - {mount.target for mount in mounts})


def _system_options(spec: SandboxSpec) -> Iterator[str]:
    """Yields the options that mount the host's programs, libraries and configuration files."""
    for path in map(Path, SYSTEM_FOLDERS):
        if path.is_symlink():
            yield from ("--symlink", os.readlink(path), str(path))
        else:
            yield from ("--ro-bind-try", str(path), str(path))
    for pattern in ETC_FILES + (NETWORK_ETC_FILES if spec.network else ()):
        for path in Path("/etc").glob(pattern):
            yield from _read_only_bind(path)


def _read_only_bind(path: Path) -> tuple[str, ...]:
    """Returns the options that mount a path read-only.

    The parent is created explicitly, because folders that a bind creates implicitly are closed to other users.
    """
    return "--dir", str(path.parent), "--ro-bind-try", str(path), str(path)


def _worker_command(spec: SandboxSpec) -> list[str]:
    """Returns the worker's command line.

    The process limit is set inside the user namespace, so that it counts only the sandbox's processes.
    """
    max_processes = spec.limits.processes
    hard_limit = resource.getrlimit(resource.RLIMIT_NPROC)[1]
    if hard_limit != resource.RLIM_INFINITY:
        max_processes = min(max_processes, hard_limit)
    return ["prlimit", f"--nproc={max_processes}", HOST_PYTHON, *WORKER_ARGS]


def _python_mounts() -> list[Mount]:
    """Returns the mounts for the worker's interpreter, or none if it is installed under /usr."""
    prefix = Path(sys.base_prefix).resolve()
    if prefix.is_relative_to("/usr"):
        return []
    return [Mount(path, str(path)) for path in (Path(HOST_PYTHON), prefix / sys.platlibdir)]


def _pipe_with(text: str) -> int:
    """Returns a file descriptor from which `text` can be read."""
    read_end, write_end = os.pipe()
    with open(write_end, "w") as pipe:
        pipe.write(text)
    return read_end
