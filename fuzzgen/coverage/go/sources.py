"""Maps Go's names for source files to the files of the tree.

Go names a file by its package's import path, which starts at a module or a GOPATH, or else by its absolute path.
After a //line directive, it keeps the package and takes the base name and the line numbers from the directive.
"""

import os
import posixpath
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from fuzzgen.coverage.go.covdata import Block
from fuzzgen.coverage.ownership import first_party_name, is_vendored
from fuzzgen.coverage.source_tree import SourceTree
from fuzzgen.coverage.toolchain import InstrumentedBuild

MODULE = re.compile(r'^\s*module\s+"?([^\s"]+)', re.MULTILINE)
DIRECTIVE = re.compile(rb"(?:^//|/\*)line (.+?):\d+", re.MULTILINE)


def first_party_files(build: InstrumentedBuild, blocks: Iterable[Block]) -> dict[str, str]:
    """Returns the name for the points of each first-party file, by Go's name for it."""
    tree = SourceTree(build)
    last_lines: dict[str, int] = {}
    for block in blocks:
        last_lines[block.file] = max(last_lines.get(block.file, 0), block.lines.start, block.lines.stop - 1)
    starts = _import_roots(tree, build.root)
    names = {}
    for name, last_line in sorted(last_lines.items()):
        places = (folder / name.removeprefix(prefix) for prefix, folder in starts if name.startswith(prefix))
        paths = [posixpath.relpath(place, tree.folder) for place in places if place.parent.is_dir()]
        path = next(filter(tree.file_at, paths), paths[0] if paths else name)
        if found := _name_for(tree, path, last_line):
            names[name] = found
    return names


def _import_roots(tree: SourceTree, root: str) -> list[tuple[str, Path]]:
    """Returns each prefix that Go's names may have, with its folder. The longest is first."""
    starts = [(f"{root}/", tree.folder), (f"_{root}/", tree.folder)]
    for manifest in sorted(tree.folder.rglob("go.mod"), key=lambda path: (len(path.parts), path)):
        if not manifest.is_file():
            continue
        if module := MODULE.search(manifest.read_text(errors="replace")):
            starts.append((f"{module[1]}/", manifest.parent))
    starts += [("", folder) for folder in sorted(tree.folder.rglob("src"))]
    return sorted(starts, key=lambda start: -len(start[0]))


def _name_for(tree: SourceTree, path: str, last_line: int) -> str | None:
    if path.endswith("_test.go") or tree.is_excluded(path) or is_vendored(tree, path):
        return None
    file = tree.file_at(path)
    if not file:
        directives = list(_directives_naming(tree, path))
        if directives and all(tree.is_excluded(holder) for holder, _ in directives):
            return None
        file = tree.file_named_in(*directives[0]) if directives else tree.file_by_suffix(path)
    if not tree.counts(file or path):
        return None
    return first_party_name(tree, file) if file and tree.has_line(file, last_line) else tree.left_out(path)


def _directives_naming(tree: SourceTree, path: str) -> Iterator[tuple[str, str]]:
    """Yields the file and the name of each //line directive in the path's package that has the path's base name."""
    package, base = posixpath.split(path)
    for file in tree.files:
        if file.endswith(".go") and posixpath.dirname(file) == package:
            names = map(os.fsdecode, DIRECTIVE.findall((tree.folder / file).read_bytes()))
            yield from ((file, name) for name in names if posixpath.basename(name) == base)
