"""What mutators draw on, and the random inputs and paths that several of them need."""

import os
import random
from collections.abc import Sequence
from dataclasses import dataclass

from fuzzgen.case import WORKING_FOLDER
from fuzzgen.harness import FOLDER, Entry
from fuzzgen.proposers.search.bases import Base
from fuzzgen.proposers.search.dictionary import Dictionary
from fuzzgen.proposers.search.examples import MAX_SAMPLE
from fuzzgen.proposers.search.mutable_case import MAX_FILES, MutableCase
from fuzzgen.proposers.search.scheduler import Parent, ParentScheduler
from fuzzgen.proposers.search.setup import NO_SETUP, Setup
from fuzzgen.proposers.search.value_generator import ValueGenerator

_SPECIAL_PATHS = (b"out", b"out.txt", b"-", b".", b"no/such", WORKING_FOLDER)


@dataclass(frozen=True)
class MutationContext:
    generator: ValueGenerator
    scheduler: ParentScheduler
    bases: Sequence[Base]  # grows while bases are being found
    parent: Parent | None = None  # of the case that is being mutated
    setup: Setup = NO_SETUP
    swaps: Sequence[tuple[bytes, bytes]] = ()  # a constant that the parent may hold, and one to try in its place

    @property
    def rng(self) -> random.Random:
        return self.generator.rng

    @property
    def dictionary(self) -> Dictionary:
        return self.generator.dictionary

    def chance(self, probability: float) -> bool:
        return self.generator.chance(probability)


def random_input(context: MutationContext) -> bytes:
    """A whole input: of a format that the program accepts, from another case, from the examples, or generated."""
    rng = context.rng
    examples = context.dictionary.examples
    if context.dictionary.inputs.accepted and context.chance(0.25):
        return rng.choice(context.dictionary.inputs.accepted).data
    roll = rng.random()
    if roll < 0.35 and context.scheduler.parents:
        other = MutableCase(context.scheduler.pick().case)
        return other[other.random_slot(rng)]
    if roll < 0.6 and examples.snippets:
        return rng.choice(examples.snippets)
    if roll < 0.7 and examples.invocations:
        call = rng.choice(examples.invocations)
        return rng.choice((call.stdin, call.args[-1]))
    if roll < 0.8 and examples.files:
        return rng.choice(list(examples.files.values()))
    return rng.choice(context.dictionary.documents)


def add_file(mutable: MutableCase, context: MutationContext, text: bytes | None = None) -> bytes:
    """Adds a file with this text, or with a random input. Returns its name."""
    suffix = context.dictionary.suffixes.pick(context.rng, b".txt") if context.chance(0.5) else b".txt"
    return mutable.add_file(random_input(context) if text is None else text, suffix)


def assets_to_copy(mutable: MutableCase, context: MutationContext) -> dict[int, bytes]:
    """The assets that the case names and that are small enough to copy, by the position of their argument."""
    assets = context.dictionary.assets
    return {at: assets[arg] for at, arg in enumerate(mutable.args) if 0 < len(assets.get(arg, b"")) < MAX_SAMPLE}


def copy_asset(mutable: MutableCase, context: MutationContext, position: int | None = None) -> bytes | None:
    """Swaps an asset that the case names for a copy that it may change, and returns the copy's name."""
    assets = context.dictionary.assets
    named = list(assets_to_copy(mutable, context))
    if not named or len(mutable.files) >= MAX_FILES:
        return None
    at = context.rng.choice(named) if position is None else position
    mutable.args[at] = mutable.add_file(assets[mutable.args[at]], os.path.splitext(mutable.args[at])[1])
    return mutable.args[at]


def add_folder(mutable: MutableCase, context: MutationContext) -> bytes:
    """Adds a folder of files, unless the case has one. Returns its name."""
    if b"dir" not in mutable.files and len(mutable.files) < MAX_FILES:
        tree = dict(context.rng.choice(context.dictionary.trees))
        accepted = context.dictionary.inputs.accepted
        for stem in (b"one", b"sub/two", context.generator.word() + b"/three") if accepted else ():
            content = context.rng.choice(accepted)
            tree[stem + content.suffix] = Entry(data=content.data)
        mutable.files |= {b"dir": FOLDER, **{b"dir/" + name: entry for name, entry in tree.items()}}
    return b"dir"


def random_path(mutable: MutableCase, context: MutationContext) -> bytes:
    """The name of an asset, of one of the case's files, of a new file or folder, or of nothing."""
    roll = context.rng.random()
    if roll < 0.35 and context.dictionary.asset_names:
        return context.rng.choice(context.dictionary.asset_names)
    if roll < 0.5 and mutable.files:
        return context.rng.choice(list(mutable.files))
    if roll < 0.85:
        return add_file(mutable, context)
    return add_folder(mutable, context) if roll < 0.91 else context.rng.choice(_SPECIAL_PATHS)
