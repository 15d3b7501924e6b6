"""Distinguishes a Rust or Go project's own code from vendored and generated code."""

import re
from pathlib import Path, PurePosixPath

from fuzzgen.coverage.toolchain import InstrumentedBuild

VENDOR_FOLDERS = frozenset({"vendor", "third_party", "third-party"})
# What cargo leaves in a folder of build output, in a vendored crate, and in any copy of a published one.
THIRD_PARTY_MARKERS = ("CACHEDIR.TAG", ".cargo-checksum.json", "Cargo.toml.orig")
# The standard markers of generated Go and Rust code, in a comment above the code.
GENERATED = re.compile(rb"^\s*(?://|/?\*).*(?:@generated|Code generated .* DO NOT EDIT\.)", re.MULTILINE)
LEADING_COMMENTS = re.compile(rb"(?:\s+|//.*|/\*(?s:.*?)\*/)*")


def is_in_tree(build: InstrumentedBuild, file: str) -> bool:
    """Returns whether a normalised path, relative to the tree, is a file there that the task does not exclude."""
    return not file.startswith(("/", "../")) and build.coverage.counts(file) and (build.tree.source / file).is_file()


def is_first_party(build: InstrumentedBuild, file: str) -> bool:
    if not is_in_tree(build, file):
        return False
    tree = build.tree.source
    folders = PurePosixPath(file).parents[:-1]
    if any(folder.name in VENDOR_FOLDERS for folder in folders):
        return False
    if any((tree / folder / marker).exists() for folder in folders for marker in THIRD_PARTY_MARKERS):
        return False
    return not _is_generated(tree / file)


def _is_generated(path: Path) -> bool:
    comments = LEADING_COMMENTS.match(path.read_bytes())
    return bool(comments and GENERATED.search(comments[0]))
