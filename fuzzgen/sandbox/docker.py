"""The Docker sandbox, which runs each worker in its own container of a read-only image."""

import hashlib
import json
import os
import ssl
import stat
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import docker
from docker.errors import APIError, DockerException
from platformdirs import user_cache_path
from requests import RequestException

from fuzzgen.errors import FuzzgenError, InputError
from fuzzgen.sandbox.docker_container import Container, remove_orphans
from fuzzgen.sandbox.docker_image import derive_image
from fuzzgen.sandbox.spec import (
    NOBODY,
    SCRATCH,
    SHARED_FOLDERS,
    TMPFS_SIZE,
    WORKER_ARGS,
    Connection,
    Mount,
    SandboxSpec,
    SystemRequirements,
    chown_to_nobody,
)

PYTHON = "/usr/bin/python3"
CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"
# Not DAC_READ_SEARCH: outside a user namespace, it opens any file of a mount's file system by its handle.
ROOT_CAPABILITIES = ["DAC_OVERRIDE", "FOWNER"]

# Docker's default seccomp filter forbids disabling ASLR, and hides from strace the calls that triage looks for.
# This filter denies only what no namespace isolates (the keyrings of the host's users, a virtual machine's sockets),
# and what would regain capabilities. A filter cannot read clone3's flags, so it is denied and libc falls back to clone.
_CLONE_NEWUSER = 0x10000000
_AF_VSOCK = 40
_NEW_USER = {"index": 0, "op": "SCMP_CMP_MASKED_EQ", "value": _CLONE_NEWUSER, "valueTwo": _CLONE_NEWUSER}
_VSOCK = {"index": 0, "op": "SCMP_CMP_MASKED_EQ", "value": 0xFFFFFFFF, "valueTwo": _AF_VSOCK}
_DENIED: list[dict[str, object]] = [
    {"names": ["add_key", "keyctl", "request_key", "userfaultfd", "perf_event_open"]},
    {"names": ["clone", "unshare"], "args": [_NEW_USER]},
    {"names": ["socket"], "args": [_VSOCK]},
    {"names": ["clone3"], "errnoRet": 38},  # Linux's ENOSYS, which is not macOS's
]
SECCOMP = {"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [{**rule, "action": "SCMP_ACT_ERRNO"} for rule in _DENIED]}


class Docker:
    name = "docker"
    isolates = True
    uses_host = False
    python = PYTHON

    def __init__(self, requirements: SystemRequirements, say: Callable[[str], None]) -> None:
        if os.environ.get("DOCKER_HOST", "").startswith("ssh:"):
            raise InputError("DOCKER_HOST names a remote engine, which cannot see this machine's folders")
        try:
            self._client = docker.from_env()
            engine = self._client.info()
            components = self._client.version().get("Components") or ()
        except (DockerException, RequestException) as error:
            raise InputError(
                f"no Docker engine answers ({_root_cause(error)}). "
                "Start Docker, see that `docker info` works for this user, or set DOCKER_HOST"
            ) from error
        self._rootless = "name=rootless" in engine["SecurityOptions"]
        self._is_podman = any("podman" in component["Name"].lower() for component in components)
        self._cache = user_cache_path("fuzzgen") / "docker"
        self._cache.mkdir(parents=True, exist_ok=True)
        with _translate_errors():
            remove_orphans(self._client)
            image = derive_image(self._client, requirements, self._cache, say)
        self.system = str(image.id)
        self.environment = dict(entry.partition("=")[::2] for entry in image.attrs["Config"]["Env"] or ())

    def locate(self, mount: Mount) -> str:
        return mount.target

    def connect(self, spec: SandboxSpec) -> Connection:
        mounts = [mount for mount in spec.mounts if mount.target != SCRATCH]
        # A mount on SCRATCH is replaced by a volume, which is a Linux file system even if the host has none.
        volumes = [{"Type": "volume", "Target": SCRATCH} for mount in spec.mounts if mount.target == SCRATCH]
        user, group = self._container_ids(spec, mounts)
        files = spec.system_files((user, group)) | (_trusted_certificates() if spec.network else {})
        mounts += [Mount(self._cached_file(text), target) for target, text in files.items()]
        in_memory = SHARED_FOLDERS if volumes else (*SHARED_FOLDERS, SCRATCH)
        with _translate_errors():
            return Container(
                self._client,
                image=self.system,
                entrypoint=[PYTHON, *WORKER_ARGS],
                working_dir="/",
                healthcheck={"test": ["NONE"]},
                init=False,  # the worker starts as process 1, and is its own init
                use_config_proxy=False,
                user=f"{user}:{group}",
                hostname=spec.hostname,
                network_mode="host" if spec.network else "none",
                read_only=True,
                mounts=[*volumes, *map(_bind, mounts)],
                tmpfs=dict.fromkeys(in_memory, f"exec,mode=1777,size={TMPFS_SIZE}"),
                cap_drop=["ALL"],
                cap_add=ROOT_CAPABILITIES if user == spec.user == 0 else [],
                security_opt=["no-new-privileges", f"seccomp={self._seccomp_profile()}"],
                pids_limit=spec.limits.processes,
            )

    def _seccomp_profile(self) -> str:
        """Docker takes only the profile's text, and Podman only the path of a file that holds it."""
        text = json.dumps(SECCOMP)
        return str(self._cached_file(text)) if self._is_podman else text

    def _container_ids(self, spec: SandboxSpec, mounts: list[Mount]) -> tuple[int, int]:
        """Returns the uid and gid that the container runs as.

        A container's ids are the host's. So a sandbox that writes to the host, or reads private files there, keeps its
        user name but takes the ids of the user who runs fuzzgen, who then owns all the files that it creates.
        """
        if all(not mount.writable and mount.source.stat().st_mode & stat.S_IROTH for mount in mounts):
            return spec.user, spec.user
        if self._rootless:
            return 0, 0  # a rootless engine maps these to its own user
        if os.geteuid() != 0:
            return os.geteuid(), os.getegid()
        chown_to_nobody(mounts)
        return NOBODY, NOBODY

    def _cached_file(self, text: str) -> Path:
        """Returns a cached file that contains `text`.

        It is named by its hash, so it never has to be changed or removed while a container uses it.
        """
        path = self._cache / hashlib.sha256(text.encode()).hexdigest()[:16]
        if not path.exists():
            with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=self._cache) as temporary:
                temporary.write(text)
                temporary.flush()
                os.chmod(temporary.name, 0o644)
                with suppress(FileExistsError):
                    os.link(temporary.name, path)
        return path


def _bind(mount: Mount) -> dict[str, Any]:
    """Describes a bind mount. It is not recursive, because older engines would leave submounts writable."""
    where = {"Source": str(mount.source.resolve()), "Target": mount.target}
    return {"Type": "bind", **where, "ReadOnly": not mount.writable, "BindOptions": {"NonRecursive": True}}


def _trusted_certificates() -> dict[str, str]:
    """Returns the host's CA bundle, which a sandbox on the host's network needs behind a company's proxy."""
    bundle = ssl.get_default_verify_paths().cafile
    return {CERTIFICATES: Path(bundle).read_text(errors="replace")} if bundle else {}


@contextmanager
def _translate_errors() -> Iterator[None]:
    """Converts the Docker SDK's exceptions to FuzzgenError."""
    try:
        yield
    except APIError as error:
        raise FuzzgenError(f"Docker refused: {error.explanation}") from error
    except (DockerException, RequestException) as error:
        raise FuzzgenError(f"the Docker engine no longer answers ({_root_cause(error)})") from error


def _root_cause(error: BaseException) -> str:
    while error.__context__:
        error = error.__context__
    return getattr(error, "strerror", None) or str(error)
