"""Corrects the source positions in a build's notes, once, so that gcov and the fast reader both find every line.

gcov silently skips a file that it cannot open, and any line past a file's end.
"""

import posixpath
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from fuzzgen.coverage.calibration import UnknownFormat
from fuzzgen.coverage.gcc.line_directives import Alias, read_aliases
from fuzzgen.coverage.gcc.notes import Relocation, parse_notes, relocate
from fuzzgen.coverage.source_tree import SourceTree
from fuzzgen.coverage.toolchain import InstrumentedBuild

MAX_OVERRUN = 2  # lines that a generator may add past the end of its source, as flex does for its default rule

RecordedLines = Mapping[str, Collection[int]]  # the lines of one object, by recorded path


def resolve_notes(build: InstrumentedBuild, notes: Iterable[str]) -> None:
    """Rewrites the given .gcno files of the tree. Any that are missing or of an unknown format are skipped."""
    tree = SourceTree(build)
    objects = {}
    for file in filter(None, map(tree.file_at, notes)):
        with suppress(UnknownFormat):
            objects[file] = _recorded_lines(tree.folder / file)
    resolver = _Resolver(tree, build.root, {path for recorded in objects.values() for path in recorded})
    for file, recorded in objects.items():
        found = {path: resolver.resolve(file, path, lines) for path, lines in recorded.items()}
        if relocations := {path: each for path, each in found.items() if each and each != Relocation(path)}:
            (tree.folder / file).write_bytes(relocate((tree.folder / file).read_bytes(), relocations))


def _recorded_lines(notes: Path) -> RecordedLines:
    recorded = defaultdict(set)
    for function in parse_notes(notes.read_bytes()):
        if not function.artificial:
            recorded[function.file].add(function.span.start)
            for _, path, lines in function.lines:
                recorded[path].update(lines)
    return {path: lines for path, lines in recorded.items() if lines}


class _Resolver:
    def __init__(self, tree: SourceTree, root: str, paths: set[str]) -> None:
        self._tree = tree
        self._root = root
        self._dependencies = tree.dependencies(paths)
        self._files = {path: tree.file_at(path) for path in paths - self._dependencies}
        self._compiled = set(self._files.values())

    def resolve(self, notes: str, path: str, lines: Collection[int]) -> Relocation | None:
        """Returns where an object's lines of one path are, or None if they are not to be measured."""
        if path in self._dependencies:
            return None
        file = self._files[path]
        if file and self._tree.is_excluded(path):
            return None
        if file and self._tree.has_line(file, max(lines)):
            return self._to(file)
        if alias := self._alias(notes, path, lines):
            return self._through_directives(alias, lines)
        if moved := self._tree.moved_file(path, max(lines), self._compiled):
            return self._to(moved)
        return None if self._tree.is_excluded(path) else self._to(self._placeholder(path, max(lines)))

    def _alias(self, notes: str, path: str, lines: Collection[int]) -> Alias | None:
        """Returns the directives that explain the lines. Of several files, it takes the one most like the object."""
        named = (alias for alias in self._aliases if alias.is_recorded_as(path))
        fitting = (alias for alias in named if all(map(alias.physical_line, lines)))
        return max(fitting, key=lambda alias: (_likeness(alias.file, notes), len(alias.name)), default=None)

    def _through_directives(self, alias: Alias, lines: Collection[int]) -> Relocation:
        """Prefers the file that the directives name, and otherwise counts the lines in the file that holds them."""
        named = self._tree.file_named_in(alias.file, alias.name)
        if named and named != alias.file and named not in self._compiled:
            length = self._tree.line_count(named)
            if max(lines) <= length:
                return self._to(named)
            starts = (span.lines.start for span in alias.spans if any(line in span.lines for line in lines))
            if max(lines) <= length + MAX_OVERRUN and max(starts) <= length:
                return Relocation(f"{self._root}/{named}", {line: min(line, length) for line in lines})
        physical = {line: alias.physical_line(line) or line for line in lines}
        return Relocation(f"{self._root}/{alias.file}", physical)

    def _placeholder(self, path: str, last_line: int) -> str:
        """Writes a file of blank lines in place of a lost source, so that gcov lists its counts. Returns its name."""
        name = self._tree.left_out(path)
        placeholder = self._tree.folder / name
        for folder in reversed(Path(name).parents):
            (self._tree.folder / folder).mkdir(exist_ok=True)
            (self._tree.folder / folder).chmod(0o755)
        if not placeholder.exists() or placeholder.stat().st_size < last_line:
            placeholder.write_bytes(b"\n" * last_line)
            placeholder.chmod(0o644)
        return name

    def _to(self, file: str) -> Relocation:
        return Relocation(f"{self._root}/{file}")

    @cached_property
    def _aliases(self) -> list[Alias]:
        return read_aliases(self._tree)


def _likeness(source: str, notes: str) -> tuple[bool, int]:
    """Returns whether an object is named after a source file, and how many folder names their paths share."""
    folders = set(source.split("/")[:-1]) & set(notes.split("/")[:-1])
    return Path(source).stem in posixpath.basename(notes), len(folders)
