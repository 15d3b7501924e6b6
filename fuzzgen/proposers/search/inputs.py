"""Whole inputs that may be valid for the program, from its docs, its examples, its unit tests and the stock."""

import math
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from fuzzgen.proposers.search import stock
from fuzzgen.proposers.search.examples import Examples

MAX_OF_EACH_SOURCE = 14  # inputs that are tried from the docs, from the examples and from the unit tests
PLAIN_TEXT = "plain text"  # the name of that format
MAX_RECORDS = 14  # lines of the same shape that are joined into one input
MIN_EVIDENCE = 2  # for a format: a suffix in the source, or about six mentions in the docs
MAX_EXAMPLE = 20_000  # bytes


@dataclass(frozen=True)
class Input:
    data: bytes
    suffix: bytes = b".txt"
    description: str = "an example file"
    format: stock.Format | None = field(default=None, compare=False)  # if it is from the stock
    likely: bool = field(default=True, compare=False)  # whether the program's docs or files suggest that it reads this

    @property
    def is_plain_text(self) -> bool:
        return self.format is not None and self.format.name == PLAIN_TEXT


class InputLibrary:
    def __init__(self, examples: Examples, source_strings: Iterable[bytes]) -> None:
        self.accepted: list[Input] = []  # inputs that the program is known to read, and other samples of their formats
        self._examples = examples
        self._source_strings = set(source_strings)
        self._by_suffix = {suffix: each for each in reversed(stock.formats()) for suffix in each.suffixes}

    def candidates(self, text: str) -> list[Input]:
        """One input of each kind: plain text, and then the likeliest first. `text` is the program's help and manual.

        Plain text comes first because a program that does as much with it as with anything has no format of its own.
        """
        words = Counter(re.findall(r"\.?[a-z][a-z0-9+]*", text.lower()))
        evidence = {each.name: self._evidence(each, words) for each in stock.formats()}
        formats = sorted(stock.formats(), key=lambda each: (each.name != PLAIN_TEXT, -evidence[each.name]))
        threshold = max(0.6 * max(evidence.values()), MIN_EVIDENCE)
        likely = {PLAIN_TEXT, *(name for name in evidence if evidence[name] >= threshold)}
        typical = [replace(samples_of(each)[0], likely=each.name in likely) for each in formats]
        own = [list(self._example_files()), list(self._test_inputs()), list(self._documented_inputs())]
        firsts = [inputs[0] for inputs in own if inputs]
        others = [each for inputs in own for each in inputs[1:MAX_OF_EACH_SOURCE]]
        return list(dict.fromkeys([*typical[:2], *firsts, typical[2], *others, *typical[3:]]))

    def for_file_name(self, name: bytes) -> Input | None:
        """The input that the docs or the examples give under this name, or else a sample of the suffix's format."""
        base_name = os.path.basename(name)
        stem, suffix = os.path.splitext(base_name)
        if data := self._examples.files.get(base_name):
            return Input(data, suffix)
        if suffix in (b".gz", b".bz2", b".xz") and os.path.splitext(stem)[1]:
            return self.for_file_name(stem)
        return samples_of(self._by_suffix[suffix])[0] if suffix in self._by_suffix else None

    def all_for_file_name(self, name: bytes) -> list[bytes]:
        """The contents that the docs or the examples give under this name, and then their others of the same format."""
        suffix = os.path.splitext(name)[1]
        suffixes = self._by_suffix[suffix].suffixes if suffix in self._by_suffix else (suffix,)
        named = self._examples.files.get(os.path.basename(name))
        blocks = [block.text for block in self._examples.blocks if block.suffix in suffixes]
        files = [data for other, data in self._examples.files.items() if os.path.splitext(other)[1] in suffixes]
        return list(dict.fromkeys(filter(None, [named, *blocks, *files])))

    def for_description(self, words: Iterable[str]) -> list[Input]:
        """A sample of each format that the words name."""
        lowered = {word.lower() for word in words}
        named = [each for each in stock.formats() if lowered.intersection([*each.keywords, each.name.lower()])]
        return [samples_of(each)[0] for each in named]

    def accept(self, valid: Input) -> None:
        related = samples_of(valid.format) if valid.format else [valid]
        self.accepted += [each for each in related if each not in self.accepted]

    def _evidence(self, format: stock.Format, words: Counter[str]) -> float:
        mentions = sum(words[word] for word in (*format.keywords, *map(bytes.decode, format.suffixes)))
        in_source = any(suffix in self._source_strings for suffix in format.suffixes)
        return math.log1p(mentions) + (2 if in_source else 0)

    def _example_files(self) -> Iterator[Input]:
        """Takes the suffixes in turn, the commonest first, and of each suffix the largest file first."""
        by_suffix: dict[bytes, list[bytes]] = {}
        for name, data in sorted(self._examples.files.items(), key=lambda item: -len(item[1])):
            if 0 < len(data) <= MAX_EXAMPLE:
                by_suffix.setdefault(os.path.splitext(name)[1][:10], []).append(data)
        groups = sorted(by_suffix.items(), key=lambda item: -len(item[1]))
        for rank in range(MAX_OF_EACH_SOURCE):
            yield from (Input(files[rank], suffix) for suffix, files in groups if rank < len(files))

    def _test_inputs(self) -> Iterator[Input]:
        strings = self._examples.test_strings
        whole = sorted((text for text in strings if text.strip().count(b"\n") > 1), key=len, reverse=True)
        records = join_similar_lines([line for text in strings for line in text.splitlines()])
        half = MAX_OF_EACH_SOURCE // 2
        return (Input(data, description="records from the unit tests") for data in [*records[:half], *whole[:half]])

    def _documented_inputs(self) -> Iterator[Input]:
        blocks = sorted(self._examples.blocks, key=lambda block: -min(len(block.text), 1_000))
        return (Input(block.text, block.suffix or b".txt", "an example from the docs") for block in blocks)


def samples_of(format: stock.Format) -> list[Input]:
    return [
        Input(sample.data, format.suffixes[0], f"{format.name} ({sample.name})", format) for sample in format.samples
    ]


def join_similar_lines(lines: Sequence[bytes]) -> list[bytes]:
    """Joins lines that start with the same pattern of words, numbers and signs. The largest group comes first."""
    groups: dict[bytes, list[bytes]] = {}
    for line in dict.fromkeys(lines):
        shape = re.sub(rb"\d+", b"0", re.sub(rb"[A-Za-z_]+(?: [A-Za-z_]+)*", b"a", line.strip()))
        if len(shape) > 4:
            groups.setdefault(shape[:7], []).append(line)
    ranked = sorted(groups.values(), key=len, reverse=True)
    longest_first = (sorted(group, key=len, reverse=True)[:MAX_RECORDS] for group in ranked if len(group) > 1)
    return [b"\n".join(sorted(group)) + b"\n" for group in longest_first]
