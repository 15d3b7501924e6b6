"""Just enough syntax to cut any text at sensible places: words, numbers, quoted strings and balanced brackets."""

import itertools
import re
from collections.abc import Iterator
from functools import lru_cache

Span = tuple[int, int]

TOKEN = re.compile(
    rb"""(?P<string>"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*')
    |(?P<number>(?<![\w.])(?:0[xX][0-9a-fA-F]+|\d+(?:\.\d+)?(?:[eE][-+]?\d+)?))
    |(?P<word>[$@.]?[A-Za-z_]\w*(?:[.:][A-Za-z_]\w*)*)
    |(?P<open>[(\[{])|(?P<close>[)\]}])|(?P<comma>[,;])
    |(?P<sign>[^\w\s"'()\[\]{},;]{1,3})""",
    re.VERBOSE,
)
MAX_PARSED = 4_096  # bytes; only the start of a longer text is cut by its syntax


@lru_cache(maxsize=2_048)
def _tokens(text: bytes) -> tuple[tuple[str, int, int], ...]:
    return tuple((token.lastgroup or "", *token.span()) for token in TOKEN.finditer(text))


def tokens(text: bytes) -> tuple[tuple[str, int, int], ...]:
    """Each token's kind, start and end."""
    return _tokens(text[:MAX_PARSED])


def terms(text: bytes) -> list[Span]:
    """Spans that could be one value: an atom, a bracketed group with the name before it, or an item of such a group."""
    spans: list[Span] = []
    groups: list[list[int]] = []  # where each open group starts, and where its current item does
    last_start = last_end = -1
    for kind, start, end in tokens(text):
        if kind == "open":
            groups.append([last_start if start - last_end < 2 and last_end >= 0 else start, end])
        elif kind in ("close", "comma") and groups:
            spans.append((groups[-1][1] + text.startswith(b" ", groups[-1][1]), start))
            groups[-1][1] = end
            if kind == "close":
                spans.append((groups.pop()[0], end))
        elif kind in ("string", "number") or (kind == "word" and not text.startswith((b"(", b" ("), end)):
            spans.append((start, end))
        last_start, last_end = (start, end) if kind == "word" else (-1, -1)
    return spans


def calls(text: bytes) -> Iterator[tuple[bytes, list[bytes]]]:
    """Yields the name and the arguments of each call, the innermost first."""
    groups: list[tuple[bytes, list[int]]] = []  # the name before each open group, and where each of its items starts
    name = b""
    for kind, start, end in tokens(text):
        if kind == "open":
            groups.append((name if text[start:end] == b"(" else b"", [end]))
        elif kind in ("close", "comma") and groups:
            groups[-1][1].append(end)
        if kind == "close" and groups:
            called, starts = groups.pop()
            if called:
                yield called, [text[first : after - 1].strip() for first, after in itertools.pairwise(starts)]
        name = text[start:end] if kind == "word" else b""


def is_binary(text: bytes) -> bool:
    return b"\0" in text[:MAX_PARSED]
