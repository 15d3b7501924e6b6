"""Where a program can be mutated, and a fair sample of those places."""

import difflib
import random
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from pyroaring import BitMap
from tree_sitter import Node

from fuzzgen.build import Build
from fuzzgen.gaps.sources import MAX_SOURCE
from fuzzgen.harness import printable
from fuzzgen.mutation_testing.operators import edits_of
from fuzzgen.syntax import SUFFIXES, parse

CONTEXT = 2  # lines around the change in a diff
FUNCTIONS = frozenset({"function_definition", "function_item", "function_declaration", "method_declaration"})
NOT_CODE = frozenset({"ERROR", "attribute_item", "attribute_specifier", "attribute_declaration"})


@dataclass(frozen=True)
class Mutant:
    file: str
    start: int
    end: int
    text: bytes  # that stands in for the bytes between them
    operator: str
    point: int  # of the line that a test must reach to meet it
    original: bytes = field(compare=False, repr=False)  # the whole file

    @property
    def id(self) -> str:
        return f"{self.file}:{self.start}-{self.end}:{self.operator}"

    @property
    def line(self) -> int:
        return self.original.count(b"\n", 0, self.start) + 1

    @property
    def source(self) -> bytes:
        return self.original[: self.start] + self.text + self.original[self.end :]

    def diff(self, context: int = CONTEXT) -> str:
        """A unified diff, safe on a terminal."""
        first, last = max(self.line - context, 1), self.line + self.text.count(b"\n") + context
        old, new = (
            list(map(_shown, text.split(b"\n", last)[first - 1 : last])) for text in (self.original, self.source)
        )
        name, span = printable(self.file), f"{first},{len(old)}"
        changes = list(difflib.unified_diff(old, new, n=context, lineterm=""))[3:]
        return "\n".join([f"--- a/{name}", f"+++ b/{name}", f"@@ -{span} +{span} @@", *changes])


Site = tuple[Mutant, ...]  # the ways to change one place


def find_sites(build: Build, language: str, covered: BitMap) -> list[Site]:
    """In files that the build leaves as it found them, as it would write the others again."""
    lines: dict[str, dict[int, int]] = defaultdict(dict)
    for number, point in enumerate(build.points):
        if point.branch is None:
            lines[point.file][point.line] = number
    sites: list[Site] = []
    for file in sorted(lines):
        given, built = build.source / file, build.tree / file
        if not (given.is_file() and built.is_file() and given.suffix in SUFFIXES[language]):
            continue
        if given.stat().st_size <= MAX_SOURCE and (source := given.read_bytes()) == built.read_bytes():
            sites += (site for site in sites_in(file, source, language, lines[file]) if site[0].point in covered)
    return sites


def sites_in(file: str, source: bytes, language: str, points: Mapping[int, int]) -> Iterator[Site]:
    """`points` has the number of each line that coverage counts."""
    for node, point in _code(parse(source, language), points):
        if site := tuple(
            Mutant(file, edit.node.start_byte, edit.node.end_byte, edit.text, edit.operator, point, source)
            for edit in edits_of(node, language)
        ):
            yield site


def sample(sites: Sequence[Site], seed: int | str) -> Iterator[Mutant]:
    """One mutant for each site, in a random order: any number from the front is an even sample."""
    rng = random.Random(seed)
    return (rng.choice(site) for site in rng.sample(sites, len(sites)))


def _code(root: Node, points: Mapping[int, int]) -> Iterator[tuple[Node, int]]:
    """The nodes in functions, each with the point of its own line or else of the line where its statement starts."""
    unread: list[tuple[Node, bool, int | None]] = [(root, False, None)]
    while unread:
        node, inside, point = unread.pop()
        starts_anew = node.type.endswith(("statement", "declaration", "block")) or node.type.startswith("preproc")
        point = points.get(node.start_point.row + 1, None if starts_anew else point)
        if inside and point is not None:
            yield node, point
        body = node.child_by_field_name("body") if node.type in FUNCTIONS else None
        unsettled = node.child_by_field_name("condition") if node.type.startswith("preproc") else None
        children = [child for child in reversed(node.children) if child != unsettled and child.type not in NOT_CODE]
        unread += ((child, inside or child == body, point) for child in children)


def _shown(line: bytes) -> str:
    return printable(line.removesuffix(b"\r"), keep="\t")
