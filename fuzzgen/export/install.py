"""Writes an exported task, so that a kill at any moment leaves a whole one: the earlier export or the new one."""

import ctypes
import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fuzzgen.build import cache
from fuzzgen.errors import InputError
from fuzzgen.export.archives import write_folder
from fuzzgen.harness import Files
from fuzzgen.suite.folder import MANIFEST, SUITE

AT_FDCWD = -100
RENAME_EXCHANGE = 2


def require_replaceable(folder: Path) -> None:
    """Raises InputError if `folder` exists and is not an export."""
    if os.path.lexists(folder) and not (folder / SUITE / MANIFEST).exists():
        raise InputError(f"{folder} exists, and fuzzgen did not write it: move it away, or choose another --to")


def install(files: Files, folder: Path) -> None:
    """Makes `files` the contents of `folder`, in place of any earlier export.

    A file system that cannot exchange two folders needs two renames. After a kill between them, `folder` is missing
    until the next call, which first puts the earlier export back.
    """
    # Both copies lie one level down, where a harness that lists the folder of tasks does not take them for tasks.
    staging = folder.with_name(f".{folder.name}.part")
    new = staging / "new"
    old = staging / "old"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with _locked(folder.parent):
        if new.exists() and old.exists() and not folder.exists():
            old.rename(folder)
        require_replaceable(folder)
        cache.remove(staging)
        staging.mkdir()
        write_folder(files, new)
        if not folder.exists():
            new.rename(folder)
        elif not _exchange(new, folder):
            folder.rename(old)
            new.rename(folder)
        cache.remove(staging)


def _exchange(first: Path, second: Path) -> bool:
    """Swaps two paths in one step. Returns False, with nothing changed, if the system cannot."""
    renameat2 = getattr(ctypes.CDLL(None), "renameat2", None)
    if renameat2 is None:
        return False
    status: int = renameat2(AT_FDCWD, os.fsencode(first), AT_FDCWD, os.fsencode(second), RENAME_EXCHANGE)
    return status == 0


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Waits for other exports into `folder`. The lock is on the folder itself, so it leaves no file among the tasks."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with suppress(OSError):  # NFS cannot lock a folder
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
