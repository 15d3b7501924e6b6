"""Builds the workers' image: a base image plus the packages that the build, the worker and triage need."""

import hashlib
import io
import os
from collections.abc import Callable
from pathlib import Path

from docker import DockerClient
from docker.errors import APIError, BuildError, ImageNotFound
from docker.models.images import Image
from filelock import FileLock

from fuzzgen.errors import InputError
from fuzzgen.harness import printable
from fuzzgen.sandbox.spec import SystemRequirements

DEFAULT_BASE = "debian:trixie-slim"  # the first Debian whose Go can build with coverage
DOCKERFILE = Path(__file__).with_suffix(".Dockerfile")
LOG_LINES = 15

# PROGRAM=PACKAGE, by `SystemRequirements.compiler`. All of them link with gcc, and may ask git for a version.
# A task's own image brings its own.
_C_TOOLS = "gcc=build-essential g++=build-essential make=build-essential git=git"
COMPILERS = {
    "gcc": _C_TOOLS,
    "clang": f"{_C_TOOLS} clang=clang clang=libclang-rt-dev llvm-cov=llvm",
    "rust": f"{_C_TOOLS} cargo=cargo cargo=libclang-rt-dev cargo=llvm",
    "go": f"{_C_TOOLS} go=golang-go",
}


def default_base() -> str:
    return os.environ.get("FUZZGEN_IMAGE") or DEFAULT_BASE


def derive_image(
    client: DockerClient, requirements: SystemRequirements, cache: Path, say: Callable[[str], None]
) -> Image:
    """Returns the image, and builds it unless one with the same base and Dockerfile exists.

    Concurrent calls are safe.
    """
    name = requirements.image or default_base()
    compilers = COMPILERS[requirements.compiler] if requirements.compiler and not requirements.image else ""
    packages = " ".join(sorted(set(requirements.packages)))
    arguments = {"BASE": str(_get_or_pull(client, name, say).id), "COMPILERS": compilers, "PACKAGES": packages}
    dockerfile = DOCKERFILE.read_bytes()
    digest = hashlib.sha256(dockerfile + repr(arguments).encode()).hexdigest()[:16]
    tag = f"fuzzgen-sandbox:{digest}"
    with FileLock(cache / f"{digest}.lock"):
        try:
            return client.images.get(tag)
        except ImageNotFound:
            say(f"adding packages to the image {printable(name)}, which takes a few minutes the first time")
        try:  # On the host's network, as builds are: a VPN or a firewall often cuts off Docker's bridge.
            return client.images.build(
                fileobj=io.BytesIO(dockerfile), tag=tag, buildargs=arguments, network_mode="host", rm=True, forcerm=True
            )[0]
        except BuildError as error:
            log = "".join(str(dict(entry).get("stream", "")) for entry in error.build_log)
            tail = printable("\n".join(log.splitlines()[-LOG_LINES:]), keep="\n\t")
            raise InputError(f"cannot add packages to the image {printable(name)}:\n{tail or error.msg}") from error


def _get_or_pull(client: DockerClient, name: str, say: Callable[[str], None]) -> Image:
    try:
        try:
            return client.images.get(name)
        except ImageNotFound:
            say(f"pulling the image {printable(name)}")
            return client.images.pull(name)
    except APIError as error:
        raise InputError(
            f"Docker has no image {printable(name)}, and cannot pull it ({error.explanation}). "
            "Pull or build it, or name another in build.image or, for a task without one, in FUZZGEN_IMAGE"
        ) from error
