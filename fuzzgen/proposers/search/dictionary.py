"""The dictionary: the options, words and inputs that search has learned from a program's help, docs and source."""

import random
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, TypeVar

from fuzzgen.harness import Entry, from_name, to_name
from fuzzgen.interface import Command, CommandPath, Interface
from fuzzgen.interface.help_text import clean_help
from fuzzgen.options import Option, find_options
from fuzzgen.proposers.proposer import ProposerContext
from fuzzgen.proposers.search import formats, syntax
from fuzzgen.proposers.search.documented_values import DocumentedValues
from fuzzgen.proposers.search.examples import MAX_FILES, MAX_SNIPPET, extract_examples, sample_of
from fuzzgen.proposers.search.inputs import InputLibrary
from fuzzgen.proposers.search.literals import Literals, read_literals
from fuzzgen.proposers.search.upstream_tests import example_files, example_projects, unit_test_strings
from fuzzgen.schema import RESERVED_VARIABLE

T = TypeVar("T")

MAX_TERM = 80  # bytes
_VARIABLE = re.compile(rb"(?=.*[A-Z]{3})_?[A-Z][A-Z0-9_]{2,40}")
_CALL = re.compile(r"(?<![\w.:$-])([A-Za-z_]\w*(?:[.:]\w+)*) ?\(([^()\n]{0,100})\)")
_NAME = re.compile(rb"[$@.]?[A-Za-z_][\w.:-]*")


class SampleSet(Generic[T]):
    """A bounded set to pick random items from. It keeps their order, so that a seeded choice is repeatable."""

    def __init__(self, items: Iterable[T] = (), limit: int = 20_000) -> None:
        self.items: list[T] = []
        self._known: set[T] = set()
        self._limit = limit
        self.extend(items)

    def extend(self, items: Iterable[T]) -> None:
        for item in items:
            if item not in self._known and len(self.items) < self._limit:
                self._known.add(item)
                self.items.append(item)

    def pick(self, rng: random.Random, otherwise: T) -> T:
        return self.items[int(rng.random() * len(self.items))] if self.items else otherwise


@dataclass(frozen=True)
class Signature:
    """A function of the language that a program reads, as the docs show it."""

    name: bytes
    parameters: tuple[bytes, ...] = (b"",)
    separator: bytes = b", "
    hints: tuple[bytes, ...] = ()  # what is quoted in its description


