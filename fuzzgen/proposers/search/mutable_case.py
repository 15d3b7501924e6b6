"""A case in the form that mutators change."""

import random
from dataclasses import replace
from typing import Any

from fuzzgen.harness import Case, Entry, Step

MAX_TEXT = 200_000  # bytes
MAX_ARG = 4_000
MAX_ARGS = 24
MAX_FILES = 16
MAX_STEPS = 4

SEARCH_LABELS: dict[str, Any] = {"name": "", "origin": "search", "tags": ()}

# Where a text lies: None for stdin, a name for a file, a position for an argument.
Slot = bytes | int | None


class MutableCase:
    """Only the last step can be changed. The earlier ones prepare its files. Index it by a `Slot` for that text."""

    def __init__(self, case: Case) -> None:
        self.reset(case)

    def reset(self, case: Case = Case()) -> None:  # noqa: B008 (a case is immutable)
        *self.earlier, last = case.steps
        self.args = list(last.args)
        self.stdin = last.stdin
        self.env = dict(last.env)
        self.tty = last.tty
        self.argv0 = last.argv0
        self.terminal = last.terminal
        self.actions = list(last.actions)
        self.files = dict(case.files)
        self.serve = case.serve
        self._original = case

    def step(self) -> Step:
        args = tuple(arg[:MAX_ARG].replace(b"\0", b"") for arg in self.args[:MAX_ARGS])
        env = {name: value[:MAX_ARG].replace(b"\0", b"") for name, value in self.env.items()}
        last = self._original.steps[-1]
        tty = () if self.terminal or self.actions or last.stdout_to else self.tty
        stdin_from = None if self.stdin else last.stdin_from
        return Step(args, self.stdin, env, self.argv0, tty, self.terminal, (*self.actions,), stdin_from, last.stdout_to)

    def case(self) -> Case:
        steps = (*self.earlier, self.step())
        return replace(self._original, steps=steps, files=self.files, serve=self.serve, **SEARCH_LABELS)

    def slots(self) -> list[Slot]:
        """The places that hold text."""
        files = [name for name, entry in self.files.items() if entry.kind == "file"]
        operands = [at for at, arg in enumerate(self.args) if not arg.startswith(b"-") and arg not in self.files]
        return [*([None] if self.stdin else []), *files, *operands]

    def random_slot(self, rng: random.Random) -> Slot:
        """Prefers a longer text, up to a point. It may also pick an empty stdin."""
        slots = self.slots() if self.stdin else [None, *self.slots()]
        return rng.choices(slots, [2 + min(len(self[slot]), 40) for slot in slots])[0]

    @property
    def main_input(self) -> bytes:
        """The longest text of the case."""
        return max((self[slot] for slot in self.slots()), key=len, default=b"")

    def __getitem__(self, slot: Slot) -> bytes:
        if slot is None:
            return self.stdin
        return self.args[slot] if isinstance(slot, int) else self.files[slot].data

    def __setitem__(self, slot: Slot, text: bytes) -> None:
        if slot is None:
            self.stdin = text[:MAX_TEXT]
        elif isinstance(slot, int):
            self.args[slot] = text.removesuffix(b"\n")
        elif slot in self.files or len(self.files) < MAX_FILES:
            old = self.files.get(slot, Entry())
            self.files[slot] = replace(old, data=text[:MAX_TEXT]) if old.kind == "file" else old

    def add_file(self, text: bytes, suffix: bytes = b".txt") -> bytes:
        """Returns the new file's name."""
        stems = (b"in", b"more", b"other", b"extra")
        name = next((stem + suffix for stem in stems if stem + suffix not in self.files), stems[0] + suffix)
        self[name] = text
        return name
