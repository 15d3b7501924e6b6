"""The changes that search makes to a case: to its options, its inputs, and what it is given of its own output."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass

from fuzzgen.manual import Option
from fuzzgen.propose.search import formats, syntax
from fuzzgen.propose.search.draft import MOST_FILES, MOST_STEPS, Draft
from fuzzgen.propose.search.harvest import MAX_SAMPLE
from fuzzgen.propose.search.pool import Parent, Pool
from fuzzgen.propose.search.text import EDITS, MAX_TEXT, STRINGS, Edit, Writer, edit_bytes
from fuzzgen.records import from_name
from fuzzgen.replay import FOLDER, Entry

_FILE_HINT = re.compile(r"file|path|name|dict|script|input|output|font|config", re.IGNORECASE)
_FOLDER_HINT = re.compile(r"dir|folder|path", re.IGNORECASE)
_NUMBER_HINT = re.compile(r"^.$|num|int|size|count|width|len|level|bytes|offset|max|min|depth|code", re.IGNORECASE)
UNITS = (b"k", b"K", b"M", b"KB", b"KiB", b"MB", b"s", b"%")


@dataclass(frozen=True)
class Scene:
    """What a move may draw on."""

    writer: Writer
    pool: Pool
    parent: Parent | None = None


Move = Callable[[Draft, Scene], None]


def sample(scene: Scene) -> bytes:
    """A whole input, from anywhere."""
    writer = scene.writer
    rng, lore, roll = writer.rng, writer.lore, writer.rng.random()
    if roll < 0.35 and scene.pool.parents:
        other = Draft(scene.pool.pick().case)
        return other[other.some_slot(rng)]
    if roll < 0.6 and lore.harvest.snippets:
        return rng.choice(lore.harvest.snippets)
    if roll < 0.7 and lore.harvest.invocations:
        call = rng.choice(lore.harvest.invocations)
        return rng.choice((call.stdin, call.args[-1]))
    if roll < 0.8 and lore.harvest.files:
        return rng.choice(list(lore.harvest.files.values()))
    return rng.choice(lore.documents)


def new_file(draft: Draft, scene: Scene, text: bytes | None = None) -> bytes:
    suffix = scene.writer.lore.suffixes.pick(scene.writer.rng, b".txt") if scene.writer.chance(0.5) else b".txt"
    return draft.add_file(sample(scene) if text is None else text, suffix)


def new_tree(draft: Draft, scene: Scene) -> bytes:
    if b"dir" not in draft.files and len(draft.files) < MOST_FILES:
        tree = scene.writer.rng.choice(scene.writer.lore.trees)
        draft.files |= {b"dir": FOLDER, **{b"dir/" + name: entry for name, entry in tree.items()}}
    return b"dir"


def path(draft: Draft, scene: Scene) -> bytes:
    writer, roll = scene.writer, scene.writer.rng.random()
    if roll < 0.35 and writer.lore.asset_names:
        return writer.rng.choice(writer.lore.asset_names)
    if roll < 0.5 and draft.files:
        return writer.rng.choice(list(draft.files))
    if roll < 0.85:
        return new_file(draft, scene)
    return new_tree(draft, scene) if roll < 0.91 else writer.rng.choice((b"out", b"out.txt", b"-", b".", b"no/such"))


def value(draft: Draft, scene: Scene, option: Option) -> bytes:
    """A value of the kind that the option's docs suggest, most of the time."""
    writer, hint = scene.writer, option.value or ""
    rng = writer.rng
    if writer.chance(0.7):
        if "|" in hint:
            return from_name(rng.choice(hint.strip("[]{}()<>").split("|")))
        if _FOLDER_HINT.search(hint) and writer.chance(0.5):
            return rng.choice((new_tree(draft, scene), b"."))
        if _FILE_HINT.search(hint):
            return path(draft, scene)
        if _NUMBER_HINT.search(hint):
            return writer.number() + (rng.choice(UNITS) if writer.chance(0.1) else b"")
    roll = rng.random()
    if roll < 0.35 and option.words:
        known = [word for word in map(from_name, option.words) if word in writer.lore.literals.strings]
        return rng.choice(known) if known and writer.chance(0.6) else from_name(rng.choice(option.words))
    makers: list[Callable[[], bytes]] = [writer.number, writer.number, writer.word, writer.scrap]
    makers += [lambda: path(draft, scene), lambda: sample(scene).strip()[:300], lambda: rng.choice(STRINGS)]
    return rng.choice(makers)()


def spell(draft: Draft, scene: Scene, option: Option) -> list[bytes]:
    writer, name = scene.writer, from_name(option.name)
    if not writer.chance(0.95 if option.value else 0.08):
        return [name]
    given = value(draft, scene, option)
    if writer.chance(0.85 if option.value == "#" else 0.25):
        return [name + (b"=" if len(name) > 2 and name.startswith(b"--") else b"") + given]
    return [name, given, *([value(draft, scene, option)] if writer.chance(0.1) else [])]


