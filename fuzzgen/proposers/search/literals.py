"""The constants that a program's source compares its input with, and where each stands.

A pattern does for all four languages, as they spell strings, characters and numbers almost alike.
"""

import codecs
import re
import warnings
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from fuzzgen.manual import files_below

MAX_LITERAL = 40
MAX_PER_IDENTIFIER = 100
_TOKEN = re.compile(
    rb"""//[^\n]*|/\*.*?\*/|^[ \t]*\#[ \t]*include[^\n]*
    |"(?P<string>(?:[^"\\\n]|\\.)*)"|'(?P<char>[^'\\\n]|\\[^\n][0-9a-fA-F]{0,2})'
    |(?P<name>[A-Za-z_]\w*)|(?P<number>0x[0-9a-fA-F]+|\d+)""",
    re.VERBOSE | re.DOTALL | re.MULTILINE,
)


@dataclass
class Literals:
    strings: dict[bytes, None] = field(default_factory=dict)  # in order of appearance
    characters: dict[bytes, None] = field(default_factory=dict)
    by_identifier: dict[str, list[bytes]] = field(
        default_factory=lambda: defaultdict(list)
    )  # by a name on the same line
    _placed: dict[str, list[tuple[int, bytes]]] = field(default_factory=dict)

    def near(self, file: str, line: int, reach: int = 4) -> list[bytes]:
        """The constants on a line, just after it, and in the conditions just above it."""
        placed = self._placed.get(file, [])
        return [text for _, text in placed[bisect_left(placed, (line - reach,)) : bisect_left(placed, (line + 2,))]]

    def read(self, file: str, source: bytes) -> None:
        placed, line, offset = self._placed.setdefault(file, []), 1, 0
        names: dict[int, list[bytes]] = defaultdict(list)
        for token in _TOKEN.finditer(source):
            line, offset = line + source.count(b"\n", offset, token.start()), token.start()
            if token["name"]:
                names[line].append(token["name"])
            elif token["number"]:
                if len(token[0]) < 20 and (value := int(token[0], 16 if b"x" in token[0] else 10)) > 2:
                    placed.append((line, str(value).encode()))
            elif text := _unescape(token["string"] or token["char"] or b""):
                (self.strings if token["string"] else self.characters)[text] = None
                if len(text) <= MAX_LITERAL:
                    placed.append((line, text))
        for line, text in placed:
            for name in names[line] if not text.isdigit() else ():
                if len(by_identifier := self.by_identifier[name.decode()]) < MAX_PER_IDENTIFIER:
                    by_identifier.append(text)


def _unescape(text: bytes) -> bytes:
    if b"\\" not in text:
        return text
    with warnings.catch_warnings(action="ignore"):
        return codecs.escape_decode(text, "ignore")[0]


def read_literals(tree: Path, files: Iterable[str]) -> Literals:
    literals = Literals()
    for file in files:
        for path in files_below(tree, file):
            literals.read(file, path.read_bytes())
    return literals
