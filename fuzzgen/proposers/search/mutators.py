"""The changes that search makes to a case: to its options, its inputs, and what it is given of its own output."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass

from fuzzgen.harness import FOLDER, Entry, from_name
from fuzzgen.manual import Option
from fuzzgen.proposers.search import formats, syntax
from fuzzgen.proposers.search.examples import MAX_SAMPLE
from fuzzgen.proposers.search.mutable_case import MAX_FILES, MAX_STEPS, MutableCase
from fuzzgen.proposers.search.scheduler import Parent, ParentScheduler
from fuzzgen.proposers.search.text_mutators import (
    MAX_TEXT,
    STRINGS,
    TEXT_MUTATORS,
    TextMutator,
    ValueGenerator,
    edit_bytes,
)

_FILE_HINT = re.compile(r"file|path|name|dict|script|input|output|font|config", re.IGNORECASE)
_FOLDER_HINT = re.compile(r"dir|folder|path", re.IGNORECASE)
_NUMBER_HINT = re.compile(r"^.$|num|int|size|count|width|len|level|bytes|offset|max|min|depth|code", re.IGNORECASE)
UNITS = (b"k", b"K", b"M", b"KB", b"KiB", b"MB", b"s", b"%")


@dataclass(frozen=True)
class MutationContext:
    """What a move may draw on."""

    generator: ValueGenerator
    scheduler: ParentScheduler
    parent: Parent | None = None


Mutator = Callable[[MutableCase, MutationContext], None]


def sample(context: MutationContext) -> bytes:
    """A whole input, from anywhere."""
    generator = context.generator
    rng, dictionary, roll = generator.rng, generator.dictionary, generator.rng.random()
    if roll < 0.35 and context.scheduler.parents:
        other = MutableCase(context.scheduler.pick().case)
        return other[other.some_slot(rng)]
    if roll < 0.6 and dictionary.examples.snippets:
        return rng.choice(dictionary.examples.snippets)
    if roll < 0.7 and dictionary.examples.invocations:
        call = rng.choice(dictionary.examples.invocations)
        return rng.choice((call.stdin, call.args[-1]))
    if roll < 0.8 and dictionary.examples.files:
        return rng.choice(list(dictionary.examples.files.values()))
    return rng.choice(dictionary.documents)


def new_file(mutable: MutableCase, context: MutationContext, text: bytes | None = None) -> bytes:
    suffix = (
        context.generator.dictionary.suffixes.pick(context.generator.rng, b".txt")
        if context.generator.chance(0.5)
        else b".txt"
    )
    return mutable.add_file(sample(context) if text is None else text, suffix)


def new_tree(mutable: MutableCase, context: MutationContext) -> bytes:
    if b"dir" not in mutable.files and len(mutable.files) < MAX_FILES:
        tree = context.generator.rng.choice(context.generator.dictionary.trees)
        mutable.files |= {b"dir": FOLDER, **{b"dir/" + name: entry for name, entry in tree.items()}}
    return b"dir"


def path(mutable: MutableCase, context: MutationContext) -> bytes:
    generator, roll = context.generator, context.generator.rng.random()
    if roll < 0.35 and generator.dictionary.asset_names:
        return generator.rng.choice(generator.dictionary.asset_names)
    if roll < 0.5 and mutable.files:
        return generator.rng.choice(list(mutable.files))
    if roll < 0.85:
        return new_file(mutable, context)
    return (
        new_tree(mutable, context)
        if roll < 0.91
        else generator.rng.choice((b"out", b"out.txt", b"-", b".", b"no/such"))
    )


def value(mutable: MutableCase, context: MutationContext, option: Option) -> bytes:
    """A value of the kind that the option's docs suggest, most of the time."""
    generator, hint = context.generator, option.value or ""
    rng = generator.rng
    if generator.chance(0.7):
        if "|" in hint:
            return from_name(rng.choice(hint.strip("[]{}()<>").split("|")))
        if _FOLDER_HINT.search(hint) and generator.chance(0.5):
            return rng.choice((new_tree(mutable, context), b"."))
        if _FILE_HINT.search(hint):
            return path(mutable, context)
        if _NUMBER_HINT.search(hint):
            return generator.number() + (rng.choice(UNITS) if generator.chance(0.1) else b"")
    roll = rng.random()
    if roll < 0.35 and option.words:
        known = [word for word in map(from_name, option.words) if word in generator.dictionary.literals.strings]
        return rng.choice(known) if known and generator.chance(0.6) else from_name(rng.choice(option.words))
    makers: list[Callable[[], bytes]] = [generator.number, generator.number, generator.word, generator.fragment]
    makers += [lambda: path(mutable, context), lambda: sample(context).strip()[:300], lambda: rng.choice(STRINGS)]
    return rng.choice(makers)()


