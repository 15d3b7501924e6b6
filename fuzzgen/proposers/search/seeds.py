"""The cases that search tries first, because the docs suggest them."""

import itertools
import os
import re
from collections.abc import Iterator

from fuzzgen.harness import Case, Entry, Step, from_name
from fuzzgen.proposers.search.dictionary import Dictionary
from fuzzgen.proposers.search.formats import PLAIN_INPUTS
from fuzzgen.proposers.search.mutable_case import MutableCase
from fuzzgen.proposers.search.mutators import MutationContext, option_arguments, sample

MAX_VALUES = 30
HELP = ((b"--help",), (b"-h",), (b"-H",), (b"-help",), (b"help",), (b"-?",), (b"--version",), ())


def command(*args: bytes, stdin: bytes = b"", files: dict[bytes, Entry] | None = None) -> MutableCase:
    return MutableCase(Case((Step(args, stdin),), files or {}))


def plain_uses(text: bytes, name: bytes = b"in.txt") -> Iterator[MutableCase]:
    yield command(stdin=text)
    yield command(name, files={name: Entry(data=text)})


def initial_seeds(dictionary: Dictionary) -> Iterator[MutableCase]:
    """Asks for help, and looks for any input that the program accepts."""
    yield from (command(*args) for args in HELP)
    for text in (*PLAIN_INPUTS, *dictionary.examples.snippets[:4]):
        yield from plain_uses(text)


def _successful_case(context: MutationContext) -> MutableCase:
    """One of the first cases that took input and succeeded."""
    drafts = [MutableCase(parent.case) for parent in context.scheduler.parents[:60] if parent.observation[-1].succeeded]
    return context.generator.rng.choice([mutable for mutable in drafts if mutable.slots()] or [command()])


def option_values(context: MutationContext) -> Iterator[MutableCase]:
    """Each option with the words of its description, starting with those that the source spells out too."""
    dictionary = context.generator.dictionary
    for rank in range(MAX_VALUES):
        for option in dictionary.options:
            words = sorted(map(from_name, option.words), key=lambda word: word not in dictionary.literals.strings)
            if option.value and rank < len(words):
                mutable = _successful_case(context)
                mutable.args[:0] = from_name(option.name), words[rank]
                yield mutable


def option_uses(context: MutationContext) -> Iterator[MutableCase]:
    """Each option on a case that works, then each again, then with a value of each kind of asset."""
    dictionary = context.generator.dictionary
    for round in range(4):
        for option in dictionary.options:  # which grows as help is read
            if round < 2 or option.value:
                mutable = _successful_case(context)
                mutable.args[:0] = option_arguments(mutable, context, option)
                yield mutable
    kinds = list({os.path.splitext(name)[1]: name for name in dictionary.assets}.values())[:4]
    for option, asset in itertools.product(dictionary.options, kinds):
        if option.value:
            yield command(from_name(option.name), asset, stdin=PLAIN_INPUTS[0])


def subcommand_uses(context: MutationContext) -> Iterator[MutableCase]:
    for subcommand in context.generator.dictionary.subcommands.items:
        for args in ((subcommand, b"--help"), (subcommand,), (subcommand, b"in.txt")):
            yield command(*args, stdin=PLAIN_INPUTS[0], files={b"in.txt": Entry(data=PLAIN_INPUTS[0])})


def documented_commands(context: MutationContext) -> Iterator[MutableCase]:
    """The commands of the docs and examples, with a file made for each that they name."""
    dictionary = context.generator.dictionary
    for call in dictionary.examples.invocations:
        mutable = command(*call.args, stdin=call.stdin)
        for at, arg in enumerate(call.args):
            name = os.path.basename(arg)
            if arg not in dictionary.asset_names and re.fullmatch(rb"\w[\w-]{0,40}(\.\w{1,8})+", name):
                mutable.args[at], mutable[name] = name, dictionary.examples.files.get(name) or sample(context)
        yield mutable


def example_files(context: MutationContext) -> Iterator[MutableCase]:
    for name, text in context.generator.dictionary.examples.files.items():
        yield from plain_uses(text, b"in" + os.path.splitext(name)[1])


def snippets_as_input(context: MutationContext) -> Iterator[MutableCase]:
    return (command(stdin=snippet) for snippet in context.generator.dictionary.examples.snippets)


def snippets_as_queries(context: MutationContext) -> Iterator[MutableCase]:
    """The first line as an argument, and the second as the input."""
    for snippet in context.generator.dictionary.examples.snippets:
        query, text, *_ = [line for line in snippet.split(b"\n") if not line.startswith(b"#")] + [b"", b""]
        yield command(query, stdin=text + b"\n")


SEED_SOURCES = (
    option_uses,
    option_values,
    subcommand_uses,
    documented_commands,
    example_files,
    snippets_as_input,
    snippets_as_queries,
)
