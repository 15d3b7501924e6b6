"""Maps the paths in a coverage mapping to the files of the tree. LLVM ignores #line, so only paths can be wrong."""

from collections.abc import Callable, Mapping

from fuzzgen.coverage.source_tree import SourceTree

# Returns the name for the points of a file in the tree, or None if it is not first-party.
NameFile = Callable[[SourceTree, str], str | None]


def every_file(tree: SourceTree, file: str) -> str:
    """The `NameFile` of C and C++, which have no standard mark of vendored or generated code."""
    return file


def first_party_files(tree: SourceTree, name_file: NameFile, last_lines: Mapping[str, int]) -> dict[str, str]:
    """Returns the name for the points of each first-party path. `last_lines` has each path's last line of code."""
    dependencies = tree.dependencies(last_lines)
    found = {path: tree.file_at(path) for path in last_lines if path not in dependencies}
    compiled = set(found.values())
    names = {}
    for path, exact in found.items():
        file = exact or tree.moved_file(path, last_lines[path], compiled)
        if not tree.counts(file or path) or (exact and tree.is_excluded(path)):
            continue
        if name := name_file(tree, file) if file else tree.left_out(path):
            names[path] = name
    return names