def option_arguments(mutable: MutableCase, context: MutationContext, option: Option) -> list[bytes]:
    generator, name = context.generator, from_name(option.name)
    if not generator.chance(0.95 if option.value else 0.08):
        return [name]
    given = value(mutable, context, option)
    if generator.chance(0.85 if option.value == "#" else 0.25):
        return [name + (b"=" if len(name) > 2 and name.startswith(b"--") else b"") + given]
    return [name, given, *([value(mutable, context, option)] if generator.chance(0.1) else [])]


def _insert(mutable: MutableCase, context: MutationContext, words: list[bytes]) -> None:
    """Before an option, before the last operand, or at either end; but never before a subcommand."""
    first = int(bool(mutable.args) and mutable.args[0] in context.generator.dictionary.subcommands.items)
    places = [first, first, len(mutable.args), *(at for at, arg in enumerate(mutable.args) if arg.startswith(b"-"))]
    at = context.generator.rng.choice(places)
    mutable.args[at:at] = words


def add_option(mutable: MutableCase, context: MutationContext) -> None:
    generator, hint = context.generator, context.generator.hint()
    option = generator.rng.choice(generator.dictionary.options) if generator.dictionary.options else Option("-v")
    if hint and not hint.isdigit() and b" " not in hint:
        name = hint if hint.startswith(b"-") else (b"-" if len(hint) == 1 else b"--") + hint
        option = generator.dictionary.by_name.get(name) or Option(
            os.fsdecode(name.removesuffix(b"=")), (name[-1:] == b"=" and "N") or None
        )
    _insert(mutable, context, option_arguments(mutable, context, option))


def change_value(mutable: MutableCase, context: MutationContext) -> None:
    """Gives an option another value, or swaps an asset for one like it."""
    if not mutable.args:
        return add_option(mutable, context)
    dictionary, rng = context.generator.dictionary, context.generator.rng
    at = rng.randrange(len(mutable.args))
    arg = mutable.args[at]
    if arg in dictionary.assets:
        mutable.args[at] = rng.choice([name for name in dictionary.assets if name.endswith(os.path.splitext(arg)[1])])
    elif attached := re.match(rb"(--[\w-]+)=|(-[A-Za-z])(?=.)", arg):
        mutable.args[at] = attached[0] + value(
            mutable, context, dictionary.by_name.get(attached[1] or attached[2], Option(""))
        )
    elif arg in dictionary.by_name:
        mutable.args[at : at + 1] = option_arguments(mutable, context, rng.choice(dictionary.options))
    else:
        mutable.args[at] = value(mutable, context, dictionary.by_name.get(mutable.args[at - 1], Option("")))
    return None


def extend_option(mutable: MutableCase, context: MutationContext) -> None:
    """Grows an argument by a letter or a number, as in -xvf and -B4."""
    generator = context.generator
    if not mutable.args or generator.chance(0.3):
        _insert(mutable, context, [b"-" + (generator.character() if generator.chance(0.7) else generator.number())])
    else:
        mutable.args[generator.rng.randrange(len(mutable.args))] += (
            generator.character() if generator.chance(0.6) else generator.number()
        )


