"""Normalizes an outcome by its rules. The expected and the actual one are normalized alike, and then must be equal."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ..v1.replay import ESCAPE, MARK, Entry
from .model import Encoded, Outcome, Rules
from .text_masks import mask_texts

PLACES = ("stdout", "stderr", "replies", "requests", "names", "files")


def texts_at(outcome: Outcome, place: str) -> list[bytes]:
    if place == "names":
        return sorted(outcome.effects)
    if place == "files":
        return [entry.data if entry else b"" for _, entry in sorted(outcome.effects.items())]
    texts = getattr(outcome, place)
    return [texts] if isinstance(texts, bytes) else list(texts)


def apply_rules(outcome: Outcome, rules: Rules) -> Outcome:
    """The rule on repositories is the stage's to apply, as it needs the files that did not change."""
    effects = dict(outcome.effects)
    for encoded in rules.encoded:
        entry = effects.get(encoded.name)
        if entry and entry.kind == "file":
            effects[encoded.name] = replace(entry, data=_summary(entry.data, encoded))
    outcome = replace(outcome, effects=effects, rules=rules)
    for place in PLACES:
        masks = [mask for where, mask in rules.masks if where == place]
        if masks or place in rules.unordered:
            texts = texts_at(outcome, place)
            texts = mask_texts([name.replace(MARK, ESCAPE) for name in texts] if place == "names" else texts, masks)
            outcome = _with_texts(outcome, place, _sorted(texts, place) if place in rules.unordered else texts)
    return outcome


def _summary(data: bytes, encoded: Encoded) -> bytes:
    is_within = encoded.min_size <= len(data) <= encoded.max_size
    size = f"{encoded.min_size} to {encoded.max_size}" if is_within else len(data)
    return MARK + f"encoded, starting with {data[: encoded.signature_size].hex()}, {size} bytes}}}}".encode()


def _sorted(texts: Sequence[bytes], place: str) -> list[bytes]:
    if place == "requests":
        return sorted(texts)
    sorted_texts = []
    for text in texts:
        *lines, unfinished = text.split(b"\n")
        sorted_texts.append(b"\n".join([*sorted(lines), unfinished]))
    return sorted_texts


def _with_texts(outcome: Outcome, place: str, texts: Sequence[bytes]) -> Outcome:
    effects = sorted(outcome.effects.items())
    if place == "names":
        return replace(outcome, effects=_renamed([entry for _, entry in effects], texts))
    if place == "files":
        pairs = zip(effects, texts, strict=True)
        return replace(outcome, effects={name: entry and replace(entry, data=text) for (name, entry), text in pairs})
    if place == "stdout":
        return replace(outcome, stdout=texts[0])
    if place == "stderr":
        return replace(outcome, stderr=texts[0])
    return replace(outcome, replies=tuple(texts)) if place == "replies" else replace(outcome, requests=tuple(texts))


def _renamed(entries: Sequence[Entry | None], names: Sequence[bytes]) -> dict[bytes, Entry | None]:
    """Names that masking has made equal are numbered, in the order of their contents."""
    renamed: dict[bytes, Entry | None] = {}
    for name, entry in sorted(zip(names, entries, strict=True), key=lambda pair: (pair[0], repr(pair[1]))):
        renamed[b"%s (%d)" % (name, len(renamed)) if name in renamed else name] = entry
    return renamed
