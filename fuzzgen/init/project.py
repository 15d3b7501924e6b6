"""A source tree as something to look through. Nothing in it is run, and no symlink in it is followed."""

import stat
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath

from fuzzgen.build import trees

Name = PurePosixPath  # of a file or folder, below the root

MAX_READ = 1 << 20
SUFFIXES = {"c": (".c",), "cpp": (".cc", ".cpp", ".cxx", ".C"), "rust": (".rs",), "go": (".go",)}
VENDORED = frozenset(
    {"vendor", "vendored", "third_party", "third-party", "thirdparty", "3rdparty", "3rd_party", "deps"}
    | {"external", "extern", "subprojects", "gnulib"}
)
SAMPLES = frozenset(
    {"test", "tests", "testdata", "test-data", "test_data", "testsuite", "testcases", "regress", "fixtures", "t"}
    | {"example", "examples", "sample", "samples", "demo", "demos"}
)
SIDELINES = VENDORED | SAMPLES | {"bench", "benches", "benchmark", "benchmarks", "fuzz", "contrib", "xtask"}


@dataclass(frozen=True)
class Project:
    name: str
    root: Path
    debian: bool = False  # whether it came from Debian, and so builds against Debian's packages

    @cached_property
    def files(self) -> dict[Name, int]:
        """Sizes by name, shallowest first. Hidden files are left out, as are names that are not printable text."""
        listing = trees.walk(self.root, lambda path: path.name.startswith(".") or not path.name.isprintable())
        names = sorted((Name(name) for name, mode in listing if stat.S_ISREG(mode)), key=lambda name: len(name.parts))
        return {name: (self.root / name).stat().st_size for name in names}

    def has(self, name: Name | str) -> bool:
        return Name(name) in self.files

    def read(self, name: Name | str, most: int = MAX_READ) -> str:
        """The start of a file, or nothing if there is no such file."""
        if not self.has(name):
            return ""
        with (self.root / name).open("rb") as file:
            return file.read(most).decode(errors="replace")

    def code(self, *languages: str) -> list[Name]:
        suffixes = {suffix for language in languages for suffix in SUFFIXES[language]}
        return [name for name in self.files if name.suffix in suffixes]

    def unused(self, name: str) -> str:
        """A name like this one that nothing in the root has, for a folder that a build is to make."""
        return self.unused(f"_{name}") if (self.root / name).exists() else name


def lies_in(name: Name, folders: Collection[str]) -> bool:
    return any(part.lower() in folders for part in name.parent.parts)
