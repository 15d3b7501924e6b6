"""A read-only view of a source tree. Nothing in it is run, and no symlink in it is followed."""

import stat
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath

from fuzzgen.build import trees

RelativePath = PurePosixPath  # of a file or folder, below the root

MAX_READ_BYTES = 1 << 20
MIN_LARGE_FILES = 300  # of C and C++
SUFFIXES = {"c": (".c",), "cpp": (".cc", ".cpp", ".cxx", ".c++", ".C"), "rust": (".rs",), "go": (".go",)}
NATIVE_LANGUAGES = ("c", "cpp")
VENDORED_FOLDERS = frozenset(
    {"vendor", "vendored", "third_party", "third-party", "thirdparty", "3rdparty", "3rd_party", "deps"}
    | {"external", "extern", "subprojects", "gnulib"}
)
SAMPLE_FOLDERS = frozenset(
    {"test", "tests", "testdata", "test-data", "test_data", "testsuite", "testcases", "regress", "fixtures", "t"}
    | {"example", "examples", "sample", "samples", "demo", "demos"}
)
AUXILIARY_FOLDERS = (
    VENDORED_FOLDERS | SAMPLE_FOLDERS | {"bench", "benches", "benchmark", "benchmarks", "fuzz", "contrib", "xtask"}
)


@dataclass(frozen=True)
class Project:
    name: str
    root: Path
    debian: bool = False  # whether it came from Debian, and so builds against Debian's packages

    @cached_property
    def files(self) -> dict[RelativePath, int]:
        """The size of each file by path, shallowest first. Hidden files and unprintable names are left out."""
        listing = trees.walk(self.root, lambda path: path.name.startswith(".") or not path.name.isprintable())
        names = sorted(
            (RelativePath(name) for name, mode in listing if stat.S_ISREG(mode)), key=lambda name: len(name.parts)
        )
        return {name: (self.root / name).stat().st_size for name in names}

    @property
    def is_large(self) -> bool:
        return len(self.code(*NATIVE_LANGUAGES)) >= MIN_LARGE_FILES

    def has(self, name: RelativePath | str) -> bool:
        return RelativePath(name) in self.files

    def read(self, name: RelativePath | str, max_bytes: int = MAX_READ_BYTES) -> str:
        """Returns the start of a file, or "" if there is no such file."""
        if not self.has(name):
            return ""
        with (self.root / name).open("rb") as file:
            return file.read(max_bytes).decode(errors="replace")

    def code(self, *languages: str) -> list[RelativePath]:
        suffixes = {suffix for language in languages for suffix in SUFFIXES[language]}
        return [name for name in self.files if name.suffix in suffixes]

    def unused_name(self, name: str) -> str:
        """Returns `name`, with underscores in front until nothing in the root has it, for a new build folder."""
        return self.unused_name(f"_{name}") if (self.root / name).exists() else name


def is_inside(name: RelativePath, folders: Collection[str]) -> bool:
    return any(part.lower() in folders for part in name.parent.parts)
