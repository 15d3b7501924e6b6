"""The cases that search tries first, because the docs suggest them."""

import os
import re
from collections.abc import Iterable, Iterator

from fuzzgen.manual import Option
from fuzzgen.propose.search.draft import Draft
from fuzzgen.propose.search.formats import PLAIN_INPUTS
from fuzzgen.propose.search.lore import Lore
from fuzzgen.propose.search.moves import Scene, sample, spell
from fuzzgen.records import from_name
from fuzzgen.replay import Case, Entry, Step

HELP = ((b"--help",), (b"-h",), (b"-H",), (b"-help",), (b"help",), (b"-?",), (b"--version",), ())


def command(*args: bytes, stdin: bytes = b"", files: dict[bytes, Entry] | None = None) -> Draft:
    return Draft(Case((Step(args, stdin),), files or {}))


def plain_uses(text: bytes, name: bytes = b"in.txt") -> Iterator[Draft]:
    yield command(stdin=text)
    yield command(name, files={name: Entry(data=text)})


def option_uses(options: Iterable[Option], scene: Scene) -> Iterator[Draft]:
    """Each option on a case that works, and with a value of each kind of asset."""
    lore = scene.writer.lore
    kinds = {os.path.splitext(name)[1]: name for name in lore.assets}
    for option in options:
        yield command(from_name(option.name), stdin=PLAIN_INPUTS[0])
        for _ in range(4 if option.value else 2):
            working = [parent for parent in scene.pool.parents[:200] if parent.observation[-1].status == 0]
            busy = [parent for parent in working if Draft(parent.case).slots()]
            draft = Draft(scene.writer.rng.choice(busy).case) if busy else command()
            draft.args[:0] = spell(draft, scene, option)
            yield draft
        for asset in list(kinds.values())[:4] if option.value else ():
            yield command(from_name(option.name), asset, stdin=PLAIN_INPUTS[0])


def openings(lore: Lore, scene: Scene) -> Iterator[Draft]:
    """Lazy, so that each part builds on what the parts before it found."""
    found = lore.harvest
    for text in (*PLAIN_INPUTS, *found.snippets[:10]):
        yield from plain_uses(text)
    for subcommand in lore.subcommands.items:
        for args in ((subcommand,), (subcommand, b"--help"), (subcommand, b"in.txt")):
            yield command(*args, stdin=PLAIN_INPUTS[0], files={b"in.txt": Entry(data=PLAIN_INPUTS[0])})
    for call in found.invocations:
        draft = command(*call.args, stdin=call.stdin)
        for at, arg in enumerate(call.args):
            name = os.path.basename(arg)
            if arg not in lore.asset_names and re.fullmatch(rb"\w[\w-]{0,40}(\.\w{1,8})+", name):
                draft.args[at], draft[name] = name, found.files.get(name) or sample(scene)
        yield draft
    yield from option_uses(list(lore.options), scene)
    for name, text in found.files.items():
        yield from plain_uses(text, b"in" + os.path.splitext(name)[1])
    for snippet in found.snippets[10:]:
        first, _, rest = snippet.partition(b"\n")
        yield command(stdin=snippet)
        yield command(first, stdin=rest.partition(b"\n")[0] + b"\n")  # a query, and then its input