def drop_argument(mutable: MutableCase, context: MutationContext) -> None:
    at = context.generator.rng.randrange(len(mutable.args) or 1)
    del mutable.args[at : at + context.generator.rng.choice((1, 1, 2))]


def add_operand(mutable: MutableCase, context: MutationContext) -> None:
    generator = context.generator
    if generator.dictionary.subcommands.items and generator.chance(0.3):
        replaced = (
            bool(mutable.args) and mutable.args[0] in generator.dictionary.subcommands.items and generator.chance(0.7)
        )
        mutable.args[: int(replaced)] = [generator.dictionary.subcommands.pick(generator.rng, b"")]
    elif generator.chance(0.15):
        mutable.args.insert(0, generator.word())
    else:
        mutable.args.append(path(mutable, context) if generator.chance(0.6) else value(mutable, context, Option("")))


def borrow_arguments(mutable: MutableCase, context: MutationContext) -> None:
    """Takes some of another case's arguments, with the files that they name."""
    other, rng = MutableCase(context.scheduler.pick().case), context.generator.rng
    start = rng.choice([0, *(at for at, arg in enumerate(other.args) if arg.startswith(b"-"))])
    words = other.args[start : start + rng.choice((1, 2, 2, 4))]
    mutable.files |= {word: other.files[word] for word in words if word in other.files and b"/" not in word}
    _insert(mutable, context, words)


def change_environment(mutable: MutableCase, context: MutationContext) -> None:
    """A variable, a terminal, or a file in a state that programs must cope with."""
    generator, roll = context.generator, context.generator.rng.random()
    if roll < 0.5 and generator.dictionary.variables.items:
        mutable.env[generator.dictionary.variables.pick(generator.rng, b"")] = value(mutable, context, Option(""))
    elif roll < 0.8 or not mutable.args:
        mutable.tty = generator.rng.choice((("stdout",), ("stdin",), ("stderr",), ("stderr", "stdin", "stdout"), ()))
    elif re.fullmatch(rb"\w[\w.-]{0,40}", name := generator.rng.choice(mutable.args)):
        mutable.files[name] = generator.rng.choice(
            (FOLDER, Entry(), Entry("symlink", b"missing"), Entry(data=sample(context)))
        )


def replace_input(mutable: MutableCase, context: MutationContext) -> None:
    mutable[mutable.some_slot(context.generator.rng) if context.generator.chance(0.8) else None] = sample(context)


def join_inputs(mutable: MutableCase, context: MutationContext) -> None:
    """Puts another input before this one, after it, or between its lines."""
    generator, slot = context.generator, mutable.some_slot(context.generator.rng)
    text, other = mutable[slot], mutable[slot] if context.generator.chance(0.1) else sample(context)
    if syntax.is_binary(text):
        mutable[slot] = text + other
    elif generator.chance(0.3):
        mutable[slot] = b"%s %s %s" % (text.strip(), generator.dictionary.operators.pick(generator.rng, b"|"), other)
    else:
        lines = (text.rstrip(b"\n") + b"\n").splitlines(keepends=True)
        lines.insert(generator.rng.randint(0, len(lines)), other.rstrip(b"\n") + b"\n")
        mutable[slot] = b"".join(lines)


def move_input(mutable: MutableCase, context: MutationContext) -> None:
    """From stdin to a file, or the other way."""
    slot = mutable.some_slot(context.generator.rng)
    if slot is None:
        mutable.args.append(new_file(mutable, context, mutable.stdin))
    elif isinstance(slot, int):
        mutable.args[slot] = new_file(mutable, context, mutable[slot])
    else:
        mutable.stdin, mutable.args = mutable[slot], [arg for arg in mutable.args if arg != slot]


