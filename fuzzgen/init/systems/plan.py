"""The seam between `init` and a build system."""

from dataclasses import dataclass

from fuzzgen.init.project import Name


@dataclass(frozen=True)
class BuildTarget:
    """A program that a project's own files declare."""

    executable: Name
    home: Name  # the folder of its source
    command: str


@dataclass(frozen=True)
class Plan:
    """A way to build: either `targets`, or a `command` of which only a rehearsal can tell what it makes."""

    system: str
    language: str
    targets: tuple[BuildTarget, ...] = ()
    command: str = ""
    tolerant: bool = False  # whether the command ignores failures, so that only the right program proves it
    packages: tuple[str, ...] = ()  # the build system's own
    variant: str = ""  # what tells it from an earlier plan of the same system
