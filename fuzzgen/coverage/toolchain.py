"""The interface between a build and its toolchain."""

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
class BuildContext:
    """The settings of one build, with its folders as the compiler sees them."""

    instrumented: bool
    build_time: datetime  # the fixed date and time that the build sees
    root: str
    cache: str  # for dependencies and the compiler's own cache
    counters: str  # for the instrumented programs that the build itself runs
    threaded: bool  # whether the program may start threads
    filled: bool = False  # whether uninitialized variables are filled with a pattern


@dataclass(frozen=True)
class Recipe:
    """The shims, variables and scripts that a toolchain adds to the task's build command."""

    shims: Mapping[str, str] = field(default_factory=dict)  # scripts that come first on PATH, by name
    env: Mapping[str, str] = field(default_factory=dict)
    offline: Mapping[str, str] = field(default_factory=dict)  # more variables, for when there is no network
    epilogue: str | None = None  # a command that follows a successful build, in its root
    primer: str = ""  # a script that fills the cache with what any build needs, from an empty folder
    prologue: str | None = None  # a script that precedes the build, and writes only to the cache


@dataclass(frozen=True)
class InstrumentedBuild:
    """A finished instrumented build."""

    sandbox: Sandbox
    tree: Mount  # read-only, and mounted where it was built. No symlink leads out of it.
    executable: Path
    store: Path  # the folder for calibration results, which lasts as long as the build
    coverage: CoverageSettings

    @property
    def root(self) -> str:
        """The tree's path as the compiler saw it."""
        return self.sandbox.locate(self.tree)


class Toolchain(Protocol):
    """The compilers of one sandbox. The constructor raises InputError if they are missing."""

    version: str  # such as "gcc 12.2.0"
    mounts: tuple[Mount, ...]  # what a build needs beyond the system's own programs
    supports_auto_init: bool  # whether a filled build is possible, and can expose reads of uninitialized memory

    def fetch(self, command: str, source: Path) -> str | None:
        """Returns a script that downloads the build command's dependencies into the cache. It gets the network."""
        ...

    def vendor(self, command: str, source: Path) -> str | None:
        """Returns a script that copies the dependencies into the source, so that it builds anywhere offline."""
        ...

    def recipe(self, context: BuildContext) -> Recipe: ...

    def calibrate(self, build: InstrumentedBuild) -> None:
        """Does the slow analysis that reading coverage needs, once for a build, and saves it in `build.store`."""
        ...

    def reader(self, build: InstrumentedBuild, say: Callable[[str], None]) -> CoverageReader:
        """Returns the coverage reader of a calibrated build. This is fast."""
        ...


def in_each_project(script: str, manifest: str, command: str, source: Path) -> str | None:
    """Returns a script that runs `script` beside each manifest that the build command may use.

    Those are the one at the root and any in a folder that the command names.
    """
    folders = sorted(path.parent.relative_to(source).as_posix() for path in source.rglob(manifest))
    used = [folder for folder in folders if folder == "." or folder in command]
    return "\n".join(f"(cd {shlex.quote(f'./{folder}')} && {script})" for folder in used or folders[:1]) or None
