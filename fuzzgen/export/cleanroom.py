"""Assembles the cleanroom: the files that a solver is given, and the Dockerfile of the image that holds them."""

import os
import platform
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from fuzzgen.errors import FuzzgenError
from fuzzgen.export.host_files import used_by_tests
from fuzzgen.export.leaks import find_leaks
from fuzzgen.export.packages import needed_packages
from fuzzgen.export.renderer import render
from fuzzgen.harness import Entry, Files
from fuzzgen.manual import document_files
from fuzzgen.sandbox.docker_image import default_base
from fuzzgen.suite.folder import Suite
from fuzzgen.target import FuzzTarget

# A solver may choose any of the four languages.
COMPILERS = "g++=build-essential make=make cargo=cargo go=golang-go"


def cleanroom(target: FuzzTarget, folder: Path, suite: Suite, image: str, say: Callable[[str], None]) -> Files:
    """Returns a Docker build context. `folder` is the task's output folder.

    Raises FuzzgenError, naming the files, if any leaks the source or tests.
    """
    task = target.task
    build = target.build
    documents = document_files([build.source, build.tree], task.program.docs)
    workspace = {os.fsencode(name): Entry(data=path.read_bytes()) for name, path in documents} | dict(target.assets)
    if any(name.split(b"/")[0] == b"executable" for name in workspace):
        raise FuzzgenError("a document or an asset is called executable, which is the program's place in the cleanroom")
    workspace[b"executable"] = Entry(data=build.gold.read_bytes(), mode=0o711)  # Docker reads it as its owner
    _forbid_leaks(find_leaks(workspace, target, suite), "program.docs or program.assets")
    compilers = f"{COMPILERS} clang=clang" if task.build.compiler == "clang" else COMPILERS
    needed = needed_packages(target, folder, say, used_by_tests(target, suite, say))
    _forbid_leaks(_leaks_in_host_files(needed.unpackaged, target, suite), "program.reads")
    dockerfile = render(
        "Dockerfile",
        image=image,
        base=_base_image(target),
        compilers=compilers,
        packages=task.build.packages,
        needed=needed,
        host_files=bool(needed.unpackaged),
    )
    context = {b"workspace/" + name: entry for name, entry in workspace.items()}
    context |= {b"host/" + name: entry for name, entry in needed.unpackaged.items()}
    return {b"Dockerfile": dockerfile, **context}


def _forbid_leaks(leaks: Mapping[str, str], setting: str) -> None:
    if leaks:
        listing = "".join(f"  {name}: {leak}\n" for name, leak in leaks.items())
        raise FuzzgenError(f"the cleanroom would leak:\n{listing}Take these out of {setting}")


def _leaks_in_host_files(files: Files, target: FuzzTarget, suite: Suite) -> dict[str, str]:
    """A toolchain has sources, symbols and test data of its own, so only the program's source and history count."""
    leaks = find_leaks(files, replace(target, assets=files), suite) if files else {}
    return {f"/{name}": leak for name, leak in leaks.items() if leak.startswith(("source", "git history"))}


def _base_image(target: FuzzTarget) -> str:
    """Returns the image that the gold binary was built in, or else the closest to the host, with its Rust or Go."""
    if not target.sandbox.uses_host:
        return target.task.build.image or default_base()
    system = platform.freedesktop_os_release()
    version = target.build.toolchain.split()[-1]
    family = system["ID"]
    release = system.get("VERSION_CODENAME")
    debian = release if family == "debian" and release else "trixie"
    language_images = {"rust": f"rust:{version}-slim-{debian}", "go": f"golang:{version}-{debian}"}
    return language_images.get(
        target.task.language, f"ubuntu:{release}" if family == "ubuntu" else f"debian:{debian}-slim"
    )
