"""The seam between a build and its toolchain."""

import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Protocol

from fuzzgen.coverage.model import CoverageReader
from fuzzgen.sandbox import Mount, Sandbox
from fuzzgen.task import CoverageSettings

SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"


@dataclass(frozen=True)
class Occasion:
    """One of the builds, with its folders as the compiler sees them."""

    instrumented: bool
    moment: datetime  # what the build takes the time to be
    root: str
    cache: str  # for dependencies and the compiler's own cache
    counters: str  # for the instrumented programs that the build itself runs
    threaded: bool  # whether the program may start threads
    filled: bool = False  # whether variables that the program does not set are to hold a pattern


@dataclass(frozen=True)
class Recipe:
    """What a toolchain adds to the task's build command."""

    shims: Mapping[str, str] = field(default_factory=dict)  # scripts that come first on PATH, by name
    env: Mapping[str, str] = field(default_factory=dict)
    offline: Mapping[str, str] = field(default_factory=dict)  # more variables, for when there is no network
    epilogue: str | None = None  # a command that follows a successful build, in its root
    primer: str = ""  # a script that fills the cache with what any build needs, from an empty folder


@dataclass(frozen=True)
class Site:
    """A finished instrumented build."""

    sandbox: Sandbox
    tree: Mount  # read-only, and shown where it was built. No symlink leads out of it.
    executable: Path
    store: Path  # a folder of the toolchain's own, which lasts as long as the build
    coverage: CoverageSettings

    @property
    def root(self) -> str:
        """The tree's path as the compiler saw it."""
        return self.sandbox.locate(self.tree)


class Toolchain(Protocol):
    """The compilers that one sandbox offers. Making one raises InputError if they are missing."""

    version: str  # such as "gcc 12.2.0"
    mounts: tuple[Mount, ...]  # what a build needs beyond the system's own programs
    fills: bool  # whether the language can read memory that was never set, and a filled build can show it

    def fetch(self, command: str, source: Path) -> str | None:
        """A script that puts what a build command depends on into the cache, with the network."""
        ...

    def vendor(self, command: str, source: Path) -> str | None:
        """A script that puts those dependencies into the source itself, so that it builds anywhere offline."""
        ...

    def recipe(self, occasion: Occasion) -> Recipe: ...

    def calibrate(self, site: Site) -> None:
        """Does, once for a build, all the slow work of measuring it, and keeps the result in `site.store`."""
        ...

    def reader(self, site: Site, say: Callable[[str], None]) -> CoverageReader:
        """The meter of a calibrated build, quickly."""
        ...


def in_each_project(script: str, manifest: str, command: str, source: Path) -> str | None:
    """Runs `script` beside each manifest that a build command may use: at the root, or in a folder that it names."""
    folders = sorted(path.parent.relative_to(source).as_posix() for path in source.rglob(manifest))
    used = [folder for folder in folders if folder == "." or folder in command]
    return "\n".join(f"(cd {shlex.quote(f'./{folder}')} && {script})" for folder in used or folders[:1]) or None