def enlarge_input(mutable: MutableCase, context: MutationContext) -> None:
    slot = mutable.some_slot(context.generator.rng)
    mutable[None if isinstance(slot, int) else slot] = formats.bulk(
        context.generator.dictionary.words.items or STRINGS, context.generator.rng
    )


def copy_asset(mutable: MutableCase, context: MutationContext) -> bytes | None:
    """Swaps an asset that the case names for a copy that it may change, and returns the copy's name."""
    assets = context.generator.dictionary.assets
    named = [at for at, arg in enumerate(mutable.args) if len(assets.get(arg, b"")) in range(1, MAX_SAMPLE)]
    if not named or len(mutable.files) >= MAX_FILES:
        return None
    at = context.generator.rng.choice(named)
    mutable.args[at] = mutable.add_file(assets[mutable.args[at]], os.path.splitext(mutable.args[at])[1])
    return mutable.args[at]


def encode_input(mutable: MutableCase, context: MutationContext) -> None:
    slot = copy_asset(mutable, context) or mutable.some_slot(context.generator.rng)
    mutable[slot] = context.generator.rng.choice(formats.ENCODERS)(mutable[slot])


def _outputs(parent: Parent | None) -> list[tuple[bytes | None, bytes]]:
    """What a case wrote: to stdout, and to files, by name."""
    outcomes = parent.observation[-1:] if parent else ()
    files = [(name, e.data) for o in outcomes for name, e in o.effects.items() if e and e.kind == "file"]
    found = [*((None, outcome.stdout) for outcome in outcomes), *files]
    return [(name, data) for name, data in found if 0 < len(data) <= MAX_TEXT]


def feed_back(mutable: MutableCase, context: MutationContext) -> None:
    """Gives the program its own output, whole or damaged, under other options."""
    generator = context.generator
    if not (outputs := _outputs(context.parent)):
        return replace_input(mutable, context)
    name, data = generator.rng.choice(outputs)
    data = edit_bytes(data, generator) if generator.chance(0.2) else data
    if generator.chance(0.3) and mutable.slots():
        mutable[mutable.some_slot(generator.rng)] = data
        return None
    mutable.earlier, mutable.args, mutable.files, mutable.stdin = [], [], {}, b""
    if generator.chance(0.3):
        mutable.stdin = data
    else:
        suffix = os.path.splitext(name or b"")[1][:8]
        mutable.args = [mutable.add_file(data, suffix) if suffix else new_file(mutable, context, data)]
    return add_option(mutable, context) if generator.chance(0.8) else None


def add_step(mutable: MutableCase, context: MutationContext) -> None:
    """Runs again on what the case has made: the same command, or another that names one of its files."""
    made = [name for name, _ in _outputs(context.parent) if name]
    if not made or len(mutable.earlier) + 1 >= MAX_STEPS:
        return add_option(mutable, context)
    mutable.earlier.append(mutable.step())
    if context.generator.chance(0.6):
        mutable.args = [context.generator.rng.choice(made)]
    mutable.stdin = context.generator.rng.choice((mutable.stdin, b"y\n", sample(context)))
    return add_option(mutable, context) if context.generator.chance(0.7) else None


def _on_text(edit: TextMutator) -> Mutator:
    def move(mutable: MutableCase, context: MutationContext) -> None:
        slot = (copy_asset(mutable, context) if context.generator.chance(0.5) else None) or mutable.some_slot(
            context.generator.rng
        )
        binary = syntax.is_binary(mutable[slot]) and context.generator.chance(0.8)
        mutable[slot] = (edit_bytes if binary else edit)(mutable[slot], context.generator)

    move.__name__ = edit.__name__
    return move


MUTATORS: tuple[Mutator, ...] = (
    *(add_option, change_value, extend_option, drop_argument, add_operand, borrow_arguments, change_environment),
    *(replace_input, join_inputs, move_input, enlarge_input, encode_input, feed_back, add_step),
    *map(_on_text, TEXT_MUTATORS),
)
