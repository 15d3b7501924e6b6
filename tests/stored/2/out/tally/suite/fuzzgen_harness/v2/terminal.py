"""A program that runs on a pseudo-terminal, with an emulator at the other end."""

from __future__ import annotations

import contextlib
import fcntl
import os
import select
import struct
import subprocess
import termios
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..v1.replay import UMASK
from .activity import SessionWatch, reset_signals
from .display import CURSOR_VISIBLE
from .emulator import MOUSE_MODES, Emulator
from .screen import Screen

IUTF8 = 0o40000
COOKED = termios.ICANON | termios.ECHO | termios.ISIG


class Terminal:
    """`aliases` are paths, each with the text that stands for it on the screen."""

    def __init__(self, columns: int, rows: int, aliases: Mapping[str, str]) -> None:
        self.emulator = Emulator(columns, rows)
        self.received = 0  # bytes of output
        self._aliases = aliases
        self._ours, self._theirs = os.openpty()
        self._open = [self._ours, self._theirs]
        self._unsent: dict[int, bytes] = {self._ours: b""}
        self._screen: Screen | None = None
        os.set_blocking(self._ours, False)
        settings = termios.tcgetattr(self._theirs)
        settings[0] |= IUTF8
        termios.tcsetattr(self._theirs, termios.TCSANOW, settings)
        self._set_size(columns, rows)

    def start(self, path: bytes, argv: Sequence[bytes], cwd: bytes, env: Mapping[bytes, bytes], stdin: bytes) -> None:
        """Any `stdin` comes through a pipe, and keys are then read from /dev/tty. Raises OSError."""
        source = self._theirs
        if stdin:
            source, feed = os.pipe()
            self._open += [source, feed]
            os.set_blocking(feed, False)
            self._unsent[feed] = stdin
            self._flush()

        def prepare() -> None:
            fcntl.ioctl(1, termios.TIOCSCTTY, 0)
            reset_signals()

        self.watch = SessionWatch()
        self.process = subprocess.Popen(
            argv, 0, path, source, self._theirs, self._theirs, prepare,
            cwd=cwd, env=env, start_new_session=True, umask=UMASK,
        )  # fmt: skip
        self.watch.follow(self.process)

    def close(self) -> None:
        while self._open:
            os.close(self._open.pop())

    def send(self, data: bytes) -> None:
        self._unsent[self._ours] += data
        self._flush()

    def resize(self, columns: int, rows: int) -> None:
        self.emulator.display.resize(columns, rows)
        self._screen = None
        self._set_size(columns, rows)

    def pump(self, seconds: float) -> bool:
        """Passes on what there is to write and to read, waiting a while for output. Returns whether there was any."""
        self._flush()
        if not _is_readable(self._ours, seconds):
            return False
        try:
            data = os.read(self._ours, 1 << 16)
        except OSError:
            return False
        self.received += len(data)
        self._screen = None
        self.send(self.emulator.feed(data))
        return bool(data)

    def has_unread_input(self) -> bool:
        """Polling also makes the kernel deliver input that is still on its way."""
        return _is_readable(self._theirs, 0) or bool(self._unsent[self._ours])

    def screen(self) -> Screen:
        if self._screen is None:
            screen = self.emulator.screen()
            lines = screen.lines
            for path, alias in self._aliases.items():
                lines = tuple(line.replace(path, alias) for line in lines)
            self._screen = replace(screen, lines=lines)
        return self._screen

    def unrestored(self) -> tuple[str, ...]:
        display = self.emulator.display
        _, output_flags, _, local_flags, *_ = termios.tcgetattr(self._ours)
        problems = {
            "raw mode": local_flags & COOKED != COOKED or not output_flags & termios.OPOST,
            "alternate screen": display.main_rows is not None,
            "hidden cursor": CURSOR_VISIBLE not in display.modes,
            "mouse reports": display.modes & MOUSE_MODES,
        }
        return tuple(name for name, holds in problems.items() if holds)

    def _set_size(self, columns: int, rows: int) -> None:
        fcntl.ioctl(self._ours, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def _flush(self) -> None:
        for descriptor, data in list(self._unsent.items()):
            with contextlib.suppress(BlockingIOError):
                self._unsent[descriptor] = data[os.write(descriptor, data) :] if data else b""
            if descriptor != self._ours and not self._unsent[descriptor]:
                del self._unsent[descriptor]
                self._open.remove(descriptor)
                os.close(descriptor)


def _is_readable(descriptor: int, seconds: float) -> bool:
    poller = select.poll()
    poller.register(descriptor, select.POLLIN)
    if 0 < seconds < 0.001:  # poll would round that up
        time.sleep(seconds)
        seconds = 0
    return bool(poller.poll(seconds * 1000))
