"""Reads the #line directives of a tree, which say where the code that gcc records under another name really is."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from os import fsdecode

from fuzzgen.coverage.source_tree import SourceTree
from fuzzgen.syntax import SUFFIXES

C_SUFFIXES = (*SUFFIXES["cpp"], ".C", ".c++", ".i", ".ii")
DIRECTIVE = re.compile(
    rb'^[ \t]*#[ \t]*(?:line[ \t]+)?(\d{1,10})(?:[ \t]+"((?:[^"\\\n]|\\.)*)"|[ \t\r]*$)', re.MULTILINE
)


@dataclass(frozen=True)
class Span:
    """The lines from one directive to the next."""

    lines: range  # as the directive numbers them
    first_physical_line: int


@dataclass(frozen=True)
class Alias:
    """A name that the directives of `file` give to some of its lines."""

    file: str
    name: str
    spans: Sequence[Span]

    def is_recorded_as(self, path: str) -> bool:
        """gcc puts its working folder before a relative name."""
        return any(f"/{each}".endswith(f"/{self.name}") for each in (path, posixpath.normpath(path)))

    def physical_line(self, line: int) -> int | None:
        """Returns the line of `file` that has this number. Of several, it is the one nearest to its directive."""
        span = max((span for span in self.spans if line in span.lines), key=lambda span: span.lines.start, default=None)
        return span.first_physical_line + line - span.lines.start if span else None


def read_aliases(tree: SourceTree) -> list[Alias]:
    sources = (file for file in tree.files if file.endswith(C_SUFFIXES))
    return [alias for file in sources for alias in _aliases(file, (tree.folder / file).read_bytes())]


def _aliases(file: str, text: bytes) -> Iterator[Alias]:
    spans = defaultdict(list)
    name = file
    first_line = first_physical_line = physical_line = 1
    offset = 0
    for directive in DIRECTIVE.finditer(text):
        physical_line += text.count(b"\n", offset, directive.start())
        offset = directive.start()
        spans[name].append(
            Span(range(first_line, first_line + physical_line - first_physical_line), first_physical_line)
        )
        first_line = int(directive[1])
        first_physical_line = physical_line + 1
        if directive[2] is not None:
            name = fsdecode(re.sub(rb"\\(.)", rb"\1", directive[2]))
    if spans:
        remaining = text.removesuffix(b"\n").count(b"\n", offset)
        spans[name].append(Span(range(first_line, first_line + remaining), first_physical_line))
    return (Alias(file, name, found) for name, found in spans.items())
