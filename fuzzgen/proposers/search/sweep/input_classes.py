"""Classes of input on which programs differ: line ends, sizes and encodings, and special text inside the values."""

import gzip
import itertools
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

LARGE = 5_000  # bytes: past a page, and past 1 kB in either meaning
HUGE = 70_000  # past the usual buffer of 64 KiB
BAD_LINE = b"?! bad line\n"
TABLE = b"name\tcity\tyear\tnote\nAda\tLondon\t1815\tone, two\nEmmy\tErlangen\t1882\tthree-four\n"
MANY_LINES = "over a thousand lines"
MAX_REPEATED_LINE = 60  # bytes
MAX_TOKENS = 24  # of one input, that are tried for whether they can be replaced

_SEPARATOR = re.compile(rb"[^\w\n\x80-\xff]+")
_TOKEN = re.compile(rb"(?<![\w\\.-])(?:[A-Za-z]{2,}[A-Za-z0-9]*|\d+)(?![\w.-])")

# Put in the place of a word. Escapes are given both raw and as most formats spell them.
SPECIAL_WORDS: Mapping[str, bytes] = {
    "an accented letter": "café".encode(),
    "an emoji": "a😀b".encode(),
    "a space": b"two words",
    "escaped quotes": rb"a\"b\\c",
    "escaped white space": rb"a\tb\nc\rd",
    "an empty value": b"",
    "markup characters": b"a<b>&c",
    "a leading digit": b"2nd",
    "wide characters": "日本語".encode(),
    "a dot": b"a.b",
    "a hyphen": b"a-b",
    "a dollar sign and an underscore": b"$a_1",
    "escaped control characters": rb"a\u0001\b\f\u001f\u007f",
    "escaped Unicode": rb"\u00e9\ud83d\ude00\/",
    "fullwidth letters": "\uff21\uff42\uff11".encode(),
    "joined emoji": "\U0001f469\u200d\U0001f52c\u2764\ufe0f".encode(),
    "a zero-width space": "a\u200bb".encode(),
    "letters whose case is special": "Stra\u00dfe\u0130\u03a3".encode(),
    "a combining mark": "e\u0301a".encode(),
    "a line separator": "a\u2028b\u00a0c\u0085".encode(),
    "separators": b"a,b;c",
    "an equals sign": b"a = b",
    "brackets": b"a[0]{b}(c)",
    "a bar and a colon": b"a|b:c",
    "a comment marker": b"a#b//c",
    "a percent sign": b"100%s",
    "an apostrophe": b"it's",
    "raw quotes": b'a"b',
    "a raw backslash": b"a\\b",
    "a raw tab": b"a\tb",
    "raw control characters": b"a\x01\x1b\x7fb",
    "upper case": b"ZEBRA",
    "only digits": b"10",
    "surrounding spaces": b"  a  ",
    "a long word": b"abcdefghij" * 12,
    "invalid UTF-8": b"a\xff\xc3b",
    "a NUL byte": b"a\0b",
}
SPECIAL_NUMBERS: Mapping[str, bytes] = {
    "zero": b"0",
    "a negative number": b"-7",
    "negative zero": b"-0",
    "a trailing zero": b"1.50",
    "an exponent": b"1E+21",
    "a tiny fraction": b"0.0000001",
    "leading zeros": b"007",
    "a number past 32 bits": b"4294967297",
    "a number past 64 bits": b"18446744073709551617",
}
ORDINARY_WORDS = (
    b"lemon", b"river", b"stone", b"cloud", b"tiger", b"piano", b"ocean", b"maple", b"candle", b"window", b"garden",
    b"silver", b"meadow", b"rocket", b"violet", b"copper",
)  # fmt: skip


@dataclass(frozen=True)
class Token:
    """The first occurrence of a word or a number in an input."""

    text: bytes
    start: int
    context: bytes  # the signs around it, which tell a key from a value


