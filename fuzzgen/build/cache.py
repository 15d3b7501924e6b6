"""Folders that are named for what they hold, and count only once they are marked as finished.

They are filled in place, not renamed into place, because a binary may remember where it was built.
"""

import contextlib
import hashlib
import json
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from fuzzgen.harness import empty

LOCK = "fuzzgen.lock"
FINISHED = "finished.json"
NAME_LENGTH = 16


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:NAME_LENGTH]


@contextlib.contextmanager
def locked(folder: Path, on_wait: Callable[[], None]) -> Iterator[None]:
    """Holds a folder against other processes. The system lets go of it if this one is killed."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / LOCK)
    try:
        held = lock.acquire(blocking=False)
    except Timeout:
        on_wait()
        held = lock.acquire()
    with held:
        yield


def start(entry: Path) -> None:
    """Makes an entry empty, whatever an interrupted attempt has left in it."""
    remove(entry)
    entry.mkdir(parents=True)


def finish(entry: Path, facts: object = None) -> None:
    draft = entry / f"{FINISHED}.part"
    draft.write_text(json.dumps(facts))
    draft.replace(entry / FINISHED)


def is_finished(entry: Path) -> bool:
    return (entry / FINISHED).exists()


def facts_of(entry: Path) -> Any:
    return json.loads((entry / FINISHED).read_bytes())


def remove(folder: Path) -> None:
    """Removes a folder, whatever modes a build has left in it. The mark goes first: half an entry is no entry."""
    if folder.exists():
        folder.chmod(0o700)
        with contextlib.suppress(FileNotFoundError, IsADirectoryError):
            (folder / FINISHED).unlink()
        empty(os.fsencode(folder))
        folder.rmdir()


def discard_all_but(folder: Path, name: str) -> None:
    for entry in folder.iterdir():
        if entry.name != name and re.fullmatch(f"[0-9a-f]{{{NAME_LENGTH}}}", entry.name):
            remove(entry)
