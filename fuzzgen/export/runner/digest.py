"""The digest that stands for a test's expectation."""

from __future__ import annotations

import hashlib
import json
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fuzzgen.harness import Observation, Outcome


def digest(inputs: bytes, observation: Observation) -> str:
    """Returns a hash of a test's inputs and of every field of a normalized observation.

    There is one hash for all fields, so that no part of an answer can be guessed alone. It includes the inputs, so that
    two tests with the same answer have different digests.
    """
    fields = [hashlib.sha256(inputs).hexdigest(), [_fields(outcome) for outcome in observation]]
    return hashlib.sha256(json.dumps(fields).encode()).hexdigest()


def _fields(outcome: Outcome) -> list[object]:
    effects = [
        [name.hex(), None if entry is None else [entry.kind, entry.mode, entry.data.hex()]]
        for name, entry in sorted(outcome.effects.items())
    ]
    fields: list[object] = [outcome.status, outcome.fault, outcome.stdout.hex(), outcome.stderr.hex(), effects]
    if getattr(outcome, "screens", ()):  # the harness of format 1 has no such field
        fields += [[screen.digest() for screen in outcome.screens], outcome.left]
    if getattr(outcome, "running", False) or getattr(outcome, "replies", ()) or getattr(outcome, "requests", ()):
        fields += [outcome.stopped, *([text.hex() for text in texts] for texts in (outcome.replies, outcome.requests))]
    return fields
