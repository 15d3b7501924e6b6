"""Tells a Rust or Go project's own code from what it only carries or generates."""

import re
from pathlib import Path, PurePosixPath

from fuzzgen.coverage.toolchain import Site

VENDOR_FOLDERS = frozenset({"vendor", "third_party", "third-party"})
# What cargo leaves in a folder of build output, in a vendored crate, and in any copy of a published one.
FOREIGN_MARKS = ("CACHEDIR.TAG", ".cargo-checksum.json", "Cargo.toml.orig")
# The marks that Go's and Rust's tools agree on, in a comment above the code.
GENERATED = re.compile(rb"^\s*(?://|/?\*).*(?:@generated|Code generated .* DO NOT EDIT\.)", re.MULTILINE)
LEADING_COMMENTS = re.compile(rb"(?:\s+|//.*|/\*(?s:.*?)\*/)*")


def is_in_tree(site: Site, file: str) -> bool:
    """Whether a normalised path, relative to the tree, is a file there that the task does not exclude."""
    return not file.startswith(("/", "../")) and site.coverage.counts(file) and (site.tree.source / file).is_file()


def is_first_party(site: Site, file: str) -> bool:
    if not is_in_tree(site, file):
        return False
    tree, folders = site.tree.source, PurePosixPath(file).parents[:-1]
    if any(folder.name in VENDOR_FOLDERS for folder in folders):
        return False
    return not any((tree / folder / mark).exists() for folder in folders for mark in FOREIGN_MARKS) and not (
        _is_generated(tree / file)
    )


def _is_generated(path: Path) -> bool:
    comments = LEADING_COMMENTS.match(path.read_bytes())
    return bool(comments and GENERATED.search(comments[0]))
