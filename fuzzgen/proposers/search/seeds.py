"""Seeds: cases that are built from what the docs and the help say, and not by mutating a parent."""

import itertools
import os
import re
from collections.abc import Iterator

from fuzzgen.harness import Case, Entry, Step, from_name
from fuzzgen.options import Option
from fuzzgen.proposers.search.argument_mutators import option_arguments
from fuzzgen.proposers.search.bases import Base
from fuzzgen.proposers.search.dictionary import Dictionary
from fuzzgen.proposers.search.embedded_inputs import embedded_inputs
from fuzzgen.proposers.search.formats import PLAIN_INPUTS
from fuzzgen.proposers.search.forms import Form, Place
from fuzzgen.proposers.search.inputs import Input
from fuzzgen.proposers.search.mutable_case import MAX_TEXT, MutableCase
from fuzzgen.proposers.search.mutation_context import MutationContext, random_input
from fuzzgen.proposers.search.option_values import Value, likely_values
from fuzzgen.proposers.search.upstream_tests import MAX_TEST_FILE

MAX_VALUES = 30  # that are tried for one option
FIRST_PARENTS = 60
MAX_FORMS = 3


def initial_seeds(dictionary: Dictionary) -> Iterator[MutableCase]:
    """A few plain inputs, on stdin and in a file, so that mutation has parents from the start."""
    for text in (*PLAIN_INPUTS, *dictionary.examples.snippets[:4]):
        yield from _plain_uses(text)


def options_on_bases(context: MutationContext) -> Iterator[MutableCase]:
    """Each option of a command on each of its bases, with the likeliest value first."""
    uses = [
        _option_uses(base, option, context.dictionary)
        for base in context.bases
        for option in context.dictionary.options_of(base.command, own_only=bool(base.command.path))
    ]
    for same_rank in itertools.islice(itertools.zip_longest(*uses), MAX_VALUES):
        yield from filter(None, same_rank)


def samples_on_bases(context: MutationContext) -> Iterator[MutableCase]:
    """Every sample of each accepted format, on one base of each command."""
    first_bases = {base.command.path: base for base in reversed(context.bases) if base.reads_input}
    for content in context.dictionary.inputs.accepted:
        yield from (MutableCase(base.form.case(content)) for base in first_bases.values())


def random_option_uses(context: MutationContext) -> Iterator[MutableCase]:
    """Each option with random values on a case that works, then with an asset of each kind as its value."""
    dictionary = context.dictionary
    for round in range(4):
        for option in dictionary.options:
            if round < 2 or option.value:
                mutable = _successful_case(context)
                _, start = dictionary.interface.locate(mutable.args)
                mutable.args[start:start] = option_arguments(mutable, context, option)
                yield mutable
    assets = list({os.path.splitext(name)[1]: name for name in dictionary.assets}.values())[:4]
    for option, asset in itertools.product(dictionary.options, assets):
        if option.value:
            yield _command(from_name(option.name), asset, stdin=PLAIN_INPUTS[0])


def described_values(context: MutationContext) -> Iterator[MutableCase]:
    """Each option with the words of its description, starting with those that the source contains too."""
    dictionary = context.dictionary
    for rank in range(MAX_VALUES):
        for option in dictionary.options:
            words = sorted(map(from_name, option.words), key=lambda word: word not in dictionary.literals.strings)
            if option.value and rank < len(words):
                mutable = _successful_case(context)
                _, start = dictionary.interface.locate(mutable.args)
                mutable.args[start:start] = from_name(option.name), words[rank]
                yield mutable


def documented_commands(context: MutationContext) -> Iterator[MutableCase]:
    """The commands of the docs and examples, with a file for each that they name, and again on their command's base.

    Their order is random, as neighbours in a manual reach much the same code.
    """
    dictionary = context.dictionary
    for call in context.rng.sample(dictionary.examples.invocations, len(dictionary.examples.invocations)):
        mutable = _command(*call.args, stdin=call.stdin)
        for at, arg in enumerate(call.args):
            name = os.path.basename(arg)
            if arg not in dictionary.asset_names and re.fullmatch(rb"\w[\w-]{0,40}(\.\w{1,8})+", name):
                named = dictionary.inputs.for_file_name(name)
                mutable.args[at] = name
                mutable[name] = named.data if named else random_input(context)
        yield mutable
        command, start = dictionary.interface.locate(call.args)
        base = next((base for base in context.bases if base.command.path == command.path), None)
        if base and command.path and not mutable.files:
            yield _with_arguments(base, dictionary, *call.args[start:])


