"""The worker's end of a fork server, whose own code is executor/fork_server.c.

This runs in the sandbox, so it uses only the standard library.
"""

from __future__ import annotations

import contextlib
import glob
import os
import socket
import struct
import subprocess
from collections.abc import Mapping

from fuzzgen.harness.v1.replay import END_OF_TYPING, UMASK, Fault, Program, Step
from fuzzgen.harness.v2.model import Outcome
from fuzzgen.sandbox.messages import CounterRegion, ForkSetup, SparseCounts

COUNTER_BYTES = 8
GRACE_SECONDS = 5  # after a case's own timeout, as for a server that a program has stopped
_REQUEST = struct.Struct("=7I")
_REPLY = struct.Struct("=i4I")
_REGION = struct.Struct("=4I")
_TERMINAL_BITS = {"stdin": 1, "stdout": 2, "stderr": 4}
_FAULTS: tuple[Fault | None, ...] = (None, "hang", "flood")


class NotForked(Exception):
    """The harness must run this case, and the server cannot be used again. The message says why."""


class ForkServer:
    """Starts the program once. The caller kills it, with all its descendants."""

    def __init__(
        self, setup: ForkSetup, program: Program, env: Mapping[bytes, bytes], work: bytes, counters: bytes
    ) -> None:
        self._env = env
        self._words = b"\0".join(map(b"=".join, env.items()))
        self._start = b"%s\0%s\0" % (work, program.invoked_as)
        self._channel, theirs = socket.socketpair()
        self._replies = self._channel.makefile("rb", buffering=1 << 16)
        self._limit_waiting(program.timeout + GRACE_SECONDS)
        try:
            with theirs, open(os.memfd_create("fork-server"), "wb", buffering=0) as library:
                library.write(setup.library)
                descriptors = (theirs.fileno(), library.fileno())
                loading = {b"LD_PRELOAD": b"/proc/self/fd/%d" % library.fileno(), b"LD_BIND_NOW": b"1"}
                self._process = subprocess.Popen(
                    [program.invoked_as],
                    executable=program.path,
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    cwd=work,
                    env={**env, **loading, b"FUZZGEN_FORK_SERVER": b"%d %d %d" % (*descriptors, setup.shares_memory)},
                    pass_fds=descriptors,
                    start_new_session=True,
                    umask=UMASK,
                )
            self._read(1)
            regions = [_encode_region(region, counters) for region in setup.regions]
            self._channel.sendall(struct.pack("=I", len(regions)) + b"".join(regions))
        except (OSError, NotForked) as error:
            self.close()
            raise NotForked("it is linked statically, or starts a thread or ends before its main function") from error

    def close(self) -> None:
        self._replies.close()
        self._channel.close()

    def run(self, step: Step, program: Program) -> tuple[Outcome, SparseCounts]:
        """The outcome is raw, as from `Stage.start`."""
        env = {**self._env, **step.env} if step.env else self._env
        variables = b"\0".join(map(b"=".join, env.items())) if step.env else self._words
        stdin = step.stdin + END_OF_TYPING if "stdin" in step.tty else step.stdin
        body = self._start + b"\0".join((*step.args, variables, stdin))
        limits = (int(1_000 * program.timeout), program.max_output)
        terminals = sum(map(_TERMINAL_BITS.__getitem__, set(step.tty)))
        head = _REQUEST.pack(len(body), 1 + len(step.args), len(env), len(stdin), *limits, terminals)
        with contextlib.suppress(OSError):  # reading then finds that the server has gone
            self._channel.sendall(head + body)
        status, fault, out, err, counters = _REPLY.unpack(self._read(_REPLY.size))
        if fault >= len(_FAULTS):
            raise NotForked("it leaves a process running")
        outcome = Outcome(status, self._read(out), self._read(err), fault=_FAULTS[fault])
        return outcome, (self._read(4 * counters), self._read(COUNTER_BYTES * counters))

    def _read(self, size: int) -> bytes:
        with contextlib.suppress(OSError):
            data = self._replies.read(size)
            if data is not None and len(data) == size:
                return data
        raise NotForked("the server has ended")

    def _limit_waiting(self, seconds: float) -> None:
        """Python's own timeout would add a system call to each read."""
        for option in (socket.SO_RCVTIMEO, socket.SO_SNDTIMEO):
            self._channel.setsockopt(socket.SOL_SOCKET, option, struct.pack("ll", int(seconds), 0))


def _encode_region(region: CounterRegion, folder: bytes) -> bytes:
    """A library that has not been loaded yet has no file. It will use the one that is made here."""
    pattern = os.fsencode(region.file)
    path = os.path.join(folder, next(iter(glob.glob(pattern, root_dir=folder)), pattern))
    with open(path, "ab") as file:
        if not file.tell():
            file.truncate(region.offset + COUNTER_BYTES * region.count)
    return _REGION.pack(region.first, region.count, region.offset, len(path)) + path
