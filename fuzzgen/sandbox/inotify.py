"""Tells which entries of some folders have changed. This runs in the sandbox, so it uses only the standard library."""

from __future__ import annotations

import ctypes
import os
import struct

MODIFY, ATTRIB, CLOSE_WRITE, MOVED_FROM, MOVED_TO, CREATE, DELETE = 0x2, 0x4, 0x8, 0x40, 0x80, 0x100, 0x200
DELETE_SELF, MOVE_SELF, IGNORED = 0x400, 0x800, 0x8000
NEW_OR_GONE = MOVED_FROM | MOVED_TO | CREATE | DELETE | DELETE_SELF | MOVE_SELF
ANY_CHANGE = NEW_OR_GONE | MODIFY | ATTRIB | CLOSE_WRITE  # a write through a mapping shows only when it is closed
_EVENT = struct.Struct("iIII")

_libc = ctypes.CDLL(None, use_errno=True)


class Inotify:
    def __init__(self) -> None:
        self._descriptor = _checked(_libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC))
        self._folders: dict[int, bytes] = {}

    def close(self) -> None:
        os.close(self._descriptor)

    def watch(self, folder: bytes, events: int = ANY_CHANGE) -> None:
        self._folders[_checked(_libc.inotify_add_watch(self._descriptor, folder, events))] = folder

    def changes(self) -> set[tuple[bytes, bytes]]:
        """Returns each folder and name since the last call.

        The name is empty if the folder itself has changed. The folder is empty too if there were too many changes.
        """
        changes: set[tuple[bytes, bytes]] = set()
        while True:
            try:
                data = os.read(self._descriptor, 1 << 14)
            except BlockingIOError:
                return changes
            end = 0
            while end < len(data):
                watch, mask, _, size = _EVENT.unpack_from(data, end)
                end += _EVENT.size + size
                changes.add((self._folders.get(watch, b""), data[end - size : end].rstrip(b"\0")))
                if mask & IGNORED:
                    self._folders.pop(watch, None)


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
