"""The files that a model may read.

A name is looked up in an index and never joined to a path, so no name can reach another file.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from fuzzgen.manual import Manual, files_below
from fuzzgen.target import FuzzTarget

MAX_FILE = 4 << 20


@dataclass(frozen=True)
class FileIndex:
    entries: Mapping[str, str | Path]  # a document's plain text, or a file. The most useful come first.

    def lines(self, name: str) -> list[str]:
        """Returns a file's lines, split as a compiler numbers them. A binary file has no lines."""
        entry = self.entries[name]
        if isinstance(entry, str):
            return entry.split("\n")
        with entry.open("rb") as file:
            data = file.read(MAX_FILE)
        return [] if b"\0" in data else [line.decode(errors="replace") for line in data.splitlines()]

    def find(self, text: str, within: str) -> Iterator[tuple[str, int, str]]:
        """Yields the file name, number and text of each line that contains `text`.

        `text` is not a regular expression, because matching one could take unbounded time.
        """
        needle = text.casefold()
        for name in self.entries:
            if within in name:
                numbered = enumerate(self.lines(name), 1)
                yield from ((name, number, line) for number, line in numbered if needle in line.casefold())


def index_files(target: FuzzTarget, manual: Manual, examples: bool) -> FileIndex:
    """Indexes the documents, the measured code and the rest of the source.

    Hidden files are left out, and so is `program.examples` unless `examples` is true.
    """
    build = target.build
    program = target.task.program

    def readable(name: PurePosixPath) -> bool:
        is_excluded_example = not examples and any(map(name.is_relative_to, program.examples))
        hidden = any(part.startswith(".") for part in name.parts)
        return not hidden and (not is_excluded_example or any(map(name.is_relative_to, program.assets)))

    entries: dict[str, str | Path] = dict(manual.documents)
    for name in sorted({point.file for point in build.points}):
        path = build.tree / name
        if path.is_file() and path.resolve().is_relative_to(build.tree.resolve()):
            entries.setdefault(name, path)
    for path in files_below(build.source, "."):
        names = (path.relative_to(build.source), path.resolve().relative_to(build.source.resolve()))
        if all(readable(PurePosixPath(name)) for name in names):
            entries.setdefault(str(names[0]), path)
    return FileIndex(entries)