def _insert(draft: Draft, scene: Scene, words: list[bytes]) -> None:
    """Before an option, before the last operand, or at either end; but never before a subcommand."""
    first = int(bool(draft.args) and draft.args[0] in scene.writer.lore.subcommands.items)
    places = [first, first, len(draft.args), *(at for at, arg in enumerate(draft.args) if arg.startswith(b"-"))]
    at = scene.writer.rng.choice(places)
    draft.args[at:at] = words


def add_option(draft: Draft, scene: Scene) -> None:
    writer, hint = scene.writer, scene.writer.hint()
    option = writer.rng.choice(writer.lore.options) if writer.lore.options else Option("-v")
    if hint and not hint.isdigit() and b" " not in hint:
        name = hint if hint.startswith(b"-") else (b"-" if len(hint) == 1 else b"--") + hint
        option = writer.lore.by_name.get(name) or Option(
            os.fsdecode(name.removesuffix(b"=")), (name[-1:] == b"=" and "N") or None
        )
    _insert(draft, scene, spell(draft, scene, option))


def change_value(draft: Draft, scene: Scene) -> None:
    """Gives an option another value, or swaps an asset for one like it."""
    if not draft.args:
        return add_option(draft, scene)
    lore, rng = scene.writer.lore, scene.writer.rng
    at = rng.randrange(len(draft.args))
    arg = draft.args[at]
    if arg in lore.assets:
        draft.args[at] = rng.choice([name for name in lore.assets if name.endswith(os.path.splitext(arg)[1])])
    elif attached := re.match(rb"(--[\w-]+)=|(-[A-Za-z])(?=.)", arg):
        draft.args[at] = attached[0] + value(draft, scene, lore.by_name.get(attached[1] or attached[2], Option("")))
    elif arg in lore.by_name:
        draft.args[at : at + 1] = spell(draft, scene, rng.choice(lore.options))
    else:
        draft.args[at] = value(draft, scene, lore.by_name.get(draft.args[at - 1], Option("")))
    return None


def extend_option(draft: Draft, scene: Scene) -> None:
    """Grows an argument by a letter or a number, as in -xvf and -B4."""
    writer = scene.writer
    if not draft.args or writer.chance(0.3):
        _insert(draft, scene, [b"-" + (writer.character() if writer.chance(0.7) else writer.number())])
    else:
        draft.args[writer.rng.randrange(len(draft.args))] += (
            writer.character() if writer.chance(0.6) else writer.number()
        )


def drop_argument(draft: Draft, scene: Scene) -> None:
    at = scene.writer.rng.randrange(len(draft.args) or 1)
    del draft.args[at : at + scene.writer.rng.choice((1, 1, 2))]


def add_operand(draft: Draft, scene: Scene) -> None:
    writer = scene.writer
    if writer.lore.subcommands.items and writer.chance(0.3):
        replaced = bool(draft.args) and draft.args[0] in writer.lore.subcommands.items and writer.chance(0.7)
        draft.args[: int(replaced)] = [writer.lore.subcommands.pick(writer.rng, b"")]
    elif writer.chance(0.15):
        draft.args.insert(0, writer.word())
    else:
        draft.args.append(path(draft, scene) if writer.chance(0.6) else value(draft, scene, Option("")))


def borrow_arguments(draft: Draft, scene: Scene) -> None:
    """Takes some of another case's arguments, with the files that they name."""
    other, rng = Draft(scene.pool.pick().case), scene.writer.rng
    start = rng.choice([0, *(at for at, arg in enumerate(other.args) if arg.startswith(b"-"))])
    words = other.args[start : start + rng.choice((1, 2, 2, 4))]
    draft.files |= {word: other.files[word] for word in words if word in other.files and b"/" not in word}
    _insert(draft, scene, words)


def change_surroundings(draft: Draft, scene: Scene) -> None:
    """A variable, a terminal, or a file in a state that programs must cope with."""
    writer, roll = scene.writer, scene.writer.rng.random()
    if roll < 0.5 and writer.lore.variables.items:
        draft.env[writer.lore.variables.pick(writer.rng, b"")] = value(draft, scene, Option(""))
    elif roll < 0.8 or not draft.args:
        draft.tty = writer.rng.choice((("stdout",), ("stdin",), ("stderr",), ("stderr", "stdin", "stdout"), ()))
    elif re.fullmatch(rb"\w[\w.-]{0,40}", name := writer.rng.choice(draft.args)):
        draft.files[name] = writer.rng.choice(
            (FOLDER, Entry(), Entry("symlink", b"missing"), Entry(data=sample(scene)))
        )


def replace_input(draft: Draft, scene: Scene) -> None:
    draft[draft.some_slot(scene.writer.rng) if scene.writer.chance(0.8) else None] = sample(scene)


