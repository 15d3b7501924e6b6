"""Finds the file in the build's tree that a compiler's recorded path stands for."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import PurePosixPath

from fuzzgen.coverage.model import LEFT_OUT
from fuzzgen.coverage.tool_runner import ToolRunner
from fuzzgen.coverage.toolchain import InstrumentedBuild

# Rust's standard library and the crates that cargo downloads, which the sandbox has only during a build.
RUST_DEPENDENCY = re.compile(r"^/rustc/|^/rust/deps/|/lib/rustlib/|/registry/src/|/git/checkouts/")
PRINT_EXISTING = """while IFS= read -r path; do if [ -f "$path" ]; then printf '%s\\n' "$path"; fi; done <paths"""


class SourceTree:
    """A *path* is as the compiler recorded it: absolute, or relative to the root. A *file* is relative to the root."""

    def __init__(self, build: InstrumentedBuild) -> None:
        self._build = build
        self.folder = build.tree.source.resolve()
        self._root = build.root
        self._line_counts: dict[str, int] = {}

    def relative(self, path: str) -> str:
        """Returns the path normalized and relative to the root, without following symlinks."""
        return posixpath.relpath(posixpath.join(self._root, path), self._root)

    def file_at(self, path: str) -> str | None:
        """Returns the file that the path leads to. Symlinks are followed, so each file has one name."""
        for relative in (path.removeprefix(f"{self._root}/"), self.relative(path)):
            if os.path.isfile(self.folder / relative):
                real = (self.folder / relative).resolve()
                if real.is_relative_to(self.folder):
                    return real.relative_to(self.folder).as_posix()
        return None

    def file_by_suffix(self, path: str) -> str | None:
        """Returns the file whose path ends with this one, or with which this one ends.

        Of several, it is the one that has most in common with it. Returns None if there is a tie.
        """
        parts = self._parts(path)
        by_length = defaultdict(list)
        for file in self._files_by_name.get(posixpath.basename(path), ()):
            other = PurePosixPath(file).parts
            length = min(len(parts), len(other))
            if parts[-length:] == other[-length:]:
                by_length[length].append(file)
        best = by_length[max(by_length, default=0)]
        return best[0] if len(best) == 1 else None

    def file_named_in(self, file: str, name: str) -> str | None:
        """Returns the file that a line directive of `file` names, wherever the generator of `file` was run."""
        folder = posixpath.dirname(file)
        return (
            self.file_at(posixpath.join(folder, name))
            or self.file_by_suffix(name)
            or self.file_at(posixpath.join(folder, posixpath.basename(name)))
        )

    def has_line(self, file: str, line: int) -> bool:
        return line <= self.line_count(file)

    def line_count(self, file: str) -> int:
        if file not in self._line_counts:
            self._line_counts[file] = (self.folder / file).read_bytes().removesuffix(b"\n").count(b"\n") + 1
        return self._line_counts[file]

    def is_excluded(self, path: str) -> bool:
        """Returns whether `coverage.exclude` matches the path as it is written."""
        return self._build.coverage.excludes(PurePosixPath(*self._parts(path)).as_posix())

    def counts(self, file: str) -> bool:
        """Returns whether the task measures the file, under its real name."""
        return self._build.coverage.counts(PurePosixPath(*self._parts(file)).as_posix())

    def dependencies(self, paths: Iterable[str]) -> set[str]:
        """Returns those of the paths that belong to the system, such as its headers, or to a downloaded package."""
        outside = {path for path in paths if self.relative(path).startswith("../")}
        found = set(filter(RUST_DEPENDENCY.search, outside))
        if outside - found:
            listing = os.fsencode("".join(f"{path}\n" for path in outside - found))
            with ToolRunner(self._build.sandbox) as runner:
                existing = runner.run(PRINT_EXISTING, files={"paths": listing}).stdout
            found.update(os.fsdecode(existing).splitlines())
        return found

    def moved_file(self, path: str, last_line: int, compiled: Collection[str | None]) -> str | None:
        """Returns the file that a remapped path stands for, or that was copied to it.

        It is none of `compiled`, the files that the compiler recorded under their own paths.
        """
        file = self.file_by_suffix(path)
        return file if file and file not in compiled and self.has_line(file, last_line) else None

    def left_out(self, path: str) -> str:
        """Returns the name for points in a first-party file that cannot be counted. It never leads out of the tree."""
        return LEFT_OUT + "/".join(self._parts(path))

    @cached_property
    def files(self) -> Sequence[str]:
        """Every regular file, in order."""
        paths = (os.path.join(folder, name) for folder, _, names in os.walk(self.folder) for name in names)
        files = (os.path.relpath(path, self.folder) for path in paths if not os.path.islink(path))
        return sorted(file for file in files if not file.startswith(LEFT_OUT))

    @cached_property
    def _files_by_name(self) -> Mapping[str, Sequence[str]]:
        by_name = defaultdict(list)
        for file in self.files:
            by_name[posixpath.basename(file)].append(file)
        return by_name

    def _parts(self, path: str) -> tuple[str, ...]:
        """Returns the path's components, without the root or any leading `..`."""
        normalized = posixpath.normpath(path).removeprefix(f"{self._root}/")
        return tuple(part for part in normalized.split("/") if part not in ("", "..")) or ("unnamed",)
