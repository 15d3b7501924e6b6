"""A program that runs with pipes as its streams, and is observed while it runs."""

from __future__ import annotations

import contextlib
import fcntl
import os
import select
import subprocess
import time
from collections.abc import Mapping, Sequence

from ..v1.replay import UMASK
from .activity import SessionWatch, reset_signals

PIPE_SIZE = 1 << 20  # so that a server's log does not block it while the harness waits for a response


class Pipes:
    def __init__(self) -> None:
        self.stdout = bytearray()
        self.stderr = bytearray()
        self._outputs: dict[int, bytearray] = {}
        self._feed: int | None = None
        self._file: int | None = None
        self._unsent = b""
        self._is_input_complete = False

    def start(
        self, path: bytes, argv: Sequence[bytes], cwd: bytes, env: Mapping[bytes, bytes], stdout_file: int | None
    ) -> None:
        """It takes over `stdout_file`, a descriptor. Raises OSError."""
        self._file = stdout_file
        stdin, self._feed = os.pipe()
        os.set_blocking(self._feed, False)
        theirs = [stdin]
        for output in (self.stdout, self.stderr):
            ours, end = os.pipe()
            with contextlib.suppress(OSError):
                fcntl.fcntl(ours, fcntl.F_SETPIPE_SZ, PIPE_SIZE)
            self._outputs[ours] = output
            theirs.append(end)
        self._flush()
        self.watch = SessionWatch()
        try:
            self.process = subprocess.Popen(
                argv, 0, path, stdin, theirs[1] if stdout_file is None else stdout_file, theirs[2], reset_signals,
                cwd=cwd, env=env, start_new_session=True, umask=UMASK,
            )  # fmt: skip
        finally:
            for descriptor in theirs:
                os.close(descriptor)
        self.watch.follow(self.process)

    def send(self, data: bytes, is_last: bool) -> None:
        """Input that is sent before the start is there from the start."""
        self._unsent += data
        self._is_input_complete |= is_last
        self._flush()

    @property
    def size(self) -> int:
        """That of the largest output."""
        return max(len(self.stdout), len(self.stderr), 0 if self._file is None else os.fstat(self._file).st_size)

    def pump(self, seconds: float) -> bool:
        """Passes on what there is to write and to read, waiting a while for output. Returns whether there was any."""
        self._flush()
        poller = select.poll()
        for descriptor in self._outputs:
            poller.register(descriptor, select.POLLIN)
        ready = poller.poll(0)
        if not ready and seconds:
            time.sleep(seconds)
        for descriptor, _ in ready:
            data = os.read(descriptor, 1 << 16)
            self._outputs[descriptor] += data
            if not data:
                del self._outputs[descriptor]
                os.close(descriptor)
        return bool(ready)

    def close(self) -> None:
        for descriptor in (*self._outputs, self._feed, self._file):
            if descriptor is not None:
                os.close(descriptor)

    def _flush(self) -> None:
        if self._feed is None:
            return
        try:
            self._unsent = self._unsent[os.write(self._feed, self._unsent) :] if self._unsent else b""
        except BlockingIOError:
            return
        except BrokenPipeError:
            self._unsent = b""
        if self._is_input_complete and not self._unsent:
            os.close(self._feed)
            self._feed = None
