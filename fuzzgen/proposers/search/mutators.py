"""Mutates a case's inputs, and lists every mutator."""

import os
from collections.abc import Callable

from fuzzgen.proposers.search import argument_mutators, formats, syntax
from fuzzgen.proposers.search.argument_mutators import add_option
from fuzzgen.proposers.search.constant_swaps import swap_constant
from fuzzgen.proposers.search.inputs import Input
from fuzzgen.proposers.search.mutable_case import MAX_STEPS, MAX_TEXT, MutableCase
from fuzzgen.proposers.search.mutation_context import MutationContext, add_file, copy_asset, random_input
from fuzzgen.proposers.search.scheduler import Parent
from fuzzgen.proposers.search.text_mutators import TEXT_MUTATORS, TextMutator, edit_bytes
from fuzzgen.proposers.search.value_generator import STRINGS

Mutator = Callable[[MutableCase, MutationContext], None]


def replace_input(mutable: MutableCase, context: MutationContext) -> None:
    mutable[mutable.random_slot(context.rng) if context.chance(0.8) else None] = random_input(context)


def join_inputs(mutable: MutableCase, context: MutationContext) -> None:
    """Puts another input before this one, after it, or between its lines."""
    slot = mutable.random_slot(context.rng)
    text = mutable[slot]
    other = text if context.chance(0.1) else random_input(context)
    if syntax.is_binary(text):
        mutable[slot] = text + other
    elif context.chance(0.3):
        mutable[slot] = b"%s %s %s" % (text.strip(), context.dictionary.operators.pick(context.rng, b"|"), other)
    else:
        lines = (text.rstrip(b"\n") + b"\n").splitlines(keepends=True)
        lines.insert(context.rng.randint(0, len(lines)), other.rstrip(b"\n") + b"\n")
        mutable[slot] = b"".join(lines)


def move_input(mutable: MutableCase, context: MutationContext) -> None:
    """Moves an input from stdin or an argument to a file, or from a file to stdin."""
    slot = mutable.random_slot(context.rng)
    if slot is None:
        mutable.args.append(add_file(mutable, context, mutable.stdin))
    elif isinstance(slot, int):
        mutable.args[slot] = add_file(mutable, context, mutable[slot])
    else:
        mutable.stdin = mutable[slot]
        replacement = [b"-"] if context.chance(0.4) else []
        mutable.args = [word for arg in mutable.args for word in (replacement if arg == slot else [arg])]


def enlarge_input(mutable: MutableCase, context: MutationContext) -> None:
    slot = mutable.random_slot(context.rng)
    words = context.dictionary.words.items or STRINGS
    mutable[None if isinstance(slot, int) else slot] = formats.large_input(words, context.rng)


def encode_input(mutable: MutableCase, context: MutationContext) -> None:
    slot = copy_asset(mutable, context) or mutable.random_slot(context.rng)
    mutable[slot] = context.rng.choice(formats.ENCODERS)(mutable[slot])


def switch_command(mutable: MutableCase, context: MutationContext) -> None:
    """Gives this case's input to the command line of a base."""
    if not context.bases:
        return add_option(mutable, context)
    _use_base(mutable, context, mutable.main_input)
    return add_option(mutable, context) if context.chance(0.5) else None


def feed_back(mutable: MutableCase, context: MutationContext) -> None:
    """Gives the program its own output, whole or damaged, under other options."""
    outputs = _outputs(context.parent)
    if not outputs:
        return replace_input(mutable, context)
    name, data = context.rng.choice(outputs)
    data = edit_bytes(data, context.generator) if context.chance(0.2) else data
    if context.chance(0.3) and mutable.slots():
        mutable[mutable.random_slot(context.rng)] = data
        return None
    suffix = os.path.splitext(name or b"")[1][:8]
    if context.dictionary.interface.subcommands and context.bases:
        _use_base(mutable, context, data, suffix)
    elif context.chance(0.3):
        mutable.reset()
        mutable.stdin = data
    else:
        mutable.reset()
        mutable.args = [mutable.add_file(data, suffix) if suffix else add_file(mutable, context, data)]
    return add_option(mutable, context) if context.chance(0.8) else None


def add_step(mutable: MutableCase, context: MutationContext) -> None:
    """Adds a step that runs on the files that the case wrote: the same command, or another that names one of them."""
    written = [name for name, _ in _outputs(context.parent) if name]
    if not written or len(mutable.earlier) + 1 >= max(MAX_STEPS, len(context.setup.steps) + 2):
        return add_option(mutable, context)
    mutable.earlier.append(mutable.step())
    if context.dictionary.interface.subcommands and context.bases and context.chance(0.7):
        base = context.rng.choice(context.bases)
        step = base.execution.case.steps[-1]
        file = context.rng.choice(written)
        mutable.args = [file if arg in base.execution.case.files else arg for arg in step.args]
        mutable.env |= dict.fromkeys(step.env, file)
    elif context.chance(0.6):
        mutable.args = [context.rng.choice(written)]
    mutable.stdin = context.rng.choice((mutable.stdin, b"y\n", random_input(context)))
    return add_option(mutable, context) if context.chance(0.7) else None


def _use_base(mutable: MutableCase, context: MutationContext, data: bytes, suffix: bytes = b"") -> None:
    base = context.rng.choice(context.bases)
    mutable.reset(base.form.case(Input(data, suffix or base.input.suffix)))


def _outputs(parent: Parent | None) -> list[tuple[bytes | None, bytes]]:
    """What a case's last step wrote: to stdout, under the name None, and to files, by name."""
    if parent is None:
        return []
    last = parent.observation[-1]
    files = [(name, entry.data) for name, entry in last.effects.items() if entry and entry.kind == "file"]
    return [(name, data) for name, data in [(None, last.stdout), *files] if 0 < len(data) <= MAX_TEXT]


def _on_random_text(text_mutator: TextMutator) -> Mutator:
    def mutator(mutable: MutableCase, context: MutationContext) -> None:
        asset = copy_asset(mutable, context) if context.chance(0.5) else None
        slot = asset or mutable.random_slot(context.rng)
        as_bytes = syntax.is_binary(mutable[slot]) and context.chance(0.8)
        mutable[slot] = (edit_bytes if as_bytes else text_mutator)(mutable[slot], context.generator)

    mutator.__name__ = text_mutator.__name__
    return mutator


MUTATORS: tuple[Mutator, ...] = (
    add_option,
    argument_mutators.change_value,
    argument_mutators.extend_option,
    argument_mutators.drop_argument,
    argument_mutators.add_operand,
    argument_mutators.splice_arguments,
    argument_mutators.change_environment,
    replace_input,
    join_inputs,
    move_input,
    enlarge_input,
    encode_input,
    switch_command,
    feed_back,
    add_step,
    swap_constant,
    *map(_on_random_text, TEXT_MUTATORS),
)
