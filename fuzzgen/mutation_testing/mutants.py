"""Finds the places where a program can be mutated, and samples them uniformly."""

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

DIFF_CONTEXT = 2  # lines around the change in a diff
FUNCTION_NODES = frozenset({"function_definition", "function_item", "function_declaration", "method_declaration"})
SKIPPED_NODES = frozenset({"ERROR", "attribute_item", "attribute_specifier", "attribute_declaration"})


@dataclass(frozen=True)
class Mutant:
    file: str
    start: int
    end: int
    text: bytes  # replaces the bytes from `start` to `end`
    operator: str
    point: int  # the coverage point of the line that a test must reach to execute the change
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

    def diff(self, context: int = DIFF_CONTEXT) -> str:
        """Returns a unified diff that is safe to print on a terminal."""
        first = max(self.line - context, 1)
        last = self.line + self.text.count(b"\n") + context
        old, new = (
            list(map(_printable_line, text.split(b"\n", last)[first - 1 : last]))
            for text in (self.original, self.source)
        )
        name = printable(self.file)
        span = f"{first},{len(old)}"
        changes = list(difflib.unified_diff(old, new, n=context, lineterm=""))[3:]
        return "\n".join([f"--- a/{name}", f"+++ b/{name}", f"@@ -{span} +{span} @@", *changes])


MutationSite = tuple[Mutant, ...]  # the alternative mutants of one place in the source


def find_sites(build: Build, language: str, covered: BitMap) -> list[MutationSite]:
    """Returns the mutation sites on covered lines.

    Files that the build changes are skipped, because it would overwrite the mutation.
    """
    lines: dict[str, dict[int, int]] = defaultdict(dict)
    for number, point in enumerate(build.points):
        if point.branch is None:
            lines[point.file][point.line] = number
    sites: list[MutationSite] = []
    for file in sorted(lines):
        original_path = build.source / file
        built_path = build.tree / file
        if not (original_path.is_file() and built_path.is_file() and original_path.suffix in SUFFIXES[language]):
            continue
        if original_path.stat().st_size > MAX_SOURCE:
            continue
        source = original_path.read_bytes()
        if source == built_path.read_bytes():
            sites += (site for site in sites_in(file, source, language, lines[file]) if site[0].point in covered)
    return sites


def sites_in(file: str, source: bytes, language: str, points: Mapping[int, int]) -> Iterator[MutationSite]:
    """Yields the mutation sites of one file. `points` maps each measured line to its coverage point."""
    for node, point in _function_nodes(parse(source, language), points):
        site = tuple(
            Mutant(file, edit.node.start_byte, edit.node.end_byte, edit.text, edit.operator, point, source)
            for edit in edits_of(node, language)
        )
        if site:
            yield site


def sample(sites: Sequence[MutationSite], seed: int | str) -> Iterator[Mutant]:
    """Yields one mutant for each site, in random order, so that any prefix is a uniform sample."""
    rng = random.Random(seed)
    return (rng.choice(site) for site in rng.sample(sites, len(sites)))


def _function_nodes(root: Node, points: Mapping[int, int]) -> Iterator[tuple[Node, int]]:
    """Yields the nodes inside functions, each with the point of its own line or else of its statement's first line."""
    stack: list[tuple[Node, bool, int | None]] = [(root, False, None)]
    while stack:
        node, inside, point = stack.pop()
        starts_statement = node.type.endswith(("statement", "declaration", "block")) or node.type.startswith("preproc")
        point = points.get(node.start_point.row + 1, None if starts_statement else point)
        if inside and point is not None:
            yield node, point
        body = node.child_by_field_name("body") if node.type in FUNCTION_NODES else None
        preprocessor_condition = node.child_by_field_name("condition") if node.type.startswith("preproc") else None
        children = [
            child
            for child in reversed(node.children)
            if child != preprocessor_condition and child.type not in SKIPPED_NODES
        ]
        stack += ((child, inside or child == body, point) for child in children)


def _printable_line(line: bytes) -> str:
    return printable(line.removesuffix(b"\r"), keep="\t")
