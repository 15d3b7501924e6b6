"""The connection to a worker that runs in a Docker container.

A container lives as long as its attach socket. When that closes, however fuzzgen exited, the engine closes the worker's
standard input, the worker exits, and the engine removes the container and its volumes.
"""

import contextlib
import io
import os
import socket
import struct
from typing import IO, TYPE_CHECKING, Any

from docker import DockerClient
from docker.errors import APIError
from docker.types import LogConfig

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

OWNER = "fuzzgen.owner"  # a label: PID@HOST of the process that made the container
FRAME = struct.Struct(">BxxxI")  # the stream and the size of what follows; see "Attach to a container" in Docker's API
STDOUT = 1
MAX_STDERR_BYTES = 4096


class Container:
    def __init__(self, client: DockerClient, **settings: Any) -> None:
        self._container = client.containers.create(
            **settings,
            labels={OWNER: f"{os.getpid()}@{socket.gethostname()}"},
            stdin_open=True,  # without `detach`, this lasts for one client
            auto_remove=True,
            log_config=LogConfig(type="none"),  # or every reply would be written to the engine's disk
        )
        try:
            streams = {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1}
            self._attached: Any = self._container.attach_socket(params=streams)
            self._container.start()
        except BaseException:
            with contextlib.suppress(APIError):  # the engine removes one that failed to start
                self._container.remove(force=True, v=True)
            raise
        self._socket = _raw_socket(self._attached)
        self._socket.settimeout(None)
        self._output = AttachStream(self._socket.makefile("rb"))
        self.requests: IO[bytes] = self._socket.makefile("wb")
        self.replies: IO[bytes] = io.BufferedReader(self._output)

    def close(self) -> str:
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)  # wakes a thread that waits for a reply
        for stream in (self.requests, self.replies, self._attached, self._socket):
            with contextlib.suppress(OSError):
                stream.close()
        # The SDK's errors are all OSErrors. They mean that the container has gone already, or the engine with it.
        with contextlib.suppress(OSError):
            self._container.kill()
        with contextlib.suppress(OSError):
            self._container.wait(condition="removed", timeout=60)
        return self._output.errors.decode(errors="replace").strip()


def _raw_socket(attached: Any) -> socket.socket:
    """Returns the underlying socket. The SDK returns a TLS socket as it is, and wraps any other read-only."""
    return attached if isinstance(attached, socket.socket) else attached._sock


class AttachStream(io.RawIOBase):
    """Demultiplexes an attach stream.

    Stdout is read straight into the caller's buffer, and stderr is kept in `errors`.
    """

    def __init__(self, frames: io.BufferedIOBase) -> None:
        self._frames = frames
        self._remaining = 0
        self.errors = b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "WriteableBuffer") -> int:
        while not self._remaining:
            header = self._frames.read(FRAME.size)
            if len(header) < FRAME.size:
                return 0
            stream, size = FRAME.unpack(header)
            if stream == STDOUT:
                self._remaining = size
            else:
                self.errors = (self.errors + self._frames.read(size))[:MAX_STDERR_BYTES]
        count = self._frames.readinto(memoryview(buffer)[: self._remaining])
        self._remaining -= count
        return count

    def close(self) -> None:
        self._frames.close()
        super().close()


def remove_orphans(client: DockerClient) -> None:
    """Removes containers whose owner was killed between creating and starting them, as they never exit."""
    for container in client.api.containers(all=True, filters={"label": OWNER}):
        pid, _, host = container["Labels"][OWNER].partition("@")
        if host == socket.gethostname() and container["State"] != "running" and not _is_alive(int(pid)):
            with contextlib.suppress(APIError):  # another run got there first
                client.api.remove_container(container["Id"], v=True, force=True)


def _is_alive(pid: int) -> bool:
    try:
        with contextlib.suppress(PermissionError):  # it is another user's
            os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True
