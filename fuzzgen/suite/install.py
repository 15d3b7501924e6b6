"""Replaces a task's suite with its draft, so that a kill between any two steps loses neither.

Renaming the draft to `ACCEPTED` commits the replacement. Before that, `recover` removes the draft; after it, `recover`
finishes the replacement. No step moves an older suite into place, and only `DRAFT` and `DISCARDED` are ever partial.
"""

import shutil
from pathlib import Path

from fuzzgen.suite.folder import DRAFT, MANIFEST, PREVIOUS, SUITE

ACCEPTED = "accepted-suite"
DISCARDED = "discarded-suite"


def install(folder: Path) -> None:
    """Makes the draft the suite. The old suite becomes the previous one, unless the draft is the same."""
    (folder / DRAFT).rename(folder / ACCEPTED)
    recover(folder)


def is_half_installed(folder: Path) -> bool:
    return (folder / ACCEPTED).exists()


def recover(folder: Path) -> None:
    """Finishes a replacement that was committed, and removes any other draft. The caller holds the task's lock."""
    shutil.rmtree(folder / DISCARDED, ignore_errors=True)
    if is_half_installed(folder):
        _move_old_suite_away(folder)
        (folder / ACCEPTED).rename(folder / SUITE)
    for leftover in (DRAFT, DISCARDED):
        shutil.rmtree(folder / leftover, ignore_errors=True)


def _move_old_suite_away(folder: Path) -> None:
    suite = folder / SUITE
    previous = folder / PREVIOUS
    if not suite.exists():
        return
    if (suite / MANIFEST).is_file() and (suite / MANIFEST).read_bytes() == (folder / ACCEPTED / MANIFEST).read_bytes():
        suite.rename(folder / DISCARDED)
        return
    if previous.exists():
        previous.rename(folder / DISCARDED)
    suite.rename(previous)