def whole_input_classes(data: bytes) -> Iterator[tuple[str, bytes]]:
    """Yields a description and an input for each class, the most telling first. Many will not suit a given format."""
    lines = data.splitlines(keepends=True) or [b""]
    yield "input with mixed line ends and white space", _mixed_white_space(lines[:40])
    yield "input with no final newline", data.rstrip(b"\n")
    yield "empty input", b""
    yield "every printable character", b"".join(bytes(range(n, min(n + 24, 127))) + b"\n" for n in range(32, 127, 24))
    yield "every byte value", bytes(range(256))
    yield "input with CRLF line ends", data.replace(b"\n", b"\r\n")
    yield "input with blank lines", b"\n" + b"\n\n".join(line.rstrip(b"\n") for line in lines[:40]) + b"\n\n\n"
    yield "input with a line of spaces", b"".join([*lines[:1], b"  \n", *lines[1:40]])
    yield "input with CR line ends", data.replace(b"\n", b"\r")
    yield "input with doubled separators", _doubled_separators(data)
    yield "input with separators at both ends", _separators_at_both_ends(data)
    yield "Latin-1 text", b"\xc4\xd6\xdc \xe4\xf6\xfc \xdf\xe9\xa0\xff\n"
    yield "one line", lines[0]
    yield "the same input twice", data + data
    yield "a large input", large_input(data)
    yield (
        "indented input with trailing spaces",
        b"".join(b" \t" + line.rstrip(b"\n") + b" \t \n" for line in lines[:40]),
    )
    yield "a truncated input", data[: len(data) * 2 // 3]
    yield "input with trailing garbage", data + b"garbage ]\n"
    yield "input with a bad line", b"".join([*lines[: len(lines) // 2], BAD_LINE, *lines[len(lines) // 2 :]])
    yield "lower-case input", data.lower()
    yield "upper-case input", data.upper()
    yield "input in reverse order", b"".join(line.rstrip(b"\n") + b"\n" for line in reversed(lines))
    yield "input on one long line", data.replace(b"\n", b" ") + b"\n"
    yield "input with a byte order mark", b"\xef\xbb\xbf" + data
    yield "gzipped input", gzip.compress(data, mtime=0)
    yield "only a newline", b"\n"
    yield "one byte", data[:1]
    yield "exactly 32 bytes", data[:32]
    yield MANY_LINES, _many_lines(lines)
    yield "a huge input", data * (HUGE // max(len(data), 1) + 1)


def _mixed_white_space(lines: Sequence[bytes]) -> bytes:
    """Several classes at once, as there is no time to try every option on each of them."""
    layouts = itertools.cycle((b"%s\r\n", b"%s\n\n", b"  %s\n", b"%s \t\n", b"\t%s\r\n\r\n"))
    return b"".join(layout % line.rstrip(b"\n") for layout, line in zip(layouts, lines, strict=False)).rstrip()


def _doubled_separators(data: bytes) -> bytes:
    return _SEPARATOR.sub(rb"\g<0>\g<0>", data)


def _separators_at_both_ends(data: bytes) -> bytes:
    commonest = max(Counter(_SEPARATOR.findall(data)).items(), key=lambda item: item[1], default=(b" ", 0))[0]
    return b"".join(commonest * 2 + line + commonest * 3 + b"\n" for line in data.splitlines()[:40])


def with_varied_lines(data: bytes) -> bytes:
    """A short text, and then copies of it with other separators and letters, so that more options have an effect."""
    text = data.rstrip(b"\n") + b"\n"
    accented = re.sub(rb"[aeo]", "\u00e9".encode(), text)
    return b"".join([text, _doubled_separators(text), _separators_at_both_ends(text), accented, b"word\n"])


def _many_lines(lines: Sequence[bytes]) -> bytes:
    """Longer lines come late, to show how much a program looks at before it decides on a layout, a type or a limit."""
    first, *rest = (line.rstrip(b"\n") + b"\n" for line in lines)
    shortest = min((line for line in rest if line.strip()), key=len, default=first)[-MAX_REPEATED_LINE:]
    longer = [re.sub(rb"[A-Za-z]+", rb"\g<0>" + b"x" * extra, shortest) for extra in (10, 20, 30)]
    return b"".join([first, shortest * 20, longer[0], shortest * 100, longer[1], shortest * 910, longer[2]])


def large_input(data: bytes) -> bytes:
    return data * (LARGE // max(len(data), 1) + 1)


def find_tokens(data: bytes) -> list[Token]:
    """Distinct words and numbers, taken from each context in turn."""
    by_context: dict[bytes, list[Token]] = {}
    seen = set()
    for found in _TOKEN.finditer(data[:4_000]) if b"\0" not in data else ():
        before = data[max(found.start() - 1, 0) : found.start()] or b"\n"
        after = re.sub(rb"[\w\s]", b"", data[found.end() : found.end() + 2])
        context = (b"0" if found[0].isdigit() else b"a") + before + after
        if found[0] not in seen:
            seen.add(found[0])
            by_context.setdefault(context, []).append(Token(found[0], found.start(), context))
    groups = sorted(by_context.values(), key=len, reverse=True)
    ranked = sorted((rank, order, token) for order, group in enumerate(groups) for rank, token in enumerate(group))
    in_largest = [token for _, order, token in ranked if order < 5]
    return in_largest[:MAX_TOKENS]


def substitute(data: bytes, replacements: Sequence[tuple[Token, bytes]]) -> bytes:
    for token, text in sorted(replacements, key=lambda pair: -pair[0].start):
        data = data[: token.start] + text + data[token.start + len(token.text) :]
    return data
