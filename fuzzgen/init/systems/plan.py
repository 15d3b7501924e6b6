"""The interface between `init` and a build system."""

import re
from dataclasses import dataclass

from fuzzgen.init.project import RelativePath


@dataclass(frozen=True)
class BuildTarget:
    """A program that a project's own files declare."""

    executable: RelativePath
    source_folder: RelativePath  # the folder of its source
    command: str


@dataclass(frozen=True)
class Plan:
    """A way to build a project: either known `targets`, or a `command` whose programs a trial build must discover."""

    system: str
    language: str
    targets: tuple[BuildTarget, ...] = ()
    command: str = ""
    ignores_errors: bool = False  # if so, the command counts only if it builds the right program
    packages: tuple[str, ...] = ()  # the build system's own
    variant: str = ""  # distinguishes it from an earlier plan of the same system
    only_after: re.Pattern[str] | None = None  # if given, it is tried only if the output of a failed plan matches
