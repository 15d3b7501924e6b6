"""The cases that search tries first, because the docs suggest them."""

import itertools
import os
import re
from collections.abc import Iterator

from fuzzgen.propose.search.draft import Draft
from fuzzgen.propose.search.formats import PLAIN_INPUTS
from fuzzgen.propose.search.lore import Lore
from fuzzgen.propose.search.moves import Scene, sample, spell
from fuzzgen.records import from_name
from fuzzgen.replay import Case, Entry, Step

MOST_VALUES = 30
HELP = ((b"--help",), (b"-h",), (b"-H",), (b"-help",), (b"help",), (b"-?",), (b"--version",), ())


def command(*args: bytes, stdin: bytes = b"", files: dict[bytes, Entry] | None = None) -> Draft:
    return Draft(Case((Step(args, stdin),), files or {}))


def plain_uses(text: bytes, name: bytes = b"in.txt") -> Iterator[Draft]:
    yield command(stdin=text)
    yield command(name, files={name: Entry(data=text)})


def first_tries(lore: Lore) -> Iterator[Draft]:
    """Asks for help, and looks for any input that the program accepts."""
    yield from (command(*args) for args in HELP)
    for text in (*PLAIN_INPUTS, *lore.harvest.snippets[:4]):
        yield from plain_uses(text)


def _working(scene: Scene) -> Draft:
    """One of the first cases that took input and succeeded."""
    drafts = [Draft(parent.case) for parent in scene.pool.parents[:60] if parent.observation[-1].succeeded]
    return scene.writer.rng.choice([draft for draft in drafts if draft.slots()] or [command()])


def option_values(scene: Scene) -> Iterator[Draft]:
    """Each option with the words of its description, starting with those that the source spells out too."""
    lore = scene.writer.lore
    for rank in range(MOST_VALUES):
        for option in lore.options:
            words = sorted(map(from_name, option.words), key=lambda word: word not in lore.literals.strings)
            if option.value and rank < len(words):
                draft = _working(scene)
                draft.args[:0] = from_name(option.name), words[rank]
                yield draft


def option_uses(scene: Scene) -> Iterator[Draft]:
    """Each option on a case that works, then each again, then with a value of each kind of asset."""
    lore = scene.writer.lore
    for round in range(4):
        for option in lore.options:  # which grows as help is read
            if round < 2 or option.value:
                draft = _working(scene)
                draft.args[:0] = spell(draft, scene, option)
                yield draft
    kinds = list({os.path.splitext(name)[1]: name for name in lore.assets}.values())[:4]
    for option, asset in itertools.product(lore.options, kinds):
        if option.value:
            yield command(from_name(option.name), asset, stdin=PLAIN_INPUTS[0])


def subcommand_uses(scene: Scene) -> Iterator[Draft]:
    for subcommand in scene.writer.lore.subcommands.items:
        for args in ((subcommand, b"--help"), (subcommand,), (subcommand, b"in.txt")):
            yield command(*args, stdin=PLAIN_INPUTS[0], files={b"in.txt": Entry(data=PLAIN_INPUTS[0])})


def shown_commands(scene: Scene) -> Iterator[Draft]:
    """The commands of the docs and examples, with a file made for each that they name."""
    lore = scene.writer.lore
    for call in lore.harvest.invocations:
        draft = command(*call.args, stdin=call.stdin)
        for at, arg in enumerate(call.args):
            name = os.path.basename(arg)
            if arg not in lore.asset_names and re.fullmatch(rb"\w[\w-]{0,40}(\.\w{1,8})+", name):
                draft.args[at], draft[name] = name, lore.harvest.files.get(name) or sample(scene)
        yield draft


def example_files(scene: Scene) -> Iterator[Draft]:
    for name, text in scene.writer.lore.harvest.files.items():
        yield from plain_uses(text, b"in" + os.path.splitext(name)[1])


def snippets_as_input(scene: Scene) -> Iterator[Draft]:
    return (command(stdin=snippet) for snippet in scene.writer.lore.harvest.snippets)


def snippets_as_queries(scene: Scene) -> Iterator[Draft]:
    """The first line as an argument, and the second as the input."""
    for snippet in scene.writer.lore.harvest.snippets:
        query, text, *_ = [line for line in snippet.split(b"\n") if not line.startswith(b"#")] + [b"", b""]
        yield command(query, stdin=text + b"\n")


OPENINGS = (
    option_uses,
    option_values,
    subcommand_uses,
    shown_commands,
    example_files,
    snippets_as_input,
    snippets_as_queries,
)
