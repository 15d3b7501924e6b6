"""Recognizes Git LFS pointers: the short texts that a checkout has in place of large files that were not fetched."""

import re
import stat
from pathlib import Path

from fuzzgen.build import trees

ADVICE = (
    "To get the files, apt-get install git-lfs. Then run `git lfs pull` in a source folder, "
    "or for a git source delete source/ in the task's output folder"
)
MAX_POINTER_BYTES = 1024
POINTER = re.compile(
    rb"version https://(git-lfs|hawser)\.github\.com/spec/v1\r?\n"
    rb"(ext-[ -~]+\r?\n)*oid sha256:[0-9a-f]{64}\r?\nsize \d+\s*"
)


def is_lfs_pointer(path: Path) -> bool:
    info = path.lstat()
    return (
        stat.S_ISREG(info.st_mode) and info.st_size < MAX_POINTER_BYTES and bool(POINTER.fullmatch(path.read_bytes()))
    )


def find_pointers(root: Path) -> dict[str, str]:
    """Returns the text of each pointer in a tree, by its path."""
    names = (name for name, _ in trees.walk(root, lambda path: path.name == ".git"))
    return {name: (root / name).read_bytes().decode() for name in names if is_lfs_pointer(root / name)}
