"""Mutates text: by term, by token, by line and by byte."""

from collections.abc import Callable

from fuzzgen.proposers.search import syntax
from fuzzgen.proposers.search.dictionary import Signature
from fuzzgen.proposers.search.record_mutators import add_records, overwrite_run, reorder_records, vary_field
from fuzzgen.proposers.search.value_generator import ValueGenerator

BINARY_NUMBERS = (b"\0", b"\xff", b"\x7f", b"\x80", b"\x01", b"\0\0\0\0", b"\xff\xff\xff\xff", b"\xff\xff\xff\x7f")


def replace_term(text: bytes, generator: ValueGenerator) -> bytes:
    start, end = generator.span(text)
    return text[:start] + generator.term() + text[end:]


def insert_call(text: bytes, generator: ValueGenerator) -> bytes:
    start, end = generator.span(text)
    return text[:start] + generator.call() + text[end:]


def nest_term(text: bytes, generator: ValueGenerator) -> bytes:
    """Puts a term inside another."""
    start, end = generator.span(text)
    outer = generator.call() if generator.chance(0.5) else generator.term()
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
    """Edits inside quotes, where a language keeps its patterns, formats and escapes."""
    strings = [(start + 1, end - 1) for kind, start, end in syntax.tokens(text) if kind == "string"]
    start, end = generator.rng.choice(strings) if strings else (0, len(text.rstrip()))
    at = generator.rng.randint(start, end)
    lead = generator.rng.choice((b"", b"", b"", b"\\", b"%"))
    return text[:at] + lead + generator.fragment() + text[min(at + generator.chance(0.4), end) :]


def edit_lines(text: bytes, generator: ValueGenerator) -> bytes:
    rng = generator.rng
    lines = text.splitlines(keepends=True) or [b""]
    at = rng.randrange(len(lines))
    roll = rng.random()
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
    rng = generator.rng
    at = generator.offset(text)
    roll = rng.random()
    hint = generator.hint()
    if hint and hint.isdigit() and int(hint) < 1 << 32:
        new = int(hint).to_bytes(1 if int(hint) < 256 else 4, rng.choice(("little", "big")))
        return text[:at] + new + text[at + len(new) if generator.chance(0.6) else at :]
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
        else rng.choice((generator.character, generator.character, generator.special_byte, generator.code_point))()
    )
    return text[:at] + new + text[at + len(new) if generator.chance(0.5) else at :]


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
    add_records,
    vary_field,
    overwrite_run,
    reorder_records,
)
