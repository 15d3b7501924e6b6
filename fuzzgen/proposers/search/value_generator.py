"""Generates random values from the dictionary: numbers, words, strings, and terms of a program's input language."""

import random
import re

from fuzzgen.proposers.search import syntax
from fuzzgen.proposers.search.dictionary import Dictionary, Signature

NUMBERS = (
    *(
        b"%d" % n
        for n in (0, 1, 2, 3, 4, 5, 7, 8, 9, 10, 12, 16, 20, 32, 40, 64, 100, 127, 255, 256, 1000, 4096, 65536)
    ),
    *(b"-1", b"-2", b"-100", b"0.5", b"1.5", b"-2.5", b"1e3", b"1e308", b"0x10", b"010", b"2147483647", b"4294967296"),
    *(b"9223372036854775807", b"99999999999999999999"),
)
STRINGS = (
    b"",
    b"a",
    b"abc",
    b"hello world",
    b"a,b, c",
    b"10",
    b"1.5",
    b"ABC def",
    "é€😀".encode(),
    b"in.txt",
    b"x" * 50,
)
SPECIAL_BYTES = (
    b"\0",
    b"\xff",
    b"\x80",
    b"\xc3\xa9",
    b"\xe2\x82\xac",
    b"\xf0\x9f\x98\x80",
    b"\t",
    b"\r",
    b"\n",
    b"\x1b",
    b" ",
)

_TEXT_PARAMETER = re.compile(rb"s\d?|re|fmt|sep|opt|what|mode|flags|.*(str|text|name|pattern|regex|format|message).*")
_NUMBER_PARAMETER = re.compile(rb"[ijmnxy]|pos|init|base|level|from|upto|.*(num|int|index|count|size|len|offset).*")
_FUNCTION_PARAMETER = re.compile(rb"f\d?|fn|.*(func|callback|handler|hook|comp).*")
_LIST_PARAMETER = re.compile(rb"t|a\d|.*(list|table|array|items|seq).*")


class ValueGenerator:
    """`hints` are the constants near the line that a mutation is directed at. They replace half of the choices."""

    def __init__(self, dictionary: Dictionary, rng: random.Random) -> None:
        self.dictionary = dictionary
        self.rng = rng
        self.hints: list[bytes] = []

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def hint(self) -> bytes | None:
        return self.rng.choice(self.hints) if self.hints and self.chance(0.5) else None

    def number(self) -> bytes:
        if (hint := self.hint()) and hint.isdigit():
            return b"%d" % (int(hint) + self.rng.choice((-1, 0, 0, 1)))
        return b"%d" % self.rng.randrange(10) if self.chance(0.4) else self.rng.choice(NUMBERS)

    def word(self) -> bytes:
        return self.hint() or self.dictionary.words.pick(self.rng, b"a")

    def character(self) -> bytes:
        return self.hint() or (
            self.dictionary.characters.pick(self.rng, b"a") if self.chance(0.85) else self.special_byte()
        )

    def special_byte(self) -> bytes:
        return self.rng.choice(SPECIAL_BYTES)

    def code_point(self) -> bytes:
        """One character in UTF-8, of two to four bytes, or a few bytes that are likely to be invalid there."""
        if self.chance(0.3):
            return bytes(
                [self.rng.randrange(0xC0, 0x100), *self.rng.choices(range(0x80, 0xC0), k=self.rng.randrange(6))]
            )
        limit = self.rng.choice((0x800, 0x10000, 0x110000))
        return chr(self.rng.randrange(0x80, limit)).encode(errors="surrogatepass")

    def fragment(self) -> bytes:
        """A short piece of text, such as a part of a pattern or of a format string."""
        makers = (
            self.character,
            self.character,
            self.number,
            self.word,
            lambda: self.dictionary.strings.pick(self.rng, b""),
        )
        return b"".join(self.rng.choice(makers)() for _ in range(self.rng.choice((1, 1, 2, 2, 3))))

    def quoted(self) -> bytes:
        if hint := self.hint():
            return b'"%s"' % (hint if self.chance(0.7) else hint + self.fragment())
        if self.chance(0.25):
            return self.dictionary.quoted.pick(self.rng, b'"a"')
        return b'"%s"' % (self.rng.choice(STRINGS) if self.chance(0.5) else self.fragment())

    def call(self, signature: Signature | None = None, depth: int = 0) -> bytes:
        signature = signature or self.dictionary.by_last_name.get(self.hint() or b"")
        signature = signature or self.dictionary.signatures.pick(self.rng, Signature(self.word()))
        limit = len(signature.parameters)
        parameters = (*signature.parameters, b"")[
            : limit if self.chance(0.5) else self.rng.randint(min(limit, 1), limit + 1)
        ]
        return b"%s(%s)" % (signature.name, signature.separator.join(self.argument(p, depth + 1) for p in parameters))

    def argument(self, parameter: bytes, depth: int) -> bytes:
        """A term of the kind that a parameter's name suggests, most of the time."""
        if (accepted := self.dictionary.accepted_arguments.get(parameter)) and self.chance(0.35):
            return accepted.pick(self.rng, b"1")
        if self.chance(0.75):
            if _TEXT_PARAMETER.fullmatch(parameter):
                return self.quoted()
            if _NUMBER_PARAMETER.fullmatch(parameter):
                return self.number()
            if _FUNCTION_PARAMETER.fullmatch(parameter) and self.chance(0.3):
                return self.dictionary.signatures.pick(self.rng, Signature(b"f")).name
            if _LIST_PARAMETER.fullmatch(parameter):
                item = self.rng.choice((self.number, self.number, self.quoted))
                items = b", ".join(item() for _ in range(self.rng.choice((1, 3, 3, 8))))
                return self.rng.choice((b"{%s}", b"[%s]")) % items
        return self.term(depth)

    def term(self, depth: int = 0) -> bytes:
        """Something that may be a value in the program's language."""
        roll = self.rng.random()
        if roll < 0.2:
            return self.number()
        if roll < 0.42:
            return self.quoted()
        if roll < 0.66:
            return self.dictionary.accepted_terms.pick(self.rng, b"[]")
        if roll < 0.8 or depth > 1:
            return self.dictionary.terms.pick(self.rng, b"{}")
        return self.word() if roll < 0.87 else self.call(depth=depth)

    def span(self, text: bytes) -> syntax.Span:
        spans = syntax.terms(text)
        return self.rng.choice(spans) if spans and self.chance(0.9) else (0, len(text.rstrip()))

    def offset(self, text: bytes) -> int:
        """A random offset, more often near the start, where formats have their headers."""
        return self.rng.randint(0, min(len(text), self.rng.choice((16, 64, 512, len(text), len(text)))))
