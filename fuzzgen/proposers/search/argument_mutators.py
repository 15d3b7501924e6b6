"""Mutates a case's command line and environment."""

import os
import re
from collections.abc import Callable

from fuzzgen.harness import FOLDER, Entry, from_name, to_name
from fuzzgen.options import Option
from fuzzgen.proposers.search.mutable_case import MutableCase
from fuzzgen.proposers.search.mutation_context import MutationContext, add_folder, random_input, random_path
from fuzzgen.proposers.search.option_values import Kind, kind_of, likely_values
from fuzzgen.proposers.search.value_generator import STRINGS

UNITS = (b"k", b"K", b"M", b"KB", b"KiB", b"MB", b"s", b"%")
OPERAND = Option("")  # stands for an argument that belongs to no option


def random_value(mutable: MutableCase, context: MutationContext, option: Option) -> bytes:
    """Returns a value of the kind that the option's docs suggest, most of the time."""
    generator = context.generator
    rng = context.rng
    kind = kind_of(option.value or "")
    if not generator.hints and context.chance(0.4):
        likely = rng.choice(likely_values(option, mutable.main_input, context.dictionary))
        mutable.files |= likely.files
        return likely.text
    if context.chance(0.7):
        if kind is Kind.FOLDER:
            return rng.choice((add_folder(mutable, context), b"."))
        if kind in (Kind.FILE, Kind.OUTPUT):
            return random_path(mutable, context)
        if kind in (Kind.NUMBER, Kind.FRACTION):
            return generator.number() + (rng.choice(UNITS) if context.chance(0.1) else b"")
    if option.words and context.chance(0.35):
        known = [word for word in map(from_name, option.words) if word in context.dictionary.literals.strings]
        return rng.choice(known) if known and context.chance(0.6) else from_name(rng.choice(option.words))
    makers: list[Callable[[], bytes]] = [
        generator.number,
        generator.number,
        generator.word,
        generator.fragment,
        lambda: random_path(mutable, context),
        lambda: random_input(context).strip()[:300],
        lambda: rng.choice(STRINGS),
    ]
    return rng.choice(makers)()


def option_arguments(mutable: MutableCase, context: MutationContext, option: Option) -> list[bytes]:
    """Returns the option's arguments. It almost always has a value if it takes one, and seldom if it does not."""
    name = from_name(option.name)
    if not context.chance(0.95 if option.value else 0.04):
        return [name]
    value = random_value(mutable, context, option)
    if context.chance(0.85 if option.value == "#" else 0.25):
        return [name + (b"=" if len(name) > 2 and name.startswith(b"--") else b"") + value]
    return [name, value, *([random_value(mutable, context, option)] if context.chance(0.1) else [])]


def insert_option(mutable: MutableCase, context: MutationContext, option: Option) -> None:
    """Inserts an option where its command takes it: before the subcommand if it is the program's own."""
    interface = context.dictionary.interface
    command, start = interface.locate(mutable.args)
    words = option_arguments(mutable, context, option)
    if start and option.name in interface.root.options and option.name not in command.options:
        mutable.args[:0] = words
    else:
        _insert(mutable, context, words)


def add_option(mutable: MutableCase, context: MutationContext) -> None:
    option = _random_option(mutable, context)
    hint = context.generator.hint()
    if hint and not hint.isdigit() and b" " not in hint:
        name = hint if hint.startswith(b"-") else (b"-" if len(hint) == 1 else b"--") + hint
        unknown = Option(os.fsdecode(name.removesuffix(b"=")), "N" if name.endswith(b"=") else None)
        option = _find_option(mutable, context, name) or unknown
    insert_option(mutable, context, option)


def change_value(mutable: MutableCase, context: MutationContext) -> None:
    """Gives an option another value, swaps an option for another, or swaps an asset for one like it."""
    _, start = context.dictionary.interface.locate(mutable.args)
    positions = [at for at in range(len(mutable.args)) if at != start - 1]
    if not positions:
        return add_option(mutable, context)
    assets = context.dictionary.assets
    at = context.rng.choice(positions)
    arg = mutable.args[at]
    attached = re.match(rb"(--[\w-]+)=|(-[A-Za-z])(?=.)", arg)
    if arg in assets:
        mutable.args[at] = context.rng.choice([name for name in assets if name.endswith(os.path.splitext(arg)[1])])
    elif arg in context.dictionary.by_name:
        mutable.args[at : at + 1] = option_arguments(mutable, context, _random_option(mutable, context))
    elif attached:
        option = _find_option(mutable, context, attached[1] or attached[2])
        mutable.args[at] = attached[0] + random_value(mutable, context, option or OPERAND)
    else:
        option = _find_option(mutable, context, mutable.args[at - 1])
        mutable.args[at] = random_value(mutable, context, option or OPERAND)
    return None


