"""All that search has learned of a program's interface: from its help, docs, source and examples, and as it goes."""

import random
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath
from typing import Generic, TypeVar

from fuzzgen.harness import Entry, from_name
from fuzzgen.manual import Option, find_options
from fuzzgen.proposers.proposer import ProposerContext
from fuzzgen.proposers.search import formats, syntax
from fuzzgen.proposers.search.examples import MAX_SAMPLE, example_files, extract_examples
from fuzzgen.proposers.search.literals import read_literals
from fuzzgen.schema import RESERVED_VARIABLE

T = TypeVar("T")

MAX_TERM = 80
_CALL = re.compile(r"(?<![\w.:$-])([A-Za-z_]\w*(?:[.:]\w+)*) ?\(([^()\n]{0,100})\)")
_NAME = re.compile(rb"[$@.]?[A-Za-z_][\w.:-]*")


class SampleSet(Generic[T]):
    """Distinct things in the order in which they came, so that a seeded choice is repeatable. Bounded."""

    def __init__(self, items: Iterable[T] = (), limit: int = 20_000) -> None:
        self.items: list[T] = []
        self._known: set[T] = set()
        self._most = limit
        self.extend(items)

    def extend(self, items: Iterable[T]) -> None:
        for item in items:
            if item not in self._known and len(self.items) < self._most:
                self._known.add(item)
                self.items.append(item)

    def pick(self, rng: random.Random, otherwise: T) -> T:
        return self.items[int(rng.random() * len(self.items))] if self.items else otherwise


@dataclass(frozen=True)
class Signature:
    """Something that the docs show being called, in a program that reads a language."""

    name: bytes
    parameters: tuple[bytes, ...] = (b"",)
    separator: bytes = b", "
    hints: tuple[bytes, ...] = ()  # what is quoted in its description


class Dictionary:
    def __init__(self, context: ProposerContext, rng: random.Random) -> None:
        target, text = context.target, context.manual.text
        task, build = target.task, target.build
        self.names = list(dict.fromkeys([task.name, PurePosixPath(task.build.executable).name, "executable"]))
        self.literals = read_literals(build.tree, dict.fromkeys(point.file for point in build.points))
        example_paths = example_files(build.source, task.program.examples if context.examples else (), rng)
        self.examples = extract_examples(text, example_paths, self.names, rng)
        self.assets = {name: entry.data for name, entry in target.assets.items() if entry.kind == "file"}
        self.asset_names = list(target.assets)
        self._seed = rng.getrandbits(64)

        strings = list(self.literals.strings)
        self.words = SampleSet(
            word for word in (*strings, *self.examples.phrases) if len(word) < 30 and _NAME.fullmatch(word)
        )
        self.strings = SampleSet(string for string in strings if len(string) < 16)
        self.characters = SampleSet(self.literals.characters)
        self.suffixes = SampleSet(string for string in strings if re.fullmatch(rb"\.[a-z][a-z0-9]{0,4}", string))
        variable = re.compile(rb"(?=.*[A-Z]{3})[A-Z][A-Z0-9_]{2,40}")
        self.variables = SampleSet(
            string
            for string in strings
            if variable.fullmatch(string) and not RESERVED_VARIABLE.fullmatch(name := string.decode())
            if name in text or string in self._read_from_environment() or b"_" in string
        )
        self.subcommands = SampleSet(_subcommands(text, self.names))
        calls = _signatures(text, {word for string in strings for word in re.findall(rb"\w+", string)})
        # The mention with the richest description is likely to be the definition.
        self.signatures = SampleSet(
            {call.name: call for call in sorted(calls, key=lambda c: (len(c.hints), len(c.parameters)))}.values()
        )
        self.by_last_name = {
            re.split(rb"[.:]", call.name)[-1]: call for call in sorted(self.signatures.items, key=lambda c: len(c.name))
        }
        self.terms, self.operators, self.lines, self.quoted = (
            SampleSet[bytes](),
            SampleSet[bytes](),
            SampleSet[bytes](),
            SampleSet[bytes](),
        )
        self.proven_terms = SampleSet[bytes]()  # from inputs that the program accepted
        for snippet in (*self.examples.snippets, *(arg for call in self.examples.invocations for arg in call.args)):
            self.learn_text(snippet)
        self.operators.extend(
            sign for sign in (*strings, *self.examples.phrases) if re.fullmatch(rb"[^\w\s]{1,3}", sign)
        )

        self.options: list[Option] = []
        self.by_name: dict[bytes, Option] = {}
        self.learn_options(context.manual.options.values())
        self.learn_options(_options_in_source(strings, self.literals.by_identifier))

    @cached_property
    def documents(self) -> list[bytes]:
        return [*formats.PLAIN_INPUTS, *formats.draw(formats.DOCUMENTS, 120, self._seed)]

    @cached_property
    def trees(self) -> list[dict[bytes, Entry]]:
        return formats.draw(formats.TREES, 20, self._seed)

    def learn_options(self, options: Iterable[Option]) -> None:
        for option in options:
            known = self.by_name.get(name := from_name(option.name), option)
            self.by_name[name] = Option(
                known.name, known.value or option.value, tuple(dict.fromkeys(option.words + known.words))
            )
        self.options[:] = self.by_name.values()

    def learn_help(self, output: bytes) -> None:
        """Reads help, usage or an error message."""
        text = re.sub(r"\x1b\[[\d;]*m", "", output[:MAX_SAMPLE].decode(errors="replace"))
        self.subcommands.extend(_subcommands(text, self.names))
        self.learn_options(find_options(text).values())

    def learn_text(self, text: bytes, proven: bool = False) -> None:
        if syntax.is_binary(text):
            return
        spans = [(0, len(text.rstrip()))] * (b"\n" not in text.rstrip()) + syntax.terms(text)[:200]
        found = [text[start:end] for start, end in spans if 0 < end - start <= MAX_TERM]
        (self.proven_terms if proven else self.terms).extend(found)
        self.lines.extend(line + b"\n" for line in text[: syntax.MAX_PARSED].split(b"\n") if 0 < len(line) < 200)
        for kind, start, end in () if proven else syntax.tokens(text):
            if kind in ("sign", "string"):
                (self.operators if kind == "sign" else self.quoted).extend([text[start:end]])

    def _read_from_environment(self) -> list[bytes]:
        readers = ("getenv", "Getenv", "LookupEnv", "var", "var_os", "env")
        return [name for reader in readers for name in self.literals.by_identifier.get(reader, ())]


