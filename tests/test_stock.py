"""The stock's samples are well-formed, and related formats agree."""

import ast
import bz2
import configparser
import csv
import gzip
import json
import lzma
import re
import sqlite3
import tarfile
import tomllib
import wave
import zipfile
from collections.abc import Callable
from contextlib import closing
from functools import partial
from io import BytesIO, StringIO
from xml.etree import ElementTree

import pytest
import tree_sitter
import tree_sitter_c
import tree_sitter_cpp
import tree_sitter_go
import tree_sitter_rust
import yaml
from elftools.elf.elffile import ELFFile
from PIL import Image

from fuzzgen.proposers.search.stock import formats

STOCK = {entry.name: entry for entry in formats()}


def parse_table(data: bytes, delimiter: str = ",") -> None:
    text = data.decode()
    if ";" in text.splitlines()[0]:
        delimiter = ";"
    rows = csv.reader(StringIO(text, newline=""), delimiter=delimiter, strict=True)
    assert len({len(row) for row in rows}) == 1


def parse_source(grammar: Callable[[], object], data: bytes) -> None:
    assert not tree_sitter.Parser(tree_sitter.Language(grammar())).parse(data).root_node.has_error


def parse_image(kind: str, data: bytes) -> None:
    Image.open(BytesIO(data), formats=[kind]).load()


def parse_zip(data: bytes) -> None:
    assert zipfile.ZipFile(BytesIO(data)).testzip() is None


def parse_tar(data: bytes) -> None:
    with tarfile.open(fileobj=BytesIO(data)) as archive:
        assert len(archive.getmembers()) >= 3


def parse_wav(data: bytes) -> None:
    with wave.open(BytesIO(data)) as sound:
        frames = sound.getnframes()
        assert len(sound.readframes(frames)) == frames * sound.getnchannels() * sound.getsampwidth()


def parse_sql(data: bytes) -> None:
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript(data.decode())


def parse_database(data: bytes) -> None:
    with closing(sqlite3.connect(":memory:")) as database:
        database.deserialize(data)
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert database.execute("SELECT count(*) FROM items").fetchone()[0] >= 12


def parse_elf(data: bytes) -> None:
    program = ELFFile(BytesIO(data))
    assert [section.name for section in program.iter_sections()] == ["", ".text", ".rodata", ".symtab", ".strtab"]


def parse_fastq(data: bytes) -> None:
    lines = data.splitlines()
    for header, bases, separator, scores in zip(*(lines[n::4] for n in range(4)), strict=True):
        assert header.startswith(b"@")
        assert separator.startswith(b"+")
        assert len(bases) == len(scores)


PARSERS: dict[str, Callable[[bytes], object]] = {
    "plain text": bytes.decode,
    "JSON": json.loads,
    "JSON Lines": lambda data: [json.loads(line) for line in data.splitlines()],
    "CSV": parse_table,
    "TSV": partial(parse_table, delimiter="\t"),
    "YAML": lambda data: list(yaml.compose_all(data)),
    "TOML": lambda data: tomllib.loads(data.decode()),
    "INI": lambda data: configparser.ConfigParser().read_string(data.decode()),
    "XML": ElementTree.fromstring,
    "SVG": ElementTree.fromstring,
    "SQL": parse_sql,
    "Python": ast.parse,
    "C": partial(parse_source, tree_sitter_c.language),
    "C++": partial(parse_source, tree_sitter_cpp.language),
    "Go": partial(parse_source, tree_sitter_go.language),
    "Rust": partial(parse_source, tree_sitter_rust.language),
    "FASTQ": parse_fastq,
    **{kind: partial(parse_image, kind) for kind in ("PNG", "JPEG", "GIF", "BMP", "PPM")},
    "gzip": gzip.decompress,
    "bzip2": bz2.decompress,
    "xz": lzma.decompress,
    "zip": parse_zip,
    "tar": parse_tar,
    "gzipped tar": parse_tar,
    "WAV": parse_wav,
    "SQLite": parse_database,
    "ELF": parse_elf,
}


def typical_text(name: str) -> str:
    return STOCK[name].samples[0].data.decode()


@pytest.mark.parametrize(
    ("name", "data"),
    [pytest.param(name, s.data, id=f"{name}: {s.name}") for name in PARSERS for s in STOCK[name].samples],
)
def test_a_sample_is_well_formed(name: str, data: bytes) -> None:
    PARSERS[name](data)


def test_names_are_unique_and_every_format_can_be_found() -> None:
    assert len(STOCK) == len(formats())
    for entry in formats():
        assert len({sample.name for sample in entry.samples}) == len(entry.samples) > 0
        assert entry.suffixes and all(suffix.startswith(b".") for suffix in entry.suffixes)
        assert entry.keywords and all(keyword == keyword.lower() for keyword in entry.keywords)


def test_the_stock_is_the_same_each_time_it_is_made() -> None:
    assert formats.__wrapped__() == formats()


def test_related_formats_name_the_same_sequences() -> None:
    names = re.findall(r"^>(\S+)", typical_text("FASTA"), re.MULTILINE)
    assert [line[1:].split()[0] for line in typical_text("FASTQ").splitlines()[::4]] == names
    for name in ("BED", "SAM", "VCF", "GFF", "list of names"):
        records = [line for line in typical_text(name).splitlines() if not line.startswith(("#", "@"))]
        assert {record.split("\t")[0] for record in records} <= set(names)
