"""The folders of a worker that programs can write to, and how they are put back after each case.

This runs in the sandbox, so it uses only the standard library.
"""

from __future__ import annotations

import contextlib
import os
import stat
from collections.abc import Iterable

from fuzzgen.harness.v1.replay import empty

FOLDER_MODE = 0o755
STAGE_FOLDERS = (b"work", b"home", b"tmp")  # the stage itself empties these, and may keep the assets in them


class WritableFolders:
    """The scratch folder, with the counters folder and the stage's `root` in it, and the shared folders."""

    def __init__(self, scratch: bytes, shared: Iterable[bytes]) -> None:
        self.scratch = scratch
        self.counters = scratch + b"/counters"
        self.root = scratch + b"/case"
        self.shared = tuple(shared)
        self._modes = {folder: stat.S_IMODE(os.stat(folder).st_mode) for folder in (scratch, *self.shared)}
        self._mounts = {folder: mount_points(folder) for folder in self._modes}
        empty(scratch, but=self._mounts[scratch])
        self._kept = self._kept_names()
        self.repair()

    @property
    def watched(self) -> list[bytes]:
        """All but the counters folder and the stage's own three."""
        return list(self._kept)

    def move_root(self, name: str) -> None:
        root = self.scratch + b"/" + name.encode()
        if root != self.root:
            os.renames(self.root, root)
            self.root = root
            self._kept = self._kept_names()

    def repair(self) -> bool:
        """Undoes any removal, replacement or change of mode of the folders. Returns whether one was made again."""
        remade = [_repair(folder, self._modes.get(folder, FOLDER_MODE)) for folder in (*self._kept, self.counters)]
        return any(remade)

    def remove_strays(self) -> None:
        """Removes what programs have left anywhere but in the stage's own folders and the counters folder."""
        for folder, kept in self._kept.items():
            empty(folder, but=kept)

    def _kept_names(self) -> dict[bytes, dict[bytes, None]]:
        """What belongs in each folder. A folder comes before those in it."""
        kept = {folder: dict(names) for folder, names in self._mounts.items()}
        kept[self.scratch][os.path.basename(self.counters)] = None
        folder = self.scratch
        for name in os.path.relpath(self.root, self.scratch).split(b"/"):
            kept.setdefault(folder, {})[name] = None
            folder += b"/" + name
        return {**kept, self.root: dict.fromkeys(STAGE_FOLDERS)}


def mount_points(folder: bytes) -> dict[bytes, None]:
    """The names in a folder on which the sandbox has mounted something, such as the worker's own Python."""
    return dict.fromkeys(name for name in os.listdir(folder) if os.path.ismount(folder + b"/" + name))


def _repair(folder: bytes, mode: int) -> bool:
    with contextlib.suppress(FileNotFoundError):
        found = os.lstat(folder).st_mode
        if stat.S_ISDIR(found):
            if stat.S_IMODE(found) != mode:
                os.chmod(folder, mode)
            return False
        os.unlink(folder)
    os.mkdir(folder, mode)
    return True


def take_files(folder: bytes) -> dict[str, bytes]:
    """Reads and removes the files below a folder. Subfolders stay, as the next run would create them again.

    Returns nothing if a program has made any of it unreadable.
    """
    files = {}
    pending = [folder]
    try:
        while pending:
            for entry in list(os.scandir(pending.pop())):
                if entry.is_dir(follow_symlinks=False):
                    pending.append(entry.path)
                    continue
                if entry.is_file(follow_symlinks=False):
                    with open(entry.path, "rb", buffering=0) as file:
                        files[os.fsdecode(entry.path[len(folder) + 1 :])] = file.readall()
                os.unlink(entry.path)
    except OSError:
        return {}
    return files
