"""Reads the counter files that runtime.c maps, and turns them into .gcda files for gcov.

A module is an executable or a shared library. Each has one file, which is a plain array of its counters.
"""

import json
import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fuzzgen.coverage.calibration import NotMapped, UnknownFormat
from fuzzgen.coverage.gcc.gcda import COUNTER_BYTES, Record, records
from fuzzgen.coverage.gcc.notes import Cursor
from fuzzgen.errors import FuzzgenError
from fuzzgen.sandbox import Counters

MODULE_SUFFIX = ".counters"
LAYOUT_FOLDER = ".layout/"  # follows the name of a module's file, and has a numbered folder for each object


@dataclass(frozen=True)
class LinkedObject:
    """One copy of an object in a module. An object may be linked more than once."""

    path: str  # of its .gcda file in the tree
    offset: int  # the number of its module's first counter
    template: bytes  # a .gcda file in which each count is the counter's position in the module, from 1

    @cached_property
    def functions(self) -> Mapping[Record, int]:
        """The number of each function's first counter."""
        return {record: self.offset + int(self._positions(record)[0]) - 1 for record in records(self.template)}

    def lies_within(self, counters: int) -> bool:
        """Returns whether each function's counters are adjacent, and among the module's first `counters`."""
        for record in records(self.template):
            positions = self._positions(record)
            if not len(positions) or positions[0] < 1 or positions[-1] > counters or any(np.diff(positions) != 1):
                return False
        return True

    def fill(self, counts: NDArray[np.int64]) -> bytes:
        """Returns the template with these counts, and without its end marker."""
        data = bytearray(self.template)
        end = Cursor(self.template).at
        for record, first in self.functions.items():
            data[record.start : record.end] = counts[first : first + record.counters].tobytes()
            end = record.end
        return bytes(data[:end])

    def _positions(self, record: Record) -> NDArray[np.int64]:
        return np.frombuffer(self.template[record.start : record.end], "<i8")


@dataclass(frozen=True)
class Layout:
    """Where the counters of a build lie. They are numbered through all modules, in order."""

    modules: Mapping[str, int]  # how many counters each has, by the name of its file
    objects: Sequence[LinkedObject]

    @classmethod
    def of(cls, probed: Counters, root: str) -> Self:
        """Reads the files of runs in the layout mode. Raises NotMapped unless they account for every counter."""
        modules = {name: len(probed[name]) // COUNTER_BYTES for name in sorted(probed) if name.endswith(MODULE_SUFFIX)}
        if not modules or not all(name.startswith(tuple(modules)) for name in probed):
            raise NotMapped("the program was linked with another libgcov than fuzzgen's")
        objects = []
        offset = 0
        for module, size in modules.items():
            folder = module + LAYOUT_FOLDER
            names = {name: name.removeprefix(folder).partition("/")[2] for name in probed if name.startswith(folder)}
            found = [LinkedObject(path_in_tree(names[name], root), offset, probed[name]) for name in sorted(names)]
            try:
                is_mapped = bool(found) and all(each.lies_within(size) for each in found)
            except UnknownFormat as reason:
                raise NotMapped(str(reason)) from reason
            if not is_mapped:
                raise NotMapped("the program's counters are not all in one section")
            objects += found
            offset += size
        return cls(modules, objects)

    @classmethod
    def load(cls, folder: Path) -> Self:
        modules, places = json.loads((folder / "layout.json").read_bytes())
        templates = (folder / f"layout-{number}.gcda" for number in range(len(places)))
        objects = [
            LinkedObject(path, offset, file.read_bytes())
            for (path, offset), file in zip(places, templates, strict=True)
        ]
        return cls(modules, objects)

    def save(self, folder: Path) -> None:
        places = [(each.path, each.offset) for each in self.objects]
        (folder / "layout.json").write_text(json.dumps([self.modules, places]))
        for number, each in enumerate(self.objects):
            (folder / f"layout-{number}.gcda").write_bytes(each.template)

    @property
    def counters(self) -> int:
        return sum(self.modules.values())

    def counts(self, counters: Counters) -> NDArray[np.int64] | None:
        """Returns all counts, or None if no module has a file or one is incomplete.

        A module with no file was not loaded, so its counts are zero.
        """
        if self.modules.keys().isdisjoint(counters):
            return None
        parts = []
        for name, size in self.modules.items():
            data = counters[name] if name in counters else bytes(size * COUNTER_BYTES)
            if len(data) != size * COUNTER_BYTES:
                return None
            parts.append(data)
        return np.frombuffer(b"".join(parts), "<i8")

    def gcda_files(self, counters: Counters) -> dict[str, bytes]:
        """Returns each object's .gcda file, by its path in the tree. With no counters, nothing ran.

        An object that is linked more than once gets the records of each copy, which gcov adds up.
        """
        counts = self.counts(counters) if counters else np.zeros(self.counters, np.int64)
        if counts is None:
            raise FuzzgenError("the counters are incomplete, or were written by another build of the program")
        files: dict[str, bytes] = {}
        for each in self.objects:
            data = each.fill(counts)
            files[each.path] = files[each.path] + data[Cursor(data).at :] if each.path in files else data
        return dict(sorted(files.items()))


def path_in_tree(name: str, root: str) -> str:
    """Returns the path in the tree of a .gcda file that libgcov wrote to `name` below its prefix."""
    return posixpath.relpath("/" + name, root)