def join_inputs(draft: Draft, scene: Scene) -> None:
    """Puts another input before this one, after it, or between its lines."""
    writer, slot = scene.writer, draft.some_slot(scene.writer.rng)
    text, other = draft[slot], draft[slot] if scene.writer.chance(0.1) else sample(scene)
    if syntax.is_binary(text):
        draft[slot] = text + other
    elif writer.chance(0.3):
        draft[slot] = b"%s %s %s" % (text.strip(), writer.lore.signs.pick(writer.rng, b"|"), other)
    else:
        lines = (text.rstrip(b"\n") + b"\n").splitlines(keepends=True)
        lines.insert(writer.rng.randint(0, len(lines)), other.rstrip(b"\n") + b"\n")
        draft[slot] = b"".join(lines)


def move_input(draft: Draft, scene: Scene) -> None:
    """From stdin to a file, or the other way."""
    slot = draft.some_slot(scene.writer.rng)
    if slot is None:
        draft.args.append(new_file(draft, scene, draft.stdin))
    elif isinstance(slot, int):
        draft.args[slot] = new_file(draft, scene, draft[slot])
    else:
        draft.stdin, draft.args = draft[slot], [arg for arg in draft.args if arg != slot]


def enlarge_input(draft: Draft, scene: Scene) -> None:
    slot = draft.some_slot(scene.writer.rng)
    draft[None if isinstance(slot, int) else slot] = formats.bulk(
        scene.writer.lore.words.items or STRINGS, scene.writer.rng
    )


def copy_asset(draft: Draft, scene: Scene) -> bytes | None:
    """Swaps an asset that the case names for a copy that it may change, and returns the copy's name."""
    assets = scene.writer.lore.assets
    named = [at for at, arg in enumerate(draft.args) if len(assets.get(arg, b"")) in range(1, MAX_SAMPLE)]
    if not named or len(draft.files) >= MOST_FILES:
        return None
    at = scene.writer.rng.choice(named)
    draft.args[at] = draft.add_file(assets[draft.args[at]], os.path.splitext(draft.args[at])[1])
    return draft.args[at]


def wrap_input(draft: Draft, scene: Scene) -> None:
    slot = copy_asset(draft, scene) or draft.some_slot(scene.writer.rng)
    draft[slot] = scene.writer.rng.choice(formats.WRAPPINGS)(draft[slot])


def _products(parent: Parent | None) -> list[tuple[bytes | None, bytes]]:
    """What a case wrote: to stdout, and to files, by name."""
    outcomes = parent.observation[-1:] if parent else ()
    files = [(name, e.data) for o in outcomes for name, e in o.effects.items() if e and e.kind == "file"]
    found = [*((None, outcome.stdout) for outcome in outcomes), *files]
    return [(name, data) for name, data in found if 0 < len(data) <= MAX_TEXT]


def feed_back(draft: Draft, scene: Scene) -> None:
    """Gives the program its own output, whole or damaged, under other options."""
    writer = scene.writer
    if not (products := _products(scene.parent)):
        return replace_input(draft, scene)
    name, data = writer.rng.choice(products)
    data = edit_bytes(data, writer) if writer.chance(0.2) else data
    if writer.chance(0.3) and draft.slots():
        draft[draft.some_slot(writer.rng)] = data
        return None
    draft.earlier, draft.args, draft.files, draft.stdin = [], [], {}, b""
    if writer.chance(0.3):
        draft.stdin = data
    else:
        suffix = os.path.splitext(name or b"")[1][:8]
        draft.args = [draft.add_file(data, suffix) if suffix else new_file(draft, scene, data)]
    return add_option(draft, scene) if writer.chance(0.8) else None


def add_step(draft: Draft, scene: Scene) -> None:
    """Runs again on what the case has made: the same command, or another that names one of its files."""
    made = [name for name, _ in _products(scene.parent) if name]
    if not made or len(draft.earlier) + 1 >= MOST_STEPS:
        return add_option(draft, scene)
    draft.earlier.append(draft.step())
    if scene.writer.chance(0.6):
        draft.args = [scene.writer.rng.choice(made)]
    draft.stdin = scene.writer.rng.choice((draft.stdin, b"y\n", sample(scene)))
    return add_option(draft, scene) if scene.writer.chance(0.7) else None


def _on_text(edit: Edit) -> Move:
    def move(draft: Draft, scene: Scene) -> None:
        slot = (copy_asset(draft, scene) if scene.writer.chance(0.5) else None) or draft.some_slot(scene.writer.rng)
        binary = syntax.is_binary(draft[slot]) and scene.writer.chance(0.8)
        draft[slot] = (edit_bytes if binary else edit)(draft[slot], scene.writer)

    move.__name__ = edit.__name__
    return move


MOVES: tuple[Move, ...] = (
    *(add_option, change_value, extend_option, drop_argument, add_operand, borrow_arguments, change_surroundings),
    *(replace_input, join_inputs, move_input, enlarge_input, wrap_input, feed_back, add_step),
    *map(_on_text, EDITS),
)
