"""Replaces text that varies from run to run, such as a date, with a placeholder that keeps its type and its form."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ..v1.replay import MARK

_MONTH = (
    r"(?:Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?|Sep(?:tember)?|Oct(?:ober)?"
    r"|Nov(?:ember)?|Dec(?:ember)?)"
)
_WEEKDAY = r"(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)(?:s?day|nesday|rsday|urday)?"
_YEAR = r"(?:19|20)\d\d"
_MONTH_NUMBER = r"(?:0?[1-9]|1[0-2])"
_DAY = r"(?:[12]\d|3[01]|0?[1-9])"
_CLOCK = r"(?:[01]?\d|2[0-3]):[0-5]\d(?::[0-6]\d(?:[.,]\d{1,9})?)?"
_UNIT = r"(?:(?:nano|micro|milli)?sec(?:ond)?s?|min(?:ute)?s?|hours?|days?|weeks?|months?|years?|[nuµμm]s|[smhd])"
_AMOUNT = rf"<?\d{{1,12}}(?:\.\d{{1,12}})? ?{_UNIT}"
_START = r"(?:(?<![0-9A-Za-z])|(?<=\dm))"  # which includes the end of a colour code
_NUMBER_START = r"(?<!\d)"

# In the order in which masks are applied.
_PATTERNS = {
    # A line that is drawn again after a carriage return. How often depends on the program's speed.
    "progress": r"(?<![^\n])(?=[^\n]{0,2000}?\r[^\r\n]{0,300}?(?:\d ?%|B/s))[^\n]+",
    "temporary name": (
        r"""(?:/[^/\n'"]{1,80}){1,12}/tmp/[\w.-]+|\bte?mp[._-]?\w{6,12}\b"""
        r"|(?<=\.)(?!\d{6})[A-Za-z0-9]{6}\b"  # six digits are more likely to be microseconds
    ),
    "date": (
        rf"{_NUMBER_START}(?:{_YEAR}[-/.]{_MONTH_NUMBER}[-/.]{_DAY}|{_YEAR}(?:0[1-9]|1[0-2])(?:[0-2]\d|3[01])"
        rf"|{_DAY}[-/.]{_DAY}[-/.]{_YEAR}|{_DAY}/{_DAY}/\d\d)(?!\d)"
        rf"|(?:{_WEEKDAY},? {{1,2}}|{_NUMBER_START}){_DAY}[ /-]{_MONTH}[ /-]{_YEAR}"
        rf"|(?:{_WEEKDAY},? )?{_MONTH} {{1,2}}{_DAY}(?!\d)(?:(?: {_CLOCK}(?: UTC)?)?,? {_YEAR})?"
    ),
    "time": (
        rf"{_NUMBER_START}(?:{_CLOCK}(?: ?[AaPp][Mm]\b)?|(?:1[7-9]|2[0-4])\d{{8}}(?:\d{{3}}){{0,3}}(?:\.\d+)?)(?!\d)"
    ),
    "duration": rf"{_START}(?:{_AMOUNT}(?:,? ?{_AMOUNT}){{0,3}}|an? (?:second|minute|hour|day|week|month|year))\b",
    "rate": rf"{_NUMBER_START}\d{{1,15}}(?:\.\d{{1,12}})? ?[A-Za-z]{{1,12}}/s(?:ec(?:ond)?)?\b",
    "measurement": r"(?<![\d.])\d{1,15}\.\d{1,12}(?!\.?\d)",
    "port": r"(?<=127\.0\.0\.1:)\d{4,5}\b",
    "process id": rf"{_NUMBER_START}[1-9]\d{{0,6}}(?!\d)",
}
KINDS = {kind: re.compile(pattern.encode()) for kind, pattern in _PATTERNS.items()}
_FORM = (
    (re.compile(_WEEKDAY.encode()), b"weekday"),
    (re.compile(_MONTH.encode()), b"month"),
    (re.compile(rb"(?i)[ap]m"), b"am"),
    (re.compile(rb"(?<=:\d\d)[.,]\d+|(?<=\d{10})\.\d+"), b""),  # a fraction of a second, which some omit if it is 0
    (re.compile(rb"\d{4,}"), lambda digits: b"N" * len(digits[0])),
    (re.compile(rb"\d+"), b"N"),
    (re.compile(rb" +"), b" "),
)
_PLACEHOLDER = re.escape(MARK) + b"(?:%s)" % "|".join(KINDS).encode()
_PADDING = re.compile(b"(?<! ) {2,}(?=%s)|(%s[^}]*}}) {2,}" % (_PLACEHOLDER, _PLACEHOLDER))


@dataclass(frozen=True)
class TextMask:
    kind: str
    ordinals: tuple[int, ...] = ()  # which of the texts of that kind, counted from 0. If none are given, all.


def tokens(texts: Iterable[bytes], kind: str) -> list[bytes]:
    return [token for text in texts for token in KINDS[kind].findall(text)]


def count_placeholders(text: bytes) -> tuple[int, bytes]:
    """Returns the number of masked tokens, and the text without them."""
    rest, count = re.subn(_PLACEHOLDER + b"[^}]*}}", b" ", text)
    return count, rest


def mask_texts(texts: Sequence[bytes], masks: Iterable[TextMask]) -> list[bytes]:
    """Ordinals count through all the texts. The spaces next to a masked token become one, as they may be padding."""
    masked = list(texts)
    for mask in masks:
        masked = [_PADDING.sub(lambda found: (found[1] or b"") + b" ", text) for text in _apply(masked, mask)]
    return masked


def _apply(texts: Sequence[bytes], mask: TextMask) -> list[bytes]:
    counter = itertools.count()
    ordinals = set(mask.ordinals)

    def substitute(found: re.Match[bytes]) -> bytes:
        return _placeholder(mask.kind, found[0]) if not ordinals or next(counter) in ordinals else found[0]

    return [KINDS[mask.kind].sub(substitute, text) for text in texts]


def _placeholder(kind: str, token: bytes) -> bytes:
    """A date or a time keeps its form, such as NNNN-N-N. Anything else may have any width and unit."""
    if kind not in ("date", "time"):
        return MARK + kind.encode() + b"}}"
    for pattern, replacement in _FORM:
        token = pattern.sub(replacement, token)
    return b"%s%s %s}}" % (MARK, kind.encode(), token)
