"""Values that an option or an operand is likely to accept, judged by its documentation and by the case's own input."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import lru_cache

from fuzzgen.harness import FOLDER, Entry, Files, from_name
from fuzzgen.options import Option
from fuzzgen.proposers.search.dictionary import Dictionary
from fuzzgen.proposers.search.inputs import Input

MAX_DESCRIPTION_WORDS = 8
MAX_ASSETS = 6


class Kind(Enum):
    OUTPUT = auto()
    FOLDER = auto()
    FILE = auto()
    COLOUR = auto()
    DATE = auto()
    TIME = auto()
    FRACTION = auto()
    CHARACTER = auto()
    NUMBER = auto()
    TEXT = auto()


# What a placeholder says about its kind. The first match counts.
_KIND_PATTERNS = {
    Kind.OUTPUT: r"^(out|dest|dst)(put)?([-_. ]?(file|name|path|\w{1,4}))?$",
    Kind.COLOUR: r"colou?rs?$|style$|^[fb]g$",
    Kind.FOLDER: r"dir|folder",
    Kind.FILE: r"file|path|input|(?<!de)script|font|config|dict|source|^src|^in\d?$|\w\.\w{1,5}$",
    Kind.DATE: r"date|day|since|until",
    Kind.TIME: r"time$|clock",
    Kind.FRACTION: r"float|frac|ratio|prob|rate$|real|double",
    Kind.CHARACTER: r"char|delim|sep",
    Kind.NUMBER: r"^[#nkxy]$|num|int|size|count|width|height|len|level|bytes|offset|max|min|depth|code|col|line|seed",
}
_CONSTANTS = {
    Kind.OUTPUT: (b"out.txt",),
    Kind.COLOUR: (b"red", b"bold blue", b"#ff8800", b"208", b"never", b"always", b"none"),
    Kind.DATE: (b"2021-03-04", b"2021-03-04 10:30", b"2021-03-04T10:30:00Z"),
    Kind.TIME: (b"10:30", b"10:30:15", b"5s", b"2"),
    Kind.FRACTION: (b"0.5", b"0.1", b"0.9", b"1", b"0", b"2.5"),
    Kind.CHARACTER: (b",", b"\t", b";", b" ", b"x", b"\\t"),
    Kind.NUMBER: (b"2", b"5", b"1", b"20", b"0", b"10", b"3", b"60", b"100", b"1000"),
    Kind.TEXT: (b"2", b"a", b"1,2", b"10", b"1-3", b".", b"0", b"0.5", b"40"),
}
_IN_INPUT = {
    Kind.DATE: re.compile(rb"\b\d{4}[-/]\d\d[-/]\d\d"),
    Kind.TIME: re.compile(rb"\b\d\d:\d\d(?::\d\d)?"),
    Kind.TEXT: re.compile(rb"\b[A-Za-z]\w{1,23}\b|(?<=[,|\t] )\w[\w ]{2,30}\w(?= ?[,|\t])"),
}


@dataclass(frozen=True)
class Value:
    text: bytes
    files: Files = field(default_factory=dict)  # that it names


@lru_cache(maxsize=4_096)
def kind_of(placeholder: str) -> Kind:
    return next(
        (kind for kind, pattern in _KIND_PATTERNS.items() if re.search(pattern, placeholder.lower())), Kind.TEXT
    )


def likely_values(option: Option, text: bytes, dictionary: Dictionary) -> list[Value]:
    """The likeliest value comes first. `text` is the input of the case that the value is for."""
    kind = kind_of(option.value or "")
    if kind is Kind.TEXT:
        kind = kind_of(option.name.lstrip("-")) if len(option.name) > 2 else kind
    documented = dictionary.documented_values.of(option)
    described = [from_name(word) for word in option.words]
    in_source = [word for word in described if word in dictionary.literals.strings or word[:1].isdigit()]
    own_kind = list(values_of_kind(kind, text))
    texts = [
        *map(from_name, option.choices),
        *_spelled_out(option.value or ""),
        *own_kind[:2],
        *documented,
        *own_kind[2:],
        *in_source[:MAX_DESCRIPTION_WORDS],
    ]
    values = [Value(each) for each in dict.fromkeys(texts)]
    paths = list(_paths(option, kind, text, dictionary))
    return [*paths, *values] if kind in (Kind.FILE, Kind.FOLDER) else [*values, *paths]


def _spelled_out(placeholder: str) -> list[bytes]:
    """A placeholder such as USER[:PASSWORD] or KEY=VALUE shows the form of its value."""
    parts = re.fullmatch(r"([A-Z]+)\[?([:=])([A-Z]+)\]?", placeholder.upper())
    is_text = parts and kind_of(parts[1]) is kind_of(parts[3]) is Kind.TEXT
    return [from_name("".join(parts.groups()).lower())] if parts and is_text else []


def values_of_kind(kind: Kind, text: bytes) -> Iterator[bytes]:
    """Values that occur in `text` come first, as a filter or a pattern has an effect only if it matches something."""
    if kind in _IN_INPUT and b"\0" not in text:
        counts = Counter(_IN_INPUT[kind].findall(text[:4_096]))
        found = sorted(counts, key=lambda value: (-min(counts[value], 3), len(value) < 3))
        yield from dict.fromkeys([*found[:2], *found[len(found) // 2 :][:1], *found[-1:]])
    yield from _CONSTANTS.get(kind, ())


def file_value(content: Input, stem: bytes = b"extra") -> Value:
    return Value(stem + content.suffix, {stem + content.suffix: Entry(data=content.data)})


def _paths(option: Option, kind: Kind, text: bytes, dictionary: Dictionary) -> Iterator[Value]:
    assets = {os.path.splitext(name)[1]: name for name in dictionary.assets}
    if kind is Kind.FOLDER:
        yield from (Value(name) for name in dictionary.asset_names[:MAX_ASSETS] if name not in dictionary.assets)
        yield Value(b"folder", {b"folder": FOLDER})
        yield Value(b".")
    elif kind is Kind.FILE:
        named = dictionary.inputs.for_file_name(from_name(option.value or ""))
        described = dictionary.inputs.for_description([*option.words[:15], option.name.lstrip("-")])
        yield from (Value(name) for name in list(assets.values())[:MAX_ASSETS])
        yield from (file_value(content) for content in [*filter(None, [named]), *described[:3], Input(text)])
        yield Value(b"out.txt")
