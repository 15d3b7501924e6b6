"""Parses a source file into its definitions and the names that each one mentions.

A mention is any word outside comments, prototypes and the strings of C and C++. So calls, function pointers, table
entries and macro bodies all count, and code that the grammar cannot parse yields too many mentions, not too few.

The tree-sitter queries have these captures:
- @function: a function that runs only if it is referenced.
- @method: a function that may be called implicitly.
- @macro_or_table: a macro, or a variable with an initializer list.
- @name: the name of any of the above.
- @ignored: text whose words are not mentions.
- @guard: a statement with a condition.
"""

import re
from bisect import bisect_right
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from typing import Literal

from tree_sitter import Node

from fuzzgen.syntax import blank_out, matches, parse

Kind = Literal["function", "method", "macro_or_table", "file"]

_WORD = re.compile(rb"[A-Za-z_\x80-\xff][\w\x80-\xff]*|\n")
_PREFIX_SIZES = (8 << 10, 64 << 10)  # bytes
_KINDS: tuple[Kind, ...] = ("function", "method", "macro_or_table")  # if two match one node, the later one wins


@dataclass(eq=False)
class Definition:
    file: str
    name: str
    kind: Kind
    lines: range
    private: bool = False  # whether it is visible only in its own file
    mentions: dict[str, list[int]] = field(default_factory=dict)  # the lines on which each word occurs
    span: tuple[int, int] = (0, 0)  # of bytes, or empty if the parser missed it


@dataclass(frozen=True)
class Outline:
    top_level: Definition  # the code outside all definitions
    definitions: list[Definition]  # the outermost only, in order
    guards: list[range]  # the lines of each conditional statement, outermost first

    def at(self, line: int) -> Definition | None:
        before = bisect_right(self.definitions, line, key=lambda definition: definition.lines.start)
        return self.definitions[before - 1] if before and line in self.definitions[before - 1].lines else None


def outline(file: str, source: bytes, language: str) -> Outline:
    code = bytearray(source)
    guards = []
    found: dict[tuple[int, int], Definition] = {}
    for match in matches(parse(source, language), language, read_query(language)):
        if ignored := match.get("ignored"):
            blank_out(code, *ignored.byte_range)
        if guard := match.get("guard"):
            guards.append(lines_of(guard))
        for kind in _KINDS:
            if node := match.get(kind):
                span = (node.start_byte, node.end_byte)
                name = innermost_name(match["name"])
                private = any(child.text == b"static" for child in node.children)
                text = source[name.start_byte : name.end_byte].decode(errors="replace")
                if span not in found or private or (kind == "method" and not found[span].private):
                    found[span] = Definition(file, text, kind, lines_of(node), private, span=span)
                if kind != "macro_or_table":
                    blank_out(code, *name.byte_range)
    spans = _outermost(sorted(found, key=lambda span: (span[0], -span[1])))
    result = Outline(Definition(file, "", "file", range(0)), [found[span] for span in spans], guards)
    _record_mentions(result, spans, code)
    guards.sort(key=lambda lines: (lines.start, -lines.stop))
    return result


def defines_a_function(source: bytes, language: str) -> bool:
    """Returns whether the source defines a function.

    Prefixes are parsed first, as they usually settle it. Each is cut at the end of a comment, so that no open comment
    is parsed as code.
    """
    prefixes = (source[: source.rfind(b"*/", 0, size) + 2] for size in _PREFIX_SIZES if size < len(source))
    outlines = (outline("", text, language) for text in (*prefixes, source))
    return any(definition.kind != "macro_or_table" for each in outlines for definition in each.definitions)


def _record_mentions(found: Outline, spans: list[tuple[int, int]], code: bytearray) -> None:
    line = 1
    next_span = 0
    for word in _WORD.finditer(code):
        if word[0] == b"\n":
            line += 1
            continue
        while next_span < len(spans) and spans[next_span][1] <= word.start():
            next_span += 1
        inside = next_span < len(spans) and spans[next_span][0] <= word.start()
        owner = found.definitions[next_span] if inside else found.top_level
        owner.mentions.setdefault(word[0].decode(errors="replace"), []).append(line)


def _outermost(spans: list[tuple[int, int]]) -> list[tuple[int, int]]:
    kept: list[tuple[int, int]] = []
    for span in spans:
        if not kept or span[0] >= kept[-1][1]:
            kept.append(span)
    return kept


def innermost_name(node: Node) -> Node:
    """Returns the identifier inside C's declarators and C++'s scope qualifiers."""
    while True:
        wrapped = node.type in ("parenthesized_declarator", "reference_declarator") and node.named_children
        inner = wrapped[-1] if wrapped else node.child_by_field_name("declarator") or node.child_by_field_name("name")
        if not inner:
            return node
        node = inner


def lines_of(node: Node) -> range:
    ends_with_its_line = node.end_point.column == 0  # as a macro does
    return range(node.start_point.row + 1, node.end_point.row + (1 if ends_with_its_line else 2))


@cache
def read_query(name: str) -> str:
    return (files(__package__) / "queries" / f"{name}.scm").read_text()