def _subcommands(text: str, names: Sequence[str]) -> Iterator[bytes]:
    for section in re.findall(r"(?im)^[^\n]{0,20}commands?(?: are)?:?[ \t]*\n+((?:[ \t]+[^\n]*\n+)+)", text):
        yield from (word.encode() for word in re.findall(r"(?m)^[ \t]{1,8}([a-z][\w-]*)(?:,| {2}|\t|$)", section))
    usage = rf"(?im)^\W*(?:usage: *)?\S*(?:{'|'.join(map(re.escape, names))}) +([a-z][a-z-]+)(?= *$| +[-<\[])"
    yield from (word.encode() for word in re.findall(usage, text))


def _signatures(text: str, known: set[bytes]) -> Iterator[Signature]:
    """Calls in the docs, of names that the source spells out too: the rest are prose, or the program's own API."""
    for call in _CALL.finditer(text):
        name, inside = call[1].encode(), call[2].encode()
        if re.split(rb"[.:]", name)[-1] in known and not re.search(rb"\w+ \w+ \w+|\*\w", inside):
            parameters = tuple(part.strip(b" []") for part in re.split(rb"[,;]", inside) if part.strip(b" []"))
            description = re.split(r"\n\W*[\w.:]+ ?\(", text[call.end() + 1 : call.end() + 2_000])[0]
            hints = tuple(hint.encode() for hint in re.findall(r"[\"']`?([^\s\"'`]{1,12})`?[\"']", description))
            yield Signature(name, parameters, b"; " if b";" in inside else b", ", hints)


def _options_in_source(strings: Sequence[bytes], by_identifier: dict[str, list[bytes]]) -> Iterator[Option]:
    """Literal options, getopt's strings, and the names in option tables and flag definitions."""
    for string in strings:
        if found := re.fullmatch(rb"(--?[A-Za-z][\w-]*)(=?)", string):
            yield Option(found[1].decode(), "VALUE" if found[2] else None)
        elif re.fullmatch(rb"[-+:]{0,2}(?:[A-Za-z0-9]:{0,2}){4,}", string) and string.count(b":") > 1:
            for letter, colon in re.findall(r"(\w)(:?)", string.decode()):
                yield Option(f"-{letter}", "VALUE" if colon else None)
    for definer, texts in by_identifier.items():
        if re.fullmatch(r"(no|required|optional)_argument|long|short|(Bool|String|Int)(Var)?P?", definer):
            takes_value = not definer.startswith(("no_", "Bool", "long", "short"))
            for name in (text.decode() for text in texts if re.fullmatch(rb"[A-Za-z][\w-]*", text)):
                yield Option(f"-{name}" if len(name) == 1 else f"--{name}", "VALUE" if takes_value else None)
