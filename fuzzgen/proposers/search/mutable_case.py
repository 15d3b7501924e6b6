"""A case while it is being changed."""

import random
from dataclasses import replace

from fuzzgen.harness import Case, Entry, Step
from fuzzgen.proposers.search.text_mutators import MAX_TEXT

MAX_ARG = 4_000
MAX_ARGS, MAX_FILES, MAX_STEPS = 24, 16, 4

# Where a text lies: None for stdin, a name for a file, a position for an argument.
Slot = bytes | int | None


class MutableCase:
    """Only the last step is open to change. Earlier ones set the scene for it."""

    def __init__(self, case: Case) -> None:
        *self.earlier, last = case.steps
        self.args, self.stdin, self.env, self.tty = list(last.args), last.stdin, dict(last.env), last.tty
        self.argv0, self.files = last.argv0, dict(case.files)

    def step(self) -> Step:
        args = tuple(arg[:MAX_ARG].replace(b"\0", b"") for arg in self.args[:MAX_ARGS])
        env = {name: value[:MAX_ARG].replace(b"\0", b"") for name, value in self.env.items()}
        return Step(args, self.stdin, env, self.argv0, self.tty)

    def case(self) -> Case:
        return Case((*self.earlier, self.step()), self.files, origin="search")

    def slots(self) -> list[Slot]:
        """The places that hold text."""
        files = [name for name, entry in self.files.items() if entry.kind == "file"]
        operands = [at for at, arg in enumerate(self.args) if not arg.startswith(b"-") and arg not in self.files]
        return [*([None] if self.stdin else []), *files, *operands]

    def some_slot(self, rng: random.Random) -> Slot:
        """A longer text is likelier to be the one that matters, up to a point. An empty stdin may matter too."""
        slots = self.slots() if self.stdin else [None, *self.slots()]
        return rng.choices(slots, [2 + min(len(self[slot]), 20) for slot in slots])[0]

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
