"""Mutates an input made of records, such as lines of a log or a table, and mostly keeps it well-formed."""

import random
import re

from fuzzgen.proposers.search.syntax import MAX_PARSED
from fuzzgen.proposers.search.value_generator import ValueGenerator

_FIELD = re.compile(rb"\d+|[A-Za-z_]+")


def add_records(text: bytes, generator: ValueGenerator) -> bytes:
    """Copies a few neighbouring lines, once or many times, with some of their values changed."""
    rng = generator.rng
    lines = _lines(text)
    start = rng.randrange(len(lines))
    end = start + rng.choice((1, 1, 2, 4, len(lines)))
    record = b"".join(lines[start:end])[:MAX_PARSED]
    rate = rng.choice((0.1, 0.3))

    def vary(found: re.Match[bytes]) -> bytes:
        return _similar_value(found[0], rng) if generator.chance(rate) else found[0]

    lines[end:end] = [_FIELD.sub(vary, record) for _ in range(rng.choice((1, 1, 2, 5, 12)))]
    return b"".join(lines)


def vary_field(text: bytes, generator: ValueGenerator) -> bytes:
    """Replaces one to three words or numbers: with a similar value, or with another from the same text."""
    rng = generator.rng
    for _ in range(rng.randint(1, 3)):
        fields = list(_FIELD.finditer(text, 0, MAX_PARSED))
        if not fields:
            break
        found = rng.choice(fields)
        same_kind = [other[0] for other in fields if other[0].isdigit() == found[0].isdigit()]
        new = generator.hint() or (rng.choice(same_kind) if generator.chance(0.3) else _similar_value(found[0], rng))
        text = text[: found.start()] + new + text[found.end() :]
    return text


def overwrite_run(text: bytes, generator: ValueGenerator) -> bytes:
    """Repeats a character or a short word over part of a line, and keeps the line's length."""
    words = list(re.finditer(rb"\S{2,}", text[:MAX_PARSED]))
    if not words:
        return text + generator.character()
    rng = generator.rng
    word = rng.choices(words, [len(each[0]) for each in words])[0]
    length = min(rng.choice((1, 1, 3, 12, 40, len(word[0]))), len(word[0]))
    start = rng.choice((word.start(), rng.randint(word.start(), word.end() - length), word.end() - length))
    filler = generator.character() if generator.chance(0.6) else generator.word()
    return text[:start] + (filler * length)[:length] + text[start + length :]


def reorder_records(text: bytes, generator: ValueGenerator) -> bytes:
    lines = _lines(text)
    roll = generator.rng.random()
    if roll < 0.3:
        lines.reverse()
    elif roll < 0.5:
        lines.sort()
    else:
        lines.insert(generator.rng.randrange(len(lines)), lines.pop(generator.rng.randrange(len(lines))))
    return b"".join(lines)


def _lines(text: bytes) -> list[bytes]:
    return (text.removesuffix(b"\n") + b"\n").splitlines(keepends=True)


def _similar_value(value: bytes, rng: random.Random) -> bytes:
    """A number keeps its width, so that dates and times mostly stay valid. A word keeps its alphabet."""
    if value.isdigit():
        number = max(int(value[-9:]) + rng.choice((-10, -3, -1, -1, 1, 1, 2, 7, 10)), 0)
        return value[:-9] + b"%0*d" % (len(value[-9:]), number)
    roll = rng.random()
    if roll < 0.4:
        return bytes(rng.sample(value, len(value)))
    if roll < 0.6:
        return value.swapcase()
    return value * rng.choice((2, 5, 20)) if roll < 0.8 else value[: rng.randint(1, len(value))]