class Dictionary:
    def __init__(self, context: ProposerContext, rng: random.Random) -> None:
        target = context.target
        text = context.manual.text
        self.names = target.program_names
        self.literals = read_literals(target.build.tree, dict.fromkeys(point.file for point in target.build.points))
        paths = example_files(target) if context.examples else []
        self.examples = extract_examples(text, sample_of(paths, MAX_FILES, rng), self.names, rng)
        self.example_paths = rng.sample(paths, len(paths))  # all of them, of which `examples` has a sample
        self.examples.projects = example_projects(paths, self.literals.strings)
        if context.examples:
            self.examples.test_strings = unit_test_strings(target, rng)
            self.examples.snippets += (each for each in self.examples.test_strings if len(each) <= MAX_SNIPPET)
        self.inputs = InputLibrary(self.examples, self.literals.strings)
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
        self.variables = SampleSet(_environment_variables(self.literals, text))

        calls = _signatures(text, {word for string in strings for word in re.findall(rb"\w+", string)})
        # The mention with the richest description is likely to be the definition.
        self.signatures = SampleSet(
            {call.name: call for call in sorted(calls, key=lambda c: (len(c.hints), len(c.parameters)))}.values()
        )
        self.by_last_name = {
            re.split(rb"[.:]", call.name)[-1]: call for call in sorted(self.signatures.items, key=lambda c: len(c.name))
        }
        self.terms = SampleSet[bytes]()
        self.accepted_terms = SampleSet[bytes]()  # from inputs that the program accepted
        self.accepted_arguments = defaultdict[bytes, SampleSet[bytes]](SampleSet)  # the same, by the parameter's name
        self.operators = SampleSet[bytes]()
        self.lines = SampleSet[bytes]()
        self.quoted = SampleSet[bytes]()
        for snippet in (*self.examples.snippets, *(arg for call in self.examples.invocations for arg in call.args)):
            self.learn_text(snippet)
        self.operators.extend(
            sign for sign in (*strings, *self.examples.phrases) if re.fullmatch(rb"[^\w\s]{1,3}", sign)
        )

        self.interface = Interface(context.manual, self.names, {})  # until the program has been asked for help
        self.options: list[Option] = []  # of all commands, and those that only the source has
        self.by_name: dict[bytes, Option] = {}
        self._unknown_options: set[tuple[CommandPath, str]] = set()
        self.documented_values = DocumentedValues(self.examples.invocations)
        self.learn_options(context.manual.options.values())
        self.source_options = list(dict.fromkeys(_options_in_source(strings, self.literals.by_identifier)))
        self.learn_options(self.source_options)

    @cached_property
    def documents(self) -> list[bytes]:
        return [*formats.PLAIN_INPUTS, *formats.draw(formats.DOCUMENTS, 120, self._seed)]

    @cached_property
    def trees(self) -> list[dict[bytes, Entry]]:
        return formats.draw(formats.TREES, 20, self._seed)

    @property
    def mentions_repositories(self) -> bool:
        """Most docs name git, to say how to get the source, but few speak of commits and branches."""
        text = self.interface.documentation.text.lower()
        return "git" in text and len(re.findall(r"\b(?:commits?|branch(?:es)?)\b", text)) > 2

    def options_of(self, command: Command, own_only: bool) -> list[Option]:
        """The options to try on a command: its own, or all. Those that it has called unknown are left out."""
        options = command.options.values() if own_only else self.options
        return [option for option in options if (command.path, option.name) not in self._unknown_options]

    def documented_variables(self) -> list[bytes]:
        """The environment variables that the docs name. They are known by an underscore, as a library may read them."""
        words = dict.fromkeys(map(from_name, re.findall(r"\b_?[A-Z][A-Z0-9_]+\b", self.interface.documentation.text)))
        names = [word for word in words if b"_" in word and _VARIABLE.fullmatch(word)]
        allowed = [name for name in names if not RESERVED_VARIABLE.fullmatch(name.decode())]
        return sorted(allowed, key=lambda name: name not in self.variables.items)

    def learn_interface(self, interface: Interface) -> None:
        self.interface = interface
        for command in interface.commands.values():
            self.learn_options(command.options.values())
        options = [option for command in interface.commands.values() for option in command.options.values()]
        self.documented_values.learn(interface.documentation.text, options)

    def learn_options(self, options: Iterable[Option]) -> None:
        for option in options:
            name = from_name(option.name)
            self.by_name[name] = option.merged(self.by_name[name]) if name in self.by_name else option
        self.options[:] = self.by_name.values()

    def learn_help(self, output: bytes) -> None:
        """Learns options from help, usage or an error message."""
        self.learn_options(find_options(clean_help(output)).values())

    def learn_unknown_option(self, args: Sequence[bytes], message: bytes) -> None:
        """Records which option the command does not have, if the message names exactly one of the arguments."""
        command, start = self.interface.locate(args)
        quoted = {word.lstrip(b"-") for word in re.findall(rb"[\w-]+", message.lstrip().partition(b"\n")[0])}
        named = {arg for arg in args[start:] if arg in self.by_name and arg.lstrip(b"-") in quoted}
        if len(named) == 1 and not (command.path and to_name(min(named)) in command.options):
            self._unknown_options.add((command.path, to_name(min(named))))

    def learn_text(self, text: bytes, accepted: bool = False) -> None:
        if syntax.is_binary(text):
            return
        whole_line = [] if b"\n" in text.rstrip() else [(0, len(text.rstrip()))]
        spans = whole_line + syntax.terms(text)[:200]
        found = [text[start:end] for start, end in spans if 0 < end - start <= MAX_TERM]
        (self.accepted_terms if accepted else self.terms).extend(found)
        for name, arguments in syntax.calls(text) if accepted else ():
            signature = self.by_last_name.get(re.split(rb"[.:]", name)[-1], Signature(name, ()))
            for parameter, argument in zip(signature.parameters, arguments, strict=False):
                self.accepted_arguments[parameter].extend([argument] if 0 < len(argument) <= MAX_TERM else [])
        self.lines.extend(line + b"\n" for line in text[: syntax.MAX_PARSED].split(b"\n") if 0 < len(line) < 200)
        for kind, start, end in () if accepted else syntax.tokens(text):
            if kind in ("sign", "string"):
                (self.operators if kind == "sign" else self.quoted).extend([text[start:end]])


def _environment_variables(literals: Literals, manual_text: str) -> Iterator[bytes]:
    readers = ("getenv", "Getenv", "LookupEnv", "var", "var_os", "env")
    read = {name for reader in readers for name in literals.by_identifier.get(reader, ())}
    for string in literals.strings:
        if not _VARIABLE.fullmatch(string) or RESERVED_VARIABLE.fullmatch(string.decode()):
            continue
        if string in read or b"_" in string or string.decode() in manual_text:
            yield string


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
        if re.fullmatch(r"(no|required|optional)_argument|long|short|alias|(Bool|String|Int)(Var)?P?", definer):
            takes_value = not definer.startswith(("no_", "Bool", "long", "short", "alias"))
            for name in (text.decode() for text in texts if re.fullmatch(rb"[A-Za-z][\w-]*", text)):
                yield Option(f"-{name}" if len(name) == 1 else f"--{name}", "VALUE" if takes_value else None)
