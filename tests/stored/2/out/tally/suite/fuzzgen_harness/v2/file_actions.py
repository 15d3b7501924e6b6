"""Changes a case's files, in laying them out and while the program runs. It touches nothing outside its folders."""

from __future__ import annotations

import contextlib
import os
import stat
from collections.abc import Iterator

from ..v1 import replay as v1
from .actions import Chmod, FileAction, Remove, Rename, Write
from .model import Case


class Folders:
    def __init__(self, root: bytes) -> None:
        self._root = root
        self.changed: dict[bytes, v1.Entry | None] = {}  # what the actions have left under each name

    def path(self, name: bytes) -> bytes:
        """Raises OSError if a symlink, which the program may have made, leads out of the case's folders."""
        path = self._root + (b"/home" + name[1:] if name.startswith(b"~/") else b"/work/" + name)
        if not os.path.realpath(path).startswith((self._root + b"/work/", self._root + b"/home/")):
            raise PermissionError(name)
        return path

    def add_special_files(self, case: Case) -> None:
        """One that cannot be made, as its file is missing, is left out."""
        for name in case.fifos:
            with contextlib.suppress(OSError):
                os.mkfifo(self.path(name), 0o644)
        for name, target in case.hardlinks.items():
            with contextlib.suppress(OSError):
                os.link(self.path(target), self.path(name))
        made = [*case.fifos, *case.hardlinks]
        times = dict.fromkeys([*made, *map(os.path.dirname, made)], v1.FIXTURE_TIME) | dict(case.times)
        for name, seconds in times.items():
            with contextlib.suppress(OSError):
                path = self.path(name) if name else self._root + b"/work"
                os.utime(path, (seconds, seconds), follow_symlinks=False)

    def read(self, name: bytes) -> bytes:
        """Anything but a readable file counts as empty."""
        with contextlib.suppress(OSError):
            entry = self._entry(name)
            if entry and entry.kind == "file":
                return entry.data
        return b""

    def open_for_writing(self, name: bytes) -> int:
        """Raises OSError, as for a FIFO that nothing reads."""
        path = self.path(name)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        return os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NONBLOCK, 0o644)

    def perform(self, action: FileAction) -> None:
        """An action that cannot be done, as on a file that the program has removed, does nothing."""
        with contextlib.suppress(OSError):
            for name in self._changing(action):
                self.changed[name] = self._entry(name)

    def lines_written(self) -> int:
        """The files that are newer than the layout, and their lines."""
        count = 0
        for top in (b"/work", b"/home"):
            for folder, _, names in os.walk(self._root + top):
                for path in (os.path.join(folder, name) for name in names):
                    with contextlib.suppress(OSError):
                        info = os.lstat(path)
                        if info.st_mtime != v1.FIXTURE_TIME and info.st_size <= v1.MAX_OUTPUT:
                            count += 1 + v1._read(path, info).data.count(b"\n")
        return count

    def _changing(self, action: FileAction) -> Iterator[bytes]:
        if isinstance(action, Write):
            for name, data in action.files:
                with open(self.open_for_writing(name), "wb") as file:
                    file.write(data)
                yield name
        elif isinstance(action, Remove):
            path = self.path(action.name)
            (os.rmdir if stat.S_ISDIR(os.lstat(path).st_mode) else os.unlink)(path)
            yield action.name
        elif isinstance(action, Rename):
            os.rename(self.path(action.name), self.path(action.target))
            yield from (action.name, action.target)
        elif isinstance(action, Chmod):
            os.chmod(self.path(action.name), action.mode)
            yield action.name

    def _entry(self, name: bytes) -> v1.Entry | None:
        path = self.path(name)
        return v1._read(path, os.lstat(path)) if os.path.lexists(path) else None
