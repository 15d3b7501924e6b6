"""Distinguishes a Rust or Go project's own code from vendored and generated code."""

import re
from pathlib import PurePosixPath

from fuzzgen.coverage.source_tree import SourceTree

VENDOR_FOLDERS = frozenset({"vendor", "third_party", "third-party"})
# What cargo leaves in a vendored crate, and in any copy of a published one.
THIRD_PARTY_MARKERS = (".cargo-checksum.json", "Cargo.toml.orig")
BUILD_OUTPUT_MARKER = "CACHEDIR.TAG"  # which cargo leaves in its target folder
# The standard markers of generated Go and Rust code, in a comment above the code.
GENERATED = re.compile(rb"^\s*(?://|/?\*).*(?:@generated|Code generated .* DO NOT EDIT\.)", re.MULTILINE)
LEADING_COMMENTS = re.compile(rb"(?:\s+|//.*|/\*(?s:.*?)\*/)*")


def first_party_name(tree: SourceTree, file: str) -> str | None:
    """Returns the name for a file's points: None if it is vendored, and a left-out name if it is generated."""
    if is_vendored(tree, file):
        return None
    return tree.left_out(file) if _is_generated(tree, file) else file


def is_vendored(tree: SourceTree, file: str) -> bool:
    if any(folder.name in VENDOR_FOLDERS for folder in PurePosixPath(file).parents):
        return True
    return any(_lies_below(tree, file, marker) for marker in THIRD_PARTY_MARKERS)


def _is_generated(tree: SourceTree, file: str) -> bool:
    comments = LEADING_COMMENTS.match((tree.folder / file).read_bytes())
    return bool(comments and GENERATED.search(comments[0])) or _lies_below(tree, file, BUILD_OUTPUT_MARKER)


def _lies_below(tree: SourceTree, file: str, marker: str) -> bool:
    """Returns whether a folder above the file, other than the root, holds a file named `marker`."""
    return any((tree.folder / folder / marker).exists() for folder in PurePosixPath(file).parents[:-1])
