"""Finds the source files that may be part of a program."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from fuzzgen.manual import files_below
from fuzzgen.syntax import SUFFIXES
from fuzzgen.target import TargetInfo

MAX_SOURCE = 32 << 20
_INCLUDE = re.compile(rb'^[ \t]*#[ \t]*include[ \t]*["<](?:[^">\n]*/)?([^">\n/]+)', re.MULTILINE)


def read_sources(target: TargetInfo) -> Mapping[str, bytes]:
    """Returns the sources by path relative to the tree.

    Code that is linked but not measured is included, because it may call measured code.
    """
    tree = target.build.tree
    task = target.task
    measured = {point.file for point in target.build.points}
    present = {path.relative_to(tree).as_posix(): path for path in files_below(tree, ".")}
    return {
        name: path.read_bytes()
        for name, path in sorted(present.items())
        if (name in measured or path.suffix in SUFFIXES[task.language]) and path.stat().st_size <= MAX_SOURCE
        if not name.endswith("_test.go") and not (task.language == "rust" and _is_vendored_crate(path, tree))
    }


def included_sources(sources: Mapping[str, bytes], names: set[str]) -> Iterator[str]:
    """Yields the other sources that the named C or C++ files may include, directly or indirectly."""
    by_base_name: dict[str, list[str]] = {}
    for name in sources.keys() - names:
        by_base_name.setdefault(Path(name).name, []).append(name)
    worklist = list(names & sources.keys())
    while worklist:
        for wanted in _INCLUDE.findall(sources[worklist.pop()]):
            found = by_base_name.pop(wanted.decode(errors="replace"), [])
            worklist += found
            yield from found


def _is_vendored_crate(path: Path, tree: Path) -> bool:
    """Returns whether the file belongs to a vendored crate, which cannot refer to the project's functions."""
    return any((folder / ".cargo-checksum.json").exists() for folder in path.parents if folder.is_relative_to(tree))
