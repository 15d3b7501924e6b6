"""Builds mutants: many in one binary where that is possible, and otherwise each in its own."""

import itertools
import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from fuzzgen.build.rebuilder import Rebuilder
from fuzzgen.build.sources import Snapshot
from fuzzgen.mutation_testing.diagnostics import error_places
from fuzzgen.mutation_testing.mutants import Mutant
from fuzzgen.mutation_testing.schemata import Schema, make_schema
from fuzzgen.pool import Pool
from fuzzgen.target import FuzzTarget

DOES_NOT_COMPILE = "does not compile"
SAME_BINARY = "same binary"
MAX_ROUNDS = 12  # of building a shared binary, and leaving out what did not compile


class InvalidMutant(Exception):
    """The mutant does not compile or gives the same binary, so it is not scored. The message says which."""


@dataclass(frozen=True, eq=False)
class Binary:
    name: str
    numbers: Mapping[Mutant, int]  # each mutant's place in the switch. Empty for a binary that has no switch.
    switch_length: int = 0


class MutantBuilder:
    """Thread-safe. It makes a copy of the program's build for each thread that builds at the same time."""

    def __init__(self, target: FuzzTarget, source: Snapshot, folder: Path, say: Callable[[str], None]) -> None:
        self.binaries = folder / "binaries"
        self.binaries.mkdir()
        self.binaries.chmod(0o755)
        self._target = target
        self._source = source
        self._folder = folder
        self._say = say
        self._counter = itertools.count()
        self._rebuilders = Pool(self._make_rebuilder)
        self._built: dict[Mutant, Binary] = {}
        self._invalid: dict[Mutant, str] = {}

    def close(self) -> None:
        self._rebuilders.close()

    def unchanged(self) -> Binary:
        with self._rebuilders.borrow() as rebuilder:
            return Binary(self._store(rebuilder.unchanged), {})

    def is_known(self, mutant: Mutant) -> bool:
        """Whether `binary_of` would answer without a build."""
        return mutant in self._built or mutant in self._invalid

    def binary_of(self, mutant: Mutant) -> Binary:
        """Builds the mutant alone, unless a binary has it already. Raises `InvalidMutant`."""
        if not self.is_known(mutant):
            with self._rebuilders.borrow() as rebuilder:
                built, _ = rebuilder.build_with_changes({mutant.file: mutant.source})
                if built is None or built == rebuilder.unchanged:
                    self._invalid[mutant] = SAME_BINARY if built else DOES_NOT_COMPILE
                else:
                    self._built[mutant] = Binary(self._store(built), {})
        if mutant in self._invalid:
            raise InvalidMutant(self._invalid[mutant])
        return self._built[mutant]

    def discard(self, mutant: Mutant) -> None:
        """Deletes the mutant's binary, unless it is shared."""
        if mutant in self._built and not self._built[mutant].numbers:
            (self.binaries / self._built.pop(mutant).name).unlink()

    def build_together(self, mutants: Iterable[Mutant], is_sound: Callable[[Binary], bool]) -> None:
        """Builds as many as it can into one binary. That is used only if `is_sound` holds with no mutant active."""
        new = [mutant for mutant in mutants if not self.is_known(mutant)]
        numbers = {mutant: number for number, mutant in enumerate(new)}
        invalid: set[Mutant] = set()
        for _ in range(MAX_ROUNDS):
            schemata = self._schemata(numbers)
            numbers = {mutant: numbers[mutant] for schema in schemata.values() for mutant in schema.mutants}
            if not numbers:
                break
            with self._rebuilders.borrow() as rebuilder:
                built, log = rebuilder.build_with_changes({file: bytes(each.text) for file, each in schemata.items()})
            if built is not None:
                binary = Binary(self._store(built), numbers, len(new))
                if not is_sound(binary):
                    break
                self._built |= dict.fromkeys(numbers, binary)
                self._invalid |= dict.fromkeys(invalid, DOES_NOT_COMPILE)
                return
            at_fault, in_doubt = _blame(schemata, list(error_places(log, self._target.task.language)))
            if not at_fault and not in_doubt:
                break
            invalid |= at_fault - in_doubt
            numbers = {mutant: number for mutant, number in numbers.items() if mutant not in at_fault | in_doubt}
        if len(new) > 1:
            self._say("the mutants cannot share a binary, so each is built alone, which is slow")

    def _schemata(self, numbers: Mapping[Mutant, int]) -> dict[str, Schema]:
        by_file: dict[str, dict[Mutant, int]] = defaultdict(dict)
        for mutant, number in numbers.items():
            by_file[mutant.file][mutant] = number
        return {file: make_schema(each, self._target.task.language) for file, each in by_file.items()}

    def _make_rebuilder(self) -> Rebuilder:
        home = self._folder / f"job-{next(self._counter)}"
        home.mkdir()
        rebuilder = Rebuilder(self._target.task, self._source, home, self._target.sandbox)
        try:
            rebuilder.prepare(self._say)
        except BaseException:
            rebuilder.close()
            raise
        return rebuilder

    def _store(self, binary: bytes) -> str:
        path = self.binaries / str(next(self._counter))
        path.write_bytes(binary)
        path.chmod(0o755)
        return path.name


def _blame(schemata: Mapping[str, Schema], places: Sequence[tuple[str, int]]) -> tuple[set[Mutant], set[Mutant]]:
    """Returns the mutants with an error in their own copy, and those whose anchor seems to cause one."""
    at_fault: set[Mutant] = set()
    in_doubt: set[Mutant] = set()
    for named, line in places:
        path = "/" + posixpath.normpath(named).lstrip("./")
        for file, schema in schemata.items():
            if not (path.endswith(f"/{file}") or f"/{file}".endswith(path)):
                continue
            if line in schema.copies:
                at_fault.add(schema.copies[line])
            elif not at_fault or any(line in lines for lines, _ in schema.anchors):
                in_doubt.update(schema.mutants_near(line))
    return at_fault, in_doubt
