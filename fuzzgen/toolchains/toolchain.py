"""The seam between a build and its toolchain."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Protocol

from fuzzgen.sandbox import Mount, Sandbox
from fuzzgen.task import CoverageSettings
from fuzzgen.toolchains.coverage import Meter


@dataclass(frozen=True)
class Recipe:
    """What a toolchain adds to the task's build command."""

    shims: Mapping[str, str] = field(default_factory=dict)  # scripts that come first on PATH, by name
    env: Mapping[str, str] = field(default_factory=dict)
    fetch: str | None = None  # a command that gets dependencies into the tree beforehand, with the network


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

    def recipe(self, instrumented: bool, root: str, moment: datetime, scratch: str) -> Recipe:
        """How to build in `root` as if the time were `moment`. Programs that the build runs count into `scratch`."""
        ...

    def calibrate(self, site: Site, say: Callable[[str], None]) -> None:
        """Does, once for a build, all the slow work of measuring it, and keeps the result in `site.store`."""
        ...

    def meter(self, site: Site, say: Callable[[str], None]) -> Meter:
        """The meter of a calibrated build, quickly."""
        ...