def example_files(context: MutationContext) -> Iterator[MutableCase]:
    base = next((base for base in context.bases if base.reads_input and base.command.path), None)
    for name, text in context.dictionary.examples.files.items():
        yield from [MutableCase(base.form.case(base.input, text))] if base else []
        yield from _plain_uses(text, b"in" + os.path.splitext(name)[1])


def upstream_test_sources(context: MutationContext) -> list[Iterator[MutableCase]]:
    """All the inputs in upstream's test files, read as they are needed. Each form of command line is a source."""
    inputs = (
        text
        for path in context.dictionary.example_paths
        if path.stat().st_size <= MAX_TEST_FILE
        for text in embedded_inputs(path.suffix, path.read_bytes())
    )
    forms = [Form(()), Form((Place.FILE,)), *(base.form for base in context.bases[:MAX_FORMS] if base.reads_input)]

    def in_form(form: Form) -> Iterator[MutableCase]:
        return (MutableCase(form.case(Input(text[:MAX_TEXT]))) for text in inputs)

    return list(map(in_form, dict.fromkeys(forms))) if context.dictionary.example_paths else []


def example_projects(context: MutationContext) -> Iterator[MutableCase]:
    """Each example project as the working folder, for a command that needs a setup, or else as a folder operand."""
    on_setup = {base.command.path: base for base in reversed(context.bases) if base.form.setup}
    ranked = sorted(on_setup.values(), key=lambda base: -len(base.points))
    commands = [base.execution.case.steps[-1].args for base in ranked[:2]] or [(b".",)]
    for args, project in itertools.product(commands, context.dictionary.examples.projects):
        yield _command(*args, files=dict(project))


def snippets_as_input(context: MutationContext) -> Iterator[MutableCase]:
    bases = [base for base in context.bases if base.reads_input]
    for snippet in context.dictionary.examples.snippets:
        base = context.rng.choice(bases) if bases else None
        yield MutableCase(base.form.case(base.input, snippet)) if base else _command(stdin=snippet)


def snippets_as_queries(context: MutationContext) -> Iterator[MutableCase]:
    """A snippet's first line as an argument, and its second as the input."""
    for snippet in context.dictionary.examples.snippets:
        query, text, *_ = [line for line in snippet.split(b"\n") if not line.startswith(b"#")] + [b"", b""]
        yield _command(query, stdin=text + b"\n")


def _option_uses(base: Base, option: Option, dictionary: Dictionary) -> Iterator[MutableCase]:
    name = from_name(option.name)
    if not option.value:
        yield _with_arguments(base, dictionary, name)
    for value in likely_values(option, base.input.data, dictionary) if option.value else list[Value]():
        words = [name + value.text] if option.value == "#" else [name, value.text]
        mutable = _with_arguments(base, dictionary, *words)
        mutable.files |= value.files
        yield mutable


def _with_arguments(base: Base, dictionary: Dictionary, *words: bytes) -> MutableCase:
    mutable = MutableCase(base.execution.case)
    _, start = dictionary.interface.locate(mutable.args)
    mutable.args[start:start] = words
    return mutable


def _successful_case(context: MutationContext) -> MutableCase:
    """One of the first cases that took input and succeeded."""
    parents = [parent for parent in context.scheduler.parents[:FIRST_PARENTS] if parent.observation[-1].succeeded]
    cases = [
        MutableCase(case) for case in (*(each.case for each in parents), *(b.execution.case for b in context.bases))
    ]
    return context.rng.choice([mutable for mutable in cases if mutable.slots()] or [_command()])


def _plain_uses(text: bytes, name: bytes = b"in.txt") -> Iterator[MutableCase]:
    yield _command(stdin=text)
    yield _command(name, files={name: Entry(data=text)})


def _command(*args: bytes, stdin: bytes = b"", files: dict[bytes, Entry] | None = None) -> MutableCase:
    return MutableCase(Case((Step(args, stdin),), files or {}))


# These start when the bases have been found.
SEED_SOURCES = (
    options_on_bases,
    samples_on_bases,
    random_option_uses,
    described_values,
    documented_commands,
    example_files,
    example_projects,
    snippets_as_input,
    snippets_as_queries,
)
