"""Inputs in the formats that many programs read, drawn with Hypothesis."""

import csv
import gzip
import io
import json
import random
import tarfile
import zipfile
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

from hypothesis import HealthCheck, Phase, Verbosity, given, seed, settings
from hypothesis import strategies as st

from fuzzgen.harness import FOLDER, Entry

T = TypeVar("T")

_NAMES = st.sampled_from(["a", "b", "id", "name", "key", "value", "items", "first name", "x-1", "é", ""])
_TEXT = _NAMES | st.text("abcXYZ 019,.\"'\\/\t\n<&é€😀\x01", max_size=12)
_SCALARS = st.none() | st.booleans() | st.integers(-3, 12) | st.integers() | st.floats(allow_nan=False) | _TEXT
_PAIRS = st.dictionaries(_NAMES, _SCALARS, min_size=1, max_size=4)


# Strategies take no lambdas: to describe one, Hypothesis walks sys.modules, and fails if another thread is importing.
def _containers(inner: st.SearchStrategy[Any]) -> st.SearchStrategy[Any]:
    return st.lists(inner, max_size=5) | st.dictionaries(_NAMES, inner, max_size=4)


def _rows(width: int) -> st.SearchStrategy[list[list[Any]]]:
    return st.lists(st.lists(_SCALARS, min_size=width, max_size=width), min_size=2, max_size=6)


def _table(rows: list[list[Any]], delimiter: str) -> str:
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator="\n").writerows([list("abcd")[: len(rows[0])], *rows])
    return text.getvalue()


def _lines(form: str, pairs: dict[str, Any]) -> str:
    return "".join(form.format(key, json.dumps(value)) + "\n" for key, value in pairs.items())


def _as_file(text: str) -> bytes:
    return text.encode() + b"\n"


_VALUES = st.recursive(_SCALARS, _containers, max_leaves=10)
DOCUMENTS = st.one_of(
    st.builds(json.dumps, _VALUES, indent=st.sampled_from([None, None, 2]), ensure_ascii=st.booleans()),
    st.lists(_VALUES.map(json.dumps), min_size=1, max_size=4).map("\n".join),
    st.lists(_PAIRS, min_size=1, max_size=4).map(json.dumps),
    st.builds(_table, st.integers(1, 4).flatmap(_rows), st.sampled_from(",,\t; ")),
    st.builds(_lines, st.sampled_from(["{} = {}", "{}: {}", "<{0}>{1}</{0}>", "[{0}]\n{0}={1}", "# {}\n* {}"]), _PAIRS),
    st.lists(st.lists(_TEXT, max_size=8).map(" ".join), min_size=1, max_size=8).map("\n".join),
).map(_as_file) | st.binary(min_size=1, max_size=200)

_ENTRIES = st.one_of(
    st.builds(Entry, data=DOCUMENTS, mode=st.sampled_from([0o644, 0o644, 0o755, 0o444])),
    st.sampled_from([FOLDER, Entry("symlink", b"a.txt"), Entry("symlink", b"missing")]),
)
_PLACES = [b"a.txt", b"b.json", b".hidden", b"main.c", b"two words", b"sub/c.md", b"sub/d.txt", b"sub/deep/e"]
TREES = st.dictionaries(st.sampled_from(_PLACES), _ENTRIES, min_size=1, max_size=5)

# The first inputs that are tried, before anything is known about the program.
PLAIN_INPUTS = (
    b"Hello, world!\nthe quick brown fox 123\n",
    b'{"a": [1, 2.5, "three"], "b": {"c": null, "d": true}}\n',
)


def draw(strategy: st.SearchStrategy[T], count: int, seeded_by: int) -> list[T]:
    drawn: list[T] = []

    @seed(seeded_by)
    @settings(
        max_examples=count,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        verbosity=Verbosity.quiet,
        suppress_health_check=list(HealthCheck),
    )
    @given(strategy)
    def collect(value: T) -> None:
        drawn.append(value)

    collect()
    return drawn


def large_input(words: Sequence[bytes], rng: random.Random) -> bytes:
    """Enough data to cross the usual buffer sizes: text, noise, runs, or a mixture."""
    size = rng.choice((300, 1_100, 4_200, 9_000, 20_000, 70_000, 140_000))
    vocabulary = [word + rng.choice((b" ", b" ", b" ", b"\n")) for word in rng.choices(words, k=rng.choice((3, 60)))]
    by_byte = rng.choices(vocabulary, k=256)
    kinds: list[Callable[[int], bytes]] = [
        lambda n: b"".join(map(by_byte.__getitem__, rng.randbytes(n // 5))),
        lambda n: rng.choice((b"\0", b"a", b"ab", b"abcd", vocabulary[0])) * (n // 2),
        rng.randbytes,
    ]
    if rng.random() < 0.5:
        return rng.choice(kinds)(size)[:size]
    return b"".join(rng.choice(kinds)(rng.randrange(size // 8)) for _ in range(16))[:size]


def _zip(data: bytes, method: int, level: int | None = None) -> bytes:
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as writer:
        writer.writestr(zipfile.ZipInfo("a.txt"), data, method, level)
    return archive.getvalue()


def _tar(data: bytes) -> bytes:
    archive, member = io.BytesIO(), tarfile.TarInfo("a.txt")
    member.size = len(data)
    with tarfile.open(fileobj=archive, mode="w") as writer:
        writer.addfile(member, io.BytesIO(data))
    return archive.getvalue()


# The ways in which a file may arrive archived, compressed or in another encoding.
ENCODERS: tuple[Callable[[bytes], bytes], ...] = (
    partial(_zip, method=zipfile.ZIP_DEFLATED),
    partial(_zip, method=zipfile.ZIP_DEFLATED, level=0),
    partial(_zip, method=zipfile.ZIP_STORED),
    partial(gzip.compress, mtime=0),
    _tar,
    lambda data: data.replace(b"\n", b"\r\n"),
    lambda data: b"\xef\xbb\xbf" + data,
    lambda data: data.decode(errors="replace").encode("utf-16"),
)
