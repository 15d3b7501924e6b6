"""Folders that are named for what they hold, and count only while they are as they were when finished.

They are filled in place, not renamed into place, because a binary may remember where it was built.
"""

import contextlib
import hashlib
import json
import os
import re
import stat
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from fuzzgen.build import trees
from fuzzgen.harness import empty, printable

LOCK = "fuzzgen.lock"
FINISHED = "finished.json"
CHECKSUMS = "checksums.json"
NAME_LENGTH = 16
CHUNK = 1 << 20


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
    names = [name for name, mode in trees.walk(entry) if stat.S_ISREG(mode) and name != CHECKSUMS]
    checksums = {name: _checksum(entry / name) for name in names}
    checksums[FINISHED] = checksums.pop(draft.name)
    (entry / CHECKSUMS).write_text(json.dumps(checksums))
    draft.replace(entry / FINISHED)


def is_usable(entry: Path, say: Callable[[str], None] = lambda _: None, needs_checksums: bool = False) -> bool:
    """Whether an entry is finished, and every file that it had then is unchanged. `say` is told of any damage.

    An entry of an earlier release has no checksums. It is trusted, unless `needs_checksums` is set.
    """
    if not (entry / FINISHED).exists() or (needs_checksums and not (entry / CHECKSUMS).exists()):
        return False
    damaged = _damaged_file(entry)
    if damaged:
        say(f"the cached {printable(str(entry / damaged))} is damaged or missing, so it is made again")
    return not damaged


def _damaged_file(entry: Path) -> str | None:
    name = FINISHED
    try:
        facts_of(entry)
        name = CHECKSUMS
        checksums: dict[str, int]
        checksums = json.loads((entry / CHECKSUMS).read_bytes()) if (entry / CHECKSUMS).exists() else {}
        for name, checksum in checksums.items():
            if _checksum(entry / name) != checksum:
                return name
    except (OSError, ValueError, AttributeError):
        return name
    return None


def _checksum(path: Path) -> int:
    """Covers the content, and whether the file is executable. CRC-32 is enough for accidents, and is fast."""
    checksum = path.stat().st_mode & stat.S_IXUSR
    with path.open("rb") as file:
        while chunk := file.read(CHUNK):
            checksum = zlib.crc32(chunk, checksum)
    return checksum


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
