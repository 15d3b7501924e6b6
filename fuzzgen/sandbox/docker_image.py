"""The image that workers run in: a base, and on top of it what a task's build, the worker and triage need."""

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
RECIPE = Path(__file__).with_suffix(".Dockerfile")
LOG_LINES = 15

# PROGRAM=PACKAGE, by `SystemRequirements.compiler`. All of them link with gcc, and a task's own image brings its own.
_C = "gcc=build-essential g++=build-essential make=build-essential"
COMPILERS = {
    "gcc": _C,
    "clang": f"{_C} clang=clang clang=libclang-rt-dev llvm-cov=llvm",
    "rust": f"{_C} cargo=cargo cargo=libclang-rt-dev cargo=llvm",
    "go": f"{_C} go=golang-go",
}


def default_base() -> str:
    return os.environ.get("FUZZGEN_IMAGE") or DEFAULT_BASE


def derive_image(client: DockerClient, needs: SystemRequirements, cache: Path, say: Callable[[str], None]) -> Image:
    """Builds the image, unless the engine has one of the same base and recipe. Safe to call twice at once."""
    name = needs.image or default_base()
    compilers = COMPILERS[needs.compiler] if needs.compiler and not needs.image else ""
    packages = " ".join(sorted(set(needs.packages)))
    arguments = {"BASE": str(_base(client, name, say).id), "COMPILERS": compilers, "PACKAGES": packages}
    recipe = RECIPE.read_bytes()
    digest = hashlib.sha256(recipe + repr(arguments).encode()).hexdigest()[:16]
    tag = f"fuzzgen-sandbox:{digest}"
    with FileLock(cache / f"{digest}.lock"):
        try:
            return client.images.get(tag)
        except ImageNotFound:
            say(f"adding packages to the image {printable(name)}, which takes a few minutes the first time")
        try:  # On the host's network, as builds are: a VPN or a firewall often cuts off Docker's bridge.
            return client.images.build(
                fileobj=io.BytesIO(recipe), tag=tag, buildargs=arguments, network_mode="host", rm=True, forcerm=True
            )[0]
        except BuildError as error:
            log = "".join(str(dict(entry).get("stream", "")) for entry in error.build_log)
            end = printable("\n".join(log.splitlines()[-LOG_LINES:]), keep="\n\t")
            raise InputError(f"cannot add packages to the image {printable(name)}:\n{end or error.msg}") from error


def _base(client: DockerClient, name: str, say: Callable[[str], None]) -> Image:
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
