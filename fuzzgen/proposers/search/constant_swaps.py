"""Replaces a constant that leads to covered code with one that may lead to uncovered code, such as the next `case`."""

from collections.abc import Iterator

from fuzzgen.proposers.search.mutable_case import MutableCase, Slot
from fuzzgen.proposers.search.mutation_context import MutationContext, assets_to_copy, copy_asset

MAX_OCCURRENCES = 200  # of a constant in one text, among which one is chosen


def swap_constant(mutable: MutableCase, context: MutationContext) -> None:
    """Puts the new constant in the place of the old one, or after it. Without a swap to make, it replaces a byte."""
    rng = context.rng
    texts: dict[Slot, bytes] = {slot: mutable[slot] for slot in (*mutable.slots(), *range(len(mutable.args)))}
    named = assets_to_copy(mutable, context)
    texts.update(named.items())
    pairs = [pair for old, new in context.swaps for pair in zip(_encodings(old), _encodings(new), strict=True)]
    found = [(slot, old, new) for old, new in pairs if old and new for slot, text in texts.items() if old in text]
    if not found:
        _replace_byte_everywhere(mutable, context)
        return
    slot, old, new = rng.choices(found, [len(old) for _, old, _ in found])[0]
    if isinstance(slot, int) and slot in named:
        slot = copy_asset(mutable, context, slot) or slot
    new = old + new if context.chance(0.25) else new
    parts = mutable[slot].split(old, MAX_OCCURRENCES)
    if len(parts) < 2 or context.chance(0.4):
        mutable[slot] = new.join(parts)
    else:
        cut = rng.randrange(1, len(parts))
        mutable[slot] = old.join(parts[:cut]) + new + old.join(parts[cut:])


def _encodings(constant: bytes) -> Iterator[bytes]:
    """As text, as one byte, and as four bytes in each order. One that does not apply is empty."""
    yield constant
    number = int(constant) if constant.isdigit() else constant[0] if len(constant) == 1 else -1
    yield bytes([number]) if 0 <= number < 256 else b""
    is_word = constant.isdigit() and number < 1 << 32
    yield number.to_bytes(4, "little") if is_word else b""
    yield number.to_bytes(4, "big") if is_word else b""


def _replace_byte_everywhere(mutable: MutableCase, context: MutationContext) -> None:
    """A program may use only a small part of a large input, which a single edit would miss."""
    slot = (copy_asset(mutable, context) if context.chance(0.5) else None) or mutable.random_slot(context.rng)
    text = mutable[slot] or b" "
    at = context.rng.randrange(len(text))
    start = context.rng.choice((0, text.find(b"\n") + 1))  # the first line may be a header
    generator = context.generator
    new = context.rng.choice((generator.character, generator.special_byte, generator.code_point))()
    mutable[slot] = text[:start] + text[start:].replace(text[at : at + 1], new)
