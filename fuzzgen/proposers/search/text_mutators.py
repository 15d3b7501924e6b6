"""Makes values, and mutates text: by term, by token, by line and by byte."""

import random
import re
from collections.abc import Callable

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


class ValueGenerator:
    """`hints` are constants that the change is aimed at; while there are any, they stand in for half of its choices."""

    def __init__(self, dictionary: Dictionary, rng: random.Random) -> None:
        self.dictionary, self.rng = dictionary, rng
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
            self.dictionary.characters.pick(self.rng, b"a") if self.chance(0.85) else self.odd_byte()
        )

    def odd_byte(self) -> bytes:
        return self.rng.choice(ODD_BYTES)

    def fragment(self) -> bytes:
        """A little text, such as a pattern or a format is made of."""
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
            return self.dictionary.proven_terms.pick(self.rng, b"[]")
        if roll < 0.8 or depth > 1:
            return self.dictionary.terms.pick(self.rng, b"{}")
        return self.word() if roll < 0.87 else self.call(depth=depth)

    def span(self, text: bytes) -> syntax.Span:
        spans = syntax.terms(text)
        return self.rng.choice(spans) if spans and self.chance(0.9) else (0, len(text.rstrip()))

    def place(self, text: bytes) -> int:
        """Formats keep their most telling bytes near the start."""
        return self.rng.randint(0, min(len(text), self.rng.choice((16, 64, 512, len(text), len(text)))))


def replace_term(text: bytes, generator: ValueGenerator) -> bytes:
    start, end = generator.span(text)
    return text[:start] + generator.term() + text[end:]


def insert_call(text: bytes, generator: ValueGenerator) -> bytes:
    start, end = generator.span(text)
    return text[:start] + generator.call() + text[end:]


def nest_term(text: bytes, generator: ValueGenerator) -> bytes:
    """Puts a term inside another."""
    (start, end), outer = generator.span(text), generator.call() if generator.chance(0.5) else generator.term()
    left, right = generator.span(outer)
    depth = generator.rng.choice((1,) * 30 + (3, 300))
    return text[:start] + outer[:left] * depth + text[start:end] + outer[right:] * depth + text[end:]


def combine_terms(text: bytes, generator: ValueGenerator) -> bytes:
    """Joins a term to another with an operator, or adds an item after it."""
    _, end = generator.span(text)
    sign = generator.hint() or generator.dictionary.operators.pick(generator.rng, b"+")
    joint = generator.rng.choice((b" %s " % sign, b" %s " % sign, b", ", b" %s " % generator.word()))
    return text[:end] + joint + generator.term() + text[end:]


def replace_token(text: bytes, generator: ValueGenerator) -> bytes:
    """Swaps a token for another of its kind."""
    if not (tokens := syntax.tokens(text)):
        return text + generator.word()
    kind, start, end = tokens[int(len(tokens) * generator.rng.random() ** (1 if len(tokens) < 60 else 4))]
    if kind == "word" and generator.chance(0.4):
        new = generator.dictionary.signatures.pick(generator.rng, Signature(generator.word())).name
    else:
        makers = {"string": generator.quoted, "number": generator.number, "word": generator.word}
        new = (
            makers[kind]()
            if kind in makers
            else generator.hint() or generator.dictionary.operators.pick(generator.rng, b"-")
        )
    return text[:start] + new + text[end:]


def insert_token(text: bytes, generator: ValueGenerator) -> bytes:
    tokens = syntax.tokens(text)
    _, start, end = generator.rng.choice(tokens) if tokens else ("", 0, 0)
    if generator.chance(0.25):
        return text[:start] + text[end:]
    new, gap = generator.word() if generator.chance(0.5) else generator.fragment(), generator.rng.choice((b"", b" "))
    return text[:end] + gap + new + text[end:] if generator.chance(0.5) else text[:start] + new + gap + text[start:]


def edit_string(text: bytes, generator: ValueGenerator) -> bytes:
    """Works inside quotes, where a language keeps its patterns, formats and escapes."""
    strings = [(start + 1, end - 1) for kind, start, end in syntax.tokens(text) if kind == "string"]
    start, end = generator.rng.choice(strings) if strings else (0, len(text.rstrip()))
    at = generator.rng.randint(start, end)
    lead = generator.rng.choice((b"", b"", b"", b"\\", b"%"))
    return text[:at] + lead + generator.fragment() + text[min(at + generator.chance(0.4), end) :]


def edit_lines(text: bytes, generator: ValueGenerator) -> bytes:
    rng, lines = generator.rng, text.splitlines(keepends=True) or [b""]
    at, roll = rng.randrange(len(lines)), rng.random()
    if roll < 0.15:
        del lines[at : at + rng.choice((1, 1, 3, len(lines)))]
    elif roll < 0.3:
        lines[at] = (lines[at].rstrip(b"\n") + b"\n") * rng.choice((2, 2, 3, 40, 300))
    else:
        lines[-1] = lines[-1].rstrip(b"\n") + b"\n"
        made = (
            generator.word() + b" " + generator.term() + b"\n"
            if roll < 0.5
            else generator.dictionary.lines.pick(rng, b"\n")
        )
        lines.insert(at + generator.chance(0.5), made)
    return b"".join(lines)


def edit_bytes(text: bytes, generator: ValueGenerator) -> bytes:
    rng, at = generator.rng, generator.place(text)
    roll, hint = rng.random(), generator.hint()
    if hint and hint.isdigit() and int(hint) < 1 << 32:
        new = int(hint).to_bytes(1 if int(hint) < 256 else 4, rng.choice(("little", "big")))
        return text[:at] + new + text[at + len(new) * generator.chance(0.6) :]
    if roll < 0.25 and at < len(text):
        return text[:at] + bytes([text[at] ^ 1 << rng.randrange(8)]) + text[at + 1 :]
    if roll < 0.35:
        return text[:at] if generator.chance(0.6) else text[: -rng.randint(1, 8)]
    if roll < 0.42:
        return text[:at] + text[at + rng.choice((1, 2, 4, 16)) :]
    if roll < 0.5:
        return text[:at] + text[at : at + rng.choice((1, 4, 16, len(text)))] * rng.choice((2, 2, 10, 100)) + text[at:]
    new = (
        rng.choice(BINARY_NUMBERS)
        if syntax.is_binary(text)
        else rng.choice((generator.character, generator.odd_byte))()
    )
    return text[:at] + new + text[at + len(new) * generator.chance(0.5) :]


TextMutator = Callable[[bytes, ValueGenerator], bytes]
TEXT_MUTATORS: tuple[TextMutator, ...] = (
    replace_term,
    insert_call,
    nest_term,
    combine_terms,
    replace_token,
    insert_token,
    edit_string,
    edit_lines,
    edit_bytes,
)
