"""The constants that a program's source compares its input with, and where each stands.

One pattern serves all four languages, as they spell strings, characters and numbers almost alike.
"""

import codecs
import re
import warnings
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from fuzzgen.manual import files_below

MAX_LITERAL = 40
MIN_TABLE_WORDS = 6
MAX_PER_IDENTIFIER = 100
_TOKEN = re.compile(
    rb"""//[^\n]*|/\*.*?\*/|^[ \t]*\#[ \t]*include[^\n]*
    |"(?P<string>(?:[^"\\\n]|\\.)*)"|'(?P<char>[^'\\\n]|\\[^\n][0-9a-fA-F]{0,2})'
    |(?P<name>[A-Za-z_]\w*)|(?P<number>0x[0-9a-fA-F]+|\d+)""",
    re.VERBOSE | re.DOTALL | re.MULTILINE,
)
_STRING = re.compile(
    rb"""//[^\n]*|/\*.*?\*/|'(?:[^'\\]|\\.)'
    |`(?P<go>[^`]*)`|\br(?P<hashes>\#*)"(?P<rust>.*?)"(?P=hashes)|\bR"(?P<tag>\w*)\((?P<cpp>.*?)\)(?P=tag)"
    |"(?P<plain>(?:[^"\\]|\\.)*)" """,
    re.VERBOSE | re.DOTALL,
)


@dataclass
class Literals:
    strings: dict[bytes, None] = field(default_factory=dict)  # in order of appearance
    characters: dict[bytes, None] = field(default_factory=dict)
    # The constants that stand on the same line as each identifier.
    by_identifier: dict[str, list[bytes]] = field(default_factory=lambda: defaultdict(list))
    _by_file: dict[str, list[tuple[int, bytes]]] = field(default_factory=dict)

    def near(self, file: str, line: int, reach: int = 4) -> list[bytes]:
        """The constants on a line, just after it, and in the conditions just above it."""
        return self.between(file, line - reach, line + 1)

    def between(self, file: str, first_line: int, last_line: int) -> list[bytes]:
        placed = self._by_file.get(file, [])
        start = bisect_left(placed, (first_line,))
        return [text for _, text in placed[start : bisect_left(placed, (last_line + 1,))]]

    def table_words(self) -> list[bytes]:
        """The words that stand in a list of at least a few, such as the keywords of a language."""
        words: list[bytes] = []
        for placed in self._by_file.values():
            table: list[tuple[int, bytes]] = []
            for line, text in [*placed, (0, b"")]:
                is_word = bool(re.fullmatch(rb"[A-Za-z_]\w{1,19}", text))
                if table and not text.isdigit() and (not is_word or line - table[-1][0] > 1):
                    words += [word for _, word in table] if len(table) >= MIN_TABLE_WORDS else []
                    table = []
                table += [(line, text)] if is_word else []
        return list(dict.fromkeys(words))

    def read(self, file: str, source: bytes) -> None:
        placed = self._by_file.setdefault(file, [])  # each constant, after its line number
        line = 1
        offset = 0
        names: dict[int, list[bytes]] = defaultdict(list)
        for token in _TOKEN.finditer(source):
            line += source.count(b"\n", offset, token.start())
            offset = token.start()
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


def identifier_of(function: str) -> str:
    """A demangled function's name as its callers write it, without its scope and its parameters."""
    return str(["_", *re.findall(r"\w+", function.partition("(")[0])][-1])


def split_unit_tests(source: bytes) -> tuple[bytes, bytes]:
    """Splits a source file into its code and the Rust test module that may end it."""
    found = re.search(rb"(?m)^#\[cfg\(test\)\]\s*mod \w+ \{", source)
    return (source[: found.start()], source[found.start() :]) if found else (source, b"")


def string_literals(source: bytes) -> Iterator[bytes]:
    """Yields the strings of a source file, including the raw strings of Go, Rust and C++, whatever their length."""
    for found in _STRING.finditer(source):
        raw = found["go"] or found["rust"] or found["cpp"]
        if text := raw or _unescape(re.sub(rb"\\\n\s*", b"", found["plain"] or b"")):
            yield text


def _unescape(text: bytes) -> bytes:
    if b"\\" not in text:
        return text
    with warnings.catch_warnings(action="ignore"):
        return codecs.escape_decode(text, "ignore")[0]


def read_literals(tree: Path, files: Iterable[str]) -> Literals:
    literals = Literals()
    for file in files:
        for path in files_below(tree, file):
            literals.read(file, split_unit_tests(path.read_bytes())[0])
    return literals
