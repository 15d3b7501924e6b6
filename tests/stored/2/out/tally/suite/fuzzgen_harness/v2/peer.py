"""The other end of a program that is a server: it sends requests, or runs the program again as a client."""

from __future__ import annotations

import contextlib
import socket
from collections.abc import Callable

from ..v1 import replay as v1
from .actions import Datagram, Http, Request, Run, Send
from .http_messages import MAX_BODY, ask
from .model import NO_CONNECTION
from .ports import LOOPBACK


class Peer:
    def __init__(self, port: int, timeout: float, run_client: Callable[[Run], v1.Outcome]) -> None:
        self._address = (LOOPBACK, port)
        self._timeout = timeout
        self._run_client = run_client
        self._replies: list[bytearray] = []
        self._sockets: dict[type[Send | Datagram], socket.socket] = {}  # each stays open for the whole step

    @property
    def replies(self) -> tuple[bytes, ...]:
        """What comes on an open socket is a part of the last reply."""
        self.pump()
        return tuple(map(bytes, self._replies))

    def perform(self, action: Request, may_still_listen: Callable[[], bool]) -> None:
        """`may_still_listen` waits a moment, and says whether to try to connect again. Raises TimeoutError."""
        if isinstance(action, Run):
            self._replies.append(bytearray(_describe(self._run_client(action))))
        elif isinstance(action, Http):
            connection = self._connect(may_still_listen)
            with connection or contextlib.nullcontext():
                reply = ask(connection, action, "{}:{}".format(*self._address)) if connection else NO_CONNECTION
            self._replies.append(bytearray(reply))
        else:
            self._send(action, may_still_listen)

    def pump(self) -> bool:
        """Reads what has arrived on the open sockets. Returns whether there was anything."""
        has_read = False
        for kind, connection in list(self._sockets.items()):
            try:
                data = connection.recv(1 << 16)
            except BlockingIOError:
                continue
            except OSError:
                data = b""
            self._replies[-1] += data
            has_read = True
            if not data or len(self._replies[-1]) > MAX_BODY:
                self._sockets.pop(kind).close()
        return has_read

    def close(self) -> None:
        for connection in self._sockets.values():
            connection.close()
        self._sockets.clear()

    def _send(self, action: Send | Datagram, may_still_listen: Callable[[], bool]) -> None:
        connection = self._sockets.get(type(action))
        if connection is None and isinstance(action, Datagram):
            connection = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
            connection.connect(self._address)
        connection = connection or self._connect(may_still_listen)
        self._replies.append(bytearray(b"" if connection else NO_CONNECTION))
        if connection:
            self._sockets[type(action)] = connection
            connection.settimeout(self._timeout)
            with contextlib.suppress(OSError):
                connection.sendall(action.data)
            connection.setblocking(False)

    def _connect(self, may_still_listen: Callable[[], bool]) -> socket.socket | None:
        while True:
            connection = socket.socket()
            connection.settimeout(self._timeout)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if not connection.connect_ex(self._address):
                return connection
            connection.close()
            if not may_still_listen():
                return None


def _describe(client: v1.Outcome) -> bytes:
    if client.fault:
        raise TimeoutError
    return b"status %d\n" % client.status + client.stdout + (b"\nstderr:\n" + client.stderr if client.stderr else b"")
