"""All that a model may read. A name is looked up in a catalogue and never joined to a path, so none leads outside."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from fuzzgen.manual import Manual, files_below
from fuzzgen.target import FuzzTarget

MAX_FILE = 4 << 20


@dataclass(frozen=True)
class Library:
    entries: Mapping[str, str | Path]  # a document's plain text, or a file. The most useful come first.

    def lines(self, name: str) -> list[str]:
        """Numbered as a compiler numbers them. A binary file has none."""
        entry = self.entries[name]
        if isinstance(entry, str):
            return entry.split("\n")
        with entry.open("rb") as file:
            data = file.read(MAX_FILE)
        return [] if b"\0" in data else [line.decode(errors="replace") for line in data.splitlines()]

    def find(self, text: str, within: str) -> Iterator[tuple[str, int, str]]:
        """The name, number and text of each line that holds `text`. Not a pattern, as one could run for ever."""
        sought = text.casefold()
        for name in self.entries:
            if within in name:
                numbered = enumerate(self.lines(name), 1)
                yield from ((name, number, line) for number, line in numbered if sought in line.casefold())


def open_library(target: FuzzTarget, manual: Manual, examples: bool) -> Library:
    """Documents, measured code, and the rest of the source but for hidden files and, unless allowed, `examples`."""
    build, program = target.build, target.task.program

    def readable(name: PurePosixPath) -> bool:
        withheld = not examples and any(map(name.is_relative_to, program.examples))
        hidden = any(part.startswith(".") for part in name.parts)
        return not hidden and (not withheld or any(map(name.is_relative_to, program.assets)))

    entries: dict[str, str | Path] = dict(manual.documents)
    for name in sorted({point.file for point in build.points}):
        if (path := build.tree / name).is_file() and path.resolve().is_relative_to(build.tree.resolve()):
            entries.setdefault(name, path)
    for path in files_below(build.source, "."):
        names = (path.relative_to(build.source), path.resolve().relative_to(build.source.resolve()))
        if all(readable(PurePosixPath(name)) for name in names):
            entries.setdefault(str(names[0]), path)
    return Library(entries)
