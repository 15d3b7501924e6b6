"""Serves a case's responses to the program under test, on loopback, and records what that sends."""

from __future__ import annotations

import contextlib
import select
import socket
import threading
from typing import IO

from .http_messages import MAX_BODY, encode_response, read_request
from .model import Response, Service
from .ports import LOOPBACK

MAX_REQUESTS = 2_000  # in one step. Later ones get no answer.
FINISH_SECONDS = 0.2  # for a connection that is still open after its step
NOT_FOUND = Response(404, (("Content-Type", "text/plain"),), b"not found\n")
TLS_HANDSHAKE = b"\x16"


class Server:
    """Serves for one step, in threads of its own, from its creation until `finish`."""

    def __init__(self, service: Service, port: int) -> None:
        self._service = service
        self._requests: list[bytes] = []
        self._datagrams = 0
        self._handlers: list[tuple[threading.Thread, socket.socket]] = []
        self._stop, self._stopped = socket.socketpair()
        self._udp = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._udp.bind((LOOPBACK, port))
        self._listener = socket.create_server((LOOPBACK, port), backlog=128)
        self._thread = threading.Thread(target=self._listen, daemon=True)
        self._thread.start()

    def finish(self) -> tuple[bytes, ...]:
        """Reads what has been sent so far, closes everything, and returns the requests."""
        self._stop.send(b"\0")
        self._thread.join()
        for thread, connection in self._handlers:
            thread.join(FINISH_SECONDS)
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
            thread.join()
        for each in (self._listener, self._udp, self._stop, self._stopped):
            each.close()
        return tuple(self._requests)

    def _listen(self) -> None:
        poller = select.poll()
        for each in (self._listener, self._udp, self._stopped):
            poller.register(each, select.POLLIN)
        while self._datagrams + len(self._handlers) < MAX_REQUESTS:
            ready = {descriptor for descriptor, _ in poller.poll()}
            if ready == {self._stopped.fileno()}:
                return
            with contextlib.suppress(OSError):
                if self._udp.fileno() in ready:
                    self._answer_datagram()
                if self._listener.fileno() in ready:
                    connection, _ = self._listener.accept()
                    self._handlers.append((threading.Thread(target=self._handle, args=(connection,)), connection))
                    self._handlers[-1][0].start()

    def _answer_datagram(self) -> None:
        data, address = self._udp.recvfrom(1 << 16)
        self._requests.append(data)
        self._datagrams += 1
        for reply in self._service.udp[self._datagrams - 1 : self._datagrams]:
            self._udp.sendto(reply, address)

    def _handle(self, connection: socket.socket) -> None:
        with connection, connection.makefile("rb") as stream, contextlib.suppress(OSError):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if self._service.tcp:
                self._follow_script(connection, stream)
            elif connection.recv(1, socket.MSG_PEEK) == TLS_HANDSHAKE:
                self._requests.append(b"a TLS handshake\n")
                connection.recv(1 << 16)
                connection.sendall(encode_response(Response(400), "GET"))
            else:
                self._serve_routes(connection, stream)

    def _follow_script(self, connection: socket.socket, stream: IO[bytes]) -> None:
        """All that a connection carries is one request, as a rewrite may split it into other packets."""
        received = bytearray()
        try:
            for turn in self._service.tcp:
                part = bytearray(stream.read(turn.read))
                while not part.endswith(turn.until) and len(part) < MAX_BODY and (byte := stream.read(1)):
                    part += byte
                received += part
                connection.sendall(turn.send)
            connection.shutdown(socket.SHUT_WR)
            received += stream.read(MAX_BODY)
        finally:
            self._requests.append(bytes(received))

    def _serve_routes(self, connection: socket.socket, stream: IO[bytes]) -> None:
        routes = dict(self._service.routes)
        try:
            while len(self._requests) < MAX_REQUESTS and (request := read_request(stream, connection)):
                method, target, text = request
                self._requests.append(text)
                names = (f"{method} {target}", target, target.partition("?")[0], "*")
                response = next((routes[name] for name in names if name in routes), NOT_FOUND)
                connection.sendall(encode_response(response, method))
                if any(name.lower() in ("content-length", "connection") for name, _ in response.headers):
                    return  # the client may be waiting for the end
        except ValueError:
            self._requests.append(b"not a valid HTTP request\n")
