"""Source files of the four languages as tree-sitter's syntax trees."""

import re
from collections.abc import Iterator, Mapping
from functools import cache
from importlib import import_module

from tree_sitter import Language, Node, Parser, Query, QueryCursor

# By a task's language. C++ projects hold C too, and its grammar reads both.
SUFFIXES: Mapping[str, tuple[str, ...]] = {
    "c": (".c", ".h", ".inc", ".def"),
    "cpp": (".c", ".h", ".inc", ".def", ".cc", ".cpp", ".cxx", ".hh", ".hpp", ".hxx", ".inl", ".ipp", ".tcc"),
    "rust": (".rs",),
    "go": (".go",),
}


def parse(source: bytes, language: str) -> Node:
    """Never fails: what the grammar cannot read, such as some uses of macros, becomes ERROR nodes."""
    return Parser(_grammar(language)).parse(source).root_node


def matches(root: Node, language: str, query: str) -> Iterator[dict[str, Node]]:
    """Each match of a query in tree-sitter's own notation, as its nodes by capture name."""
    for _, captures in QueryCursor(_query(language, query)).matches(root):
        yield {name: nodes[0] for name, nodes in captures.items()}


def text_of(node: Node | None) -> str:
    return (node.text or b"").decode(errors="replace") if node else ""


def blank_out(text: bytearray, start: int, end: int) -> None:
    """Replaces a span with spaces, and keeps its newlines."""
    text[start:end] = re.sub(rb"[^\n]", b" ", text[start:end])


@cache
def _grammar(language: str) -> Language:
    return Language(import_module(f"tree_sitter_{language}").language())


@cache
def _query(language: str, query: str) -> Query:
    return Query(_grammar(language), query)
