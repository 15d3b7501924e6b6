"""Makes values, and mutates text: by term, by token, by line and by byte."""

import random
import re
from collections.abc import Callable

from fuzzgen.propose.search import syntax
from fuzzgen.propose.search.lore import Lore, Signature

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
ODD_BYTES = (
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
BINARY_NUMBERS = (b"\0", b"\xff", b"\x7f", b"\x80", b"\x01", b"\0\0\0\0", b"\xff\xff\xff\xff", b"\xff\xff\xff\x7f")
MAX_TEXT = 200_000

_TEXT_PARAMETER = re.compile(rb"s\d?|re|fmt|sep|opt|what|mode|flags|.*(str|text|name|pattern|regex|format|message).*")
_NUMBER_PARAMETER = re.compile(rb"[ijmnxy]|pos|init|base|level|from|upto|.*(num|int|index|count|size|len|offset).*")
_LIST_PARAMETER = re.compile(rb"t|a\d|.*(list|table|array|items|seq).*")


class Writer:
    """`hints` are constants that the change is aimed at; while there are any, they stand in for half of its choices."""

    def __init__(self, lore: Lore, rng: random.Random) -> None:
        self.lore, self.rng = lore, rng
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
        return self.hint() or self.lore.words.pick(self.rng, b"a")

    def character(self) -> bytes:
        return self.hint() or (self.lore.characters.pick(self.rng, b"a") if self.chance(0.85) else self.odd_byte())

    def odd_byte(self) -> bytes:
        return self.rng.choice(ODD_BYTES)

    def scrap(self) -> bytes:
        """A little text, such as a pattern or a format is made of."""
        makers = (self.character, self.character, self.number, self.word, lambda: self.lore.strings.pick(self.rng, b""))
        return b"".join(self.rng.choice(makers)() for _ in range(self.rng.choice((1, 1, 2, 2, 3))))

    def quoted(self) -> bytes:
        if hint := self.hint():
            return b'"%s"' % (hint if self.chance(0.7) else hint + self.scrap())
        if self.chance(0.25):
            return self.lore.quoted.pick(self.rng, b'"a"')
        return b'"%s"' % (self.rng.choice(STRINGS) if self.chance(0.5) else self.scrap())

    def call(self, signature: Signature | None = None, depth: int = 0) -> bytes:
        signature = signature or self.lore.by_last_name.get(self.hint() or b"")
        signature = signature or self.lore.signatures.pick(self.rng, Signature(self.word()))
        most = len(signature.parameters)
        parameters = (*signature.parameters, b"")[
            : most if self.chance(0.5) else self.rng.randint(min(most, 1), most + 1)
        ]
        return b"%s(%s)" % (signature.name, signature.separator.join(self.argument(p, depth + 1) for p in parameters))

    def argument(self, parameter: bytes, depth: int) -> bytes:
        """A term of the kind that a parameter's name suggests, most of the time."""
        if self.chance(0.75):
            if _TEXT_PARAMETER.fullmatch(parameter):
                return self.quoted()
            if _NUMBER_PARAMETER.fullmatch(parameter):
                return self.number()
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
            return self.lore.proven_terms.pick(self.rng, b"[]")
        if roll < 0.8 or depth > 1:
            return self.lore.terms.pick(self.rng, b"{}")
        return self.word() if roll < 0.87 else self.call(depth=depth)

    def span(self, text: bytes) -> syntax.Span:
        spans = syntax.terms(text)
        return self.rng.choice(spans) if spans and self.chance(0.9) else (0, len(text.rstrip()))

    def place(self, text: bytes) -> int:
        """Formats keep their most telling bytes near the start."""
        return self.rng.randint(0, min(len(text), self.rng.choice((16, 64, 512, len(text), len(text)))))


def replace_term(text: bytes, writer: Writer) -> bytes:
    start, end = writer.span(text)
    return text[:start] + writer.term() + text[end:]


def call_something(text: bytes, writer: Writer) -> bytes:
    start, end = writer.span(text)
    return text[:start] + writer.call() + text[end:]


def nest_term(text: bytes, writer: Writer) -> bytes:
    """Puts a term inside another."""
    (start, end), outer = writer.span(text), writer.call() if writer.chance(0.5) else writer.term()
    left, right = writer.span(outer)
    depth = writer.rng.choice((1,) * 30 + (3, 300))
    return text[:start] + outer[:left] * depth + text[start:end] + outer[right:] * depth + text[end:]


def combine_terms(text: bytes, writer: Writer) -> bytes:
    """Joins a term to another with an operator, or adds an item after it."""
    _, end = writer.span(text)
    sign = writer.hint() or writer.lore.signs.pick(writer.rng, b"+")
    joint = writer.rng.choice((b" %s " % sign, b" %s " % sign, b", ", b" %s " % writer.word()))
    return text[:end] + joint + writer.term() + text[end:]


def replace_token(text: bytes, writer: Writer) -> bytes:
    """Swaps a token for another of its kind."""
    if not (tokens := syntax.tokens(text)):
        return text + writer.word()
    kind, start, end = tokens[int(len(tokens) * writer.rng.random() ** (1 if len(tokens) < 60 else 4))]
    if kind == "word" and writer.chance(0.4):
        new = writer.lore.signatures.pick(writer.rng, Signature(writer.word())).name
    else:
        makers = {"string": writer.quoted, "number": writer.number, "word": writer.word}
        new = makers[kind]() if kind in makers else writer.hint() or writer.lore.signs.pick(writer.rng, b"-")
    return text[:start] + new + text[end:]


def insert_token(text: bytes, writer: Writer) -> bytes:
    tokens = syntax.tokens(text)
    _, start, end = writer.rng.choice(tokens) if tokens else ("", 0, 0)
    if writer.chance(0.25):
        return text[:start] + text[end:]
    new, gap = writer.word() if writer.chance(0.5) else writer.scrap(), writer.rng.choice((b"", b" "))
    return text[:end] + gap + new + text[end:] if writer.chance(0.5) else text[:start] + new + gap + text[start:]


def edit_string(text: bytes, writer: Writer) -> bytes:
    """Works inside quotes, where a language keeps its patterns, formats and escapes."""
    strings = [(start + 1, end - 1) for kind, start, end in syntax.tokens(text) if kind == "string"]
    start, end = writer.rng.choice(strings) if strings else (0, len(text.rstrip()))
    at = writer.rng.randint(start, end)
    lead = writer.rng.choice((b"", b"", b"", b"\\", b"%"))
    return text[:at] + lead + writer.scrap() + text[min(at + writer.chance(0.4), end) :]


def edit_lines(text: bytes, writer: Writer) -> bytes:
    rng, lines = writer.rng, text.splitlines(keepends=True) or [b""]
    at, roll = rng.randrange(len(lines)), rng.random()
    if roll < 0.15:
        del lines[at : at + rng.choice((1, 1, 3, len(lines)))]
    elif roll < 0.3:
        lines[at] = (lines[at].rstrip(b"\n") + b"\n") * rng.choice((2, 2, 3, 40, 300))
    else:
        lines[-1] = lines[-1].rstrip(b"\n") + b"\n"
        made = writer.word() + b" " + writer.term() + b"\n" if roll < 0.5 else writer.lore.lines.pick(rng, b"\n")
        lines.insert(at + writer.chance(0.5), made)
    return b"".join(lines)


def edit_bytes(text: bytes, writer: Writer) -> bytes:
    rng, at = writer.rng, writer.place(text)
    roll, hint = rng.random(), writer.hint()
    if hint and hint.isdigit() and int(hint) < 1 << 32:
        new = int(hint).to_bytes(1 if int(hint) < 256 else 4, rng.choice(("little", "big")))
        return text[:at] + new + text[at + len(new) * writer.chance(0.6) :]
    if roll < 0.25 and at < len(text):
        return text[:at] + bytes([text[at] ^ 1 << rng.randrange(8)]) + text[at + 1 :]
    if roll < 0.35:
        return text[:at] if writer.chance(0.6) else text[: -rng.randint(1, 8)]
    if roll < 0.42:
        return text[:at] + text[at + rng.choice((1, 2, 4, 16)) :]
    if roll < 0.5:
        return text[:at] + text[at : at + rng.choice((1, 4, 16, len(text)))] * rng.choice((2, 2, 10, 100)) + text[at:]
    new = rng.choice(BINARY_NUMBERS) if syntax.is_binary(text) else rng.choice((writer.character, writer.odd_byte))()
    return text[:at] + new + text[at + len(new) * writer.chance(0.5) :]


Edit = Callable[[bytes, Writer], bytes]
EDITS: tuple[Edit, ...] = (
    replace_term,
    call_something,
    nest_term,
    combine_terms,
    replace_token,
    insert_token,
    edit_string,
    edit_lines,
    edit_bytes,
)
