"""Stands in for the C preprocessor, without which tree-sitter misreads source. No byte changes its position."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence, Set
from itertools import pairwise

from fuzzgen.syntax import blank_out

_COMMENT_OR_STRING = re.compile(rb"""/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'""", re.DOTALL)
_DIRECTIVE = re.compile(rb"^[ \t]*#[ \t]*(\w+)((?:\\\r?\n|[^\n])*)", re.MULTILINE)
_PARENTHESES = rb"\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)"
_ARGUMENTS = re.compile(rb"\s*" + _PARENTHESES)
_ATTRIBUTE = re.compile(rb"(?:__attribute__|__declspec)\s*" + _PARENTHESES + rb"|\[\[.*?\]\]")
_SPECIFIERS = frozenset({b"static", b"extern", b"inline", b"__inline", b"__inline__", b"__forceinline", b"_Noreturn"})
_IMPLICIT_USE = re.compile(rb"constructor|destructor|section|\bused")


def specifier_macros(sources: Iterable[bytes]) -> set[bytes]:
    """Returns the macros that stand only for attributes and specifiers, such as FORCE_INLINE and DEPRECATED(why).

    The name of a macro with parameters ends in "(".
    """
    bodies = defaultdict(list)
    for source in sources:
        for directive, rest in _DIRECTIVE.findall(_without_comments_and_strings(source)):
            definition = re.match(rb"\s+(\w+\(?)(?:(?<=\()[^)]*\))?(.*)", rest, re.DOTALL)
            if directive == b"define" and definition:
                bodies[definition[1]].append(definition[2].replace(b"\\", b" "))
    words = {
        name: set(_ATTRIBUTE.sub(b" ", b" ".join(texts)).split())
        for name, texts in bodies.items()
        if not any(map(_IMPLICIT_USE.search, texts))
        if not name.endswith(b"(") or any(map(_ATTRIBUTE.search, texts))
    }
    found = set(_SPECIFIERS)
    while more := {name for name in words.keys() - found if words[name] <= found}:
        found |= more
    return found - _SPECIFIERS


def pasted_words(sources: Iterable[bytes]) -> tuple[set[str], set[str]]:
    """Returns the operands of ##, and all the words that ## may join.

    Those are the words in the bodies of macros, and in the arguments of the macros that paste, directly or not.
    """
    codes = list(map(_without_comments_and_strings, sources))
    bodies: dict[bytes, bytes] = defaultdict(bytes)
    for code in codes:
        for directive, rest in _DIRECTIVE.findall(code):
            definition = re.match(rb"\s+(\w+)(.*)", rest, re.DOTALL)
            if directive == b"define" and definition:
                bodies[definition[1]] += definition[2].replace(b"\\", b" ") + b";"
    words = {name: set(re.findall(rb"\w+", body)) for name, body in bodies.items()}
    pasting = {name for name, body in bodies.items() if b"##" in body}
    pairs = (pair for name in pasting for pair in re.findall(rb"(\w+)\s*##\s*(?=(\w+))", bodies[name]))
    operands = {word.decode() for pair in pairs for word in pair}
    while more := {name for name in words.keys() - pasting if words[name] & pasting}:
        pasting |= more
    pieces = set[bytes]().union(*words.values())
    for code in codes if pasting else ():
        for call in re.finditer(rb"\b(\w+)\s*(?=(" + _PARENTHESES + rb"))", code):
            if call[1] in pasting:
                pieces.update(re.findall(rb"\w+", call[2]))
    return operands, {piece.decode() for piece in pieces}


def preprocess(source: bytes, compiled_lines: Sequence[int], specifiers: Set[bytes]) -> bytes:
    """Blanks out the macros in `specifiers`, and the branches of each #if that the build did not choose.

    `compiled_lines` are the lines with coverage points, in order. They show which branch was chosen.
    """
    result = bytearray(source)
    code = bytearray(_without_comments_and_strings(source))
    for start, end in _unchosen_branches(bytes(code), compiled_lines):
        blank_out(result, start, end)
    for directive in list(_DIRECTIVE.finditer(code)):
        blank_out(code, *directive.span())
    for word in re.finditer(rb"\w+", code):
        if word[0] in specifiers:
            blank_out(result, *word.span())
        elif word[0] + b"(" in specifiers:
            arguments = _ARGUMENTS.match(code, word.end())
            blank_out(result, word.start(), (arguments or word).end())
    return bytes(result)


def _unchosen_branches(code: bytes, compiled_lines: Sequence[int]) -> Iterator[tuple[int, int]]:
    """For each #if with exactly one compiled branch, yields the spans before and after that branch."""
    newlines = [newline.start() for newline in re.finditer(rb"\n", code)]

    def compiled_before(directive: re.Match[bytes]) -> int:
        return bisect_left(compiled_lines, bisect_left(newlines, directive.start()) + 1)

    open_groups: list[list[re.Match[bytes]]] = []
    for directive in _DIRECTIVE.finditer(code):
        if directive[1].startswith(b"if"):
            open_groups.append([directive])
        elif directive[1].startswith(b"el") and open_groups:
            open_groups[-1].append(directive)
        elif directive[1] == b"endif" and open_groups:
            group = [*open_groups.pop(), directive]
            branches = pairwise(group)
            compiled = [(top, bottom) for top, bottom in branches if compiled_before(top) < compiled_before(bottom)]
            if len(compiled) == 1:
                top, bottom = compiled[0]
                yield group[0].start(), top.end()
                yield bottom.start(), directive.end()


def _without_comments_and_strings(source: bytes) -> bytes:
    code = bytearray(source)
    for match in _COMMENT_OR_STRING.finditer(source):
        blank_out(code, *match.span())
    return bytes(code)
