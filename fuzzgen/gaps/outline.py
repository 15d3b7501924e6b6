"""What one source file defines, and which names each definition mentions.

A mention is any word outside comments and prototypes, in strings too. So a call, a function pointer, a table's entry
and a macro's body all count, and what the grammar cannot read errs towards too many mentions.

The queries capture a @function, which runs only if it is named; a @method, which may run without that; a @holder,
which is a macro or a table; the @name of each; what is @silent; and each @guard, a statement with a condition.
"""

import re
from bisect import bisect_right
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from typing import Literal

from tree_sitter import Node

from fuzzgen.syntax import matches, parse

Kind = Literal["function", "method", "holder", "file"]

_WORD = re.compile(rb"[A-Za-z_\x80-\xff][\w\x80-\xff]*|\n")
_GLANCES = (8 << 10, 64 << 10)  # bytes
_KINDS: tuple[Kind, ...] = ("function", "method", "holder")  # where two match one node, the later is taken


@dataclass(eq=False)
class Definition:
    file: str
    name: str
    kind: Kind
    lines: range
    private: bool = False  # whether only its own file can name it
    mentions: dict[str, list[int]] = field(default_factory=dict)  # the lines on which each word stands


@dataclass(frozen=True)
class Outline:
    rest: Definition  # what lies in no definition
    definitions: list[Definition]  # the outermost only, in order
    guards: list[range]  # the lines of each, outermost first

    def at(self, line: int) -> Definition | None:
        before = bisect_right(self.definitions, line, key=lambda definition: definition.lines.start)
        return self.definitions[before - 1] if before and line in self.definitions[before - 1].lines else None


def outline(file: str, source: bytes, language: str) -> Outline:
    spoken, guards = bytearray(source), []
    found: dict[tuple[int, int], Definition] = {}
    for match in matches(parse(source, language), language, _query(language)):
        if silent := match.get("silent"):
            _hush(spoken, silent)
        if guard := match.get("guard"):
            guards.append(_lines(guard))
        for kind in _KINDS:
            if node := match.get(kind):
                span, name = (node.start_byte, node.end_byte), _innermost_name(match["name"])
                private = any(child.text == b"static" for child in node.children)
                text = source[name.start_byte : name.end_byte].decode(errors="replace")
                if span not in found or private or (kind == "method" and not found[span].private):
                    found[span] = Definition(file, text, kind, _lines(node), private)
                if kind != "holder":
                    _hush(spoken, name)
    spans = _outermost(sorted(found, key=lambda span: (span[0], -span[1])))
    result = Outline(Definition(file, "", "file", range(0)), [found[span] for span in spans], guards)
    _note_mentions(result, spans, spoken)
    guards.sort(key=lambda lines: (lines.start, -lines.stop))
    return result


def defines_a_function(source: bytes, language: str) -> bool:
    """The start of a file mostly tells. It is cut after a comment, so that none is left open and read as code."""
    starts = (source[: source.rfind(b"*/", 0, size) + 2] for size in _GLANCES if size < len(source))
    outlines = (outline("", text, language) for text in (*starts, source))
    return any(definition.kind != "holder" for each in outlines for definition in each.definitions)


def _note_mentions(found: Outline, spans: list[tuple[int, int]], spoken: bytearray) -> None:
    line, ahead = 1, 0
    for word in _WORD.finditer(spoken):
        if word[0] == b"\n":
            line += 1
            continue
        while ahead < len(spans) and spans[ahead][1] <= word.start():
            ahead += 1
        inside = ahead < len(spans) and spans[ahead][0] <= word.start()
        speaker = found.definitions[ahead] if inside else found.rest
        speaker.mentions.setdefault(word[0].decode(errors="replace"), []).append(line)


def _outermost(spans: list[tuple[int, int]]) -> list[tuple[int, int]]:
    kept: list[tuple[int, int]] = []
    for span in spans:
        if not kept or span[0] >= kept[-1][1]:
            kept.append(span)
    return kept


def _innermost_name(node: Node) -> Node:
    """C wraps a name in its declarators, and C++ in its scopes too."""
    while True:
        wrapped = node.type in ("parenthesized_declarator", "reference_declarator") and node.named_children
        inner = wrapped[-1] if wrapped else node.child_by_field_name("declarator") or node.child_by_field_name("name")
        if not inner:
            return node
        node = inner


def _hush(text: bytearray, node: Node) -> None:
    text[node.start_byte : node.end_byte] = re.sub(rb"[^\n]", b" ", text[node.start_byte : node.end_byte])


def _lines(node: Node) -> range:
    ends_with_its_line = node.end_point.column == 0  # as a macro does
    return range(node.start_point.row + 1, node.end_point.row + (1 if ends_with_its_line else 2))


@cache
def _query(language: str) -> str:
    return (files(__package__) / "queries" / f"{language}.scm").read_text()