def extend_option(mutable: MutableCase, context: MutationContext) -> None:
    """Grows an argument by a letter or a number, as in -xvf and -B4."""
    generator = context.generator
    if not mutable.args or context.chance(0.3):
        _insert(mutable, context, [b"-" + (generator.character() if context.chance(0.7) else generator.number())])
    else:
        at = context.rng.randrange(len(mutable.args))
        mutable.args[at] += generator.character() if context.chance(0.6) else generator.number()


def drop_argument(mutable: MutableCase, context: MutationContext) -> None:
    at = context.rng.randrange(len(mutable.args) or 1)
    del mutable.args[at : at + context.rng.choice((1, 1, 2))]


def add_operand(mutable: MutableCase, context: MutationContext) -> None:
    """Adds an operand, or changes the subcommand."""
    interface = context.dictionary.interface
    if interface.subcommands and context.chance(0.3):
        command, start = interface.locate(mutable.args)
        new_path = context.rng.choice(interface.subcommands).path
        mutable.args[max(start - len(command.path), 0) : start] = map(from_name, new_path)
    elif context.chance(0.15):
        mutable.args.insert(0, context.generator.word())
    else:
        new = random_path(mutable, context) if context.chance(0.6) else random_value(mutable, context, OPERAND)
        mutable.args.append(new)


def splice_arguments(mutable: MutableCase, context: MutationContext) -> None:
    """Takes some of another case's arguments, with the files that they name. Prefers a case of the same command."""
    locate = context.dictionary.interface.locate
    command, _ = locate(mutable.args)
    others = [MutableCase(context.scheduler.pick().case) for _ in range(8 if command.path else 1)]
    other = next((each for each in others if locate(each.args)[0] is command), others[0])
    first = locate(other.args)[1]
    start = context.rng.choice([first, *(at for at, arg in enumerate(other.args) if arg[:1] == b"-" and at >= first)])
    words = other.args[start : start + context.rng.choice((1, 2, 2, 4))]
    mutable.files |= {word: other.files[word] for word in words if word in other.files and b"/" not in word}
    _insert(mutable, context, words)


def change_environment(mutable: MutableCase, context: MutationContext) -> None:
    """Sets a variable or a terminal, or makes an argument name a folder, an empty file or a broken link."""
    rng = context.rng
    roll = rng.random()
    if roll < 0.5 and context.dictionary.variables.items:
        mutable.env[context.dictionary.variables.pick(rng, b"")] = random_value(mutable, context, OPERAND)
    elif roll < 0.8 or not mutable.args:
        mutable.tty = rng.choice((("stdout",), ("stdin",), ("stderr",), ("stderr", "stdin", "stdout"), ()))
    elif re.fullmatch(rb"\w[\w.-]{0,40}", name := rng.choice(mutable.args)):
        entries = (FOLDER, Entry(), Entry("symlink", b"missing"), Entry(data=random_input(context)))
        mutable.files[name] = rng.choice(entries)


def _insert(mutable: MutableCase, context: MutationContext, words: list[bytes]) -> None:
    """Inserts words after the subcommand: at either end, or before an option."""
    _, start = context.dictionary.interface.locate(mutable.args)
    options = [at for at, arg in enumerate(mutable.args) if at >= start and arg.startswith(b"-")]
    at = context.rng.choice([start, start, len(mutable.args), *options])
    mutable.args[at:at] = words


def _random_option(mutable: MutableCase, context: MutationContext) -> Option:
    """Mostly one of the command's own options. Otherwise any that the command has not called unknown."""
    command, _ = context.dictionary.interface.locate(mutable.args)
    options = context.dictionary.options_of(command, own_only=bool(command.path) and context.chance(0.85))
    return context.rng.choice(options) if options else Option("-v")


def _find_option(mutable: MutableCase, context: MutationContext, name: bytes) -> Option | None:
    command, _ = context.dictionary.interface.locate(mutable.args)
    own = command.options.get(to_name(name)) if command.path else None
    return own or context.dictionary.by_name.get(name)
