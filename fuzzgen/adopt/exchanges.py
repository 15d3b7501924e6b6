"""Turns recorded connections into the parts of a case: the requests to a server, or the responses to a client."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

import h11

from fuzzgen.adopt.sockets import Connection
from fuzzgen.harness import Action, Http, Response, Send, Service, Turn

Head = TypeVar("Head", h11.Request, h11.Response)

# The harness writes these itself, or they differ in each recording.
_LEFT_OUT = frozenset({b"host", b"connection", b"keep-alive", b"content-length", b"transfer-encoding", b"date"})


def actions_for(connections: Sequence[Connection]) -> list[Action]:
    """A request that follows an equal one is left out, as tests often repeat one until the server is ready."""
    actions: list[Action] = []
    for connection in connections:
        received = connection.data(sent=False)
        parts = [Send(bytes(part)) for is_sent, part in connection.parts if not is_sent]
        actions += list(_requests(received)) or parts
    return [action for action, _ in itertools.groupby(actions)]


def service_for(connections: Sequence[Connection]) -> Service:
    """Serves the first response to each HTTP request, or else follows the first connection as a script."""
    routes: dict[str, Response] = {}
    for connection in connections:
        rest = connection.data(sent=False)
        for request in _requests(connection.data(sent=True)):
            parser = h11.Connection(h11.CLIENT)
            parser.send(h11.Request(method=request.method, target="/", headers=[("Host", "")]))
            message = _read_message(parser, rest, h11.Response)
            if message is None:
                break
            head, body, rest = message
            response = Response(head.status_code, _headers(head.headers.raw_items()), body)
            routes.setdefault(f"{request.method} {request.path}", response)
    return Service(tuple(routes.items())) if routes else Service(tcp=tuple(_turns(connections[0])))


def _turns(connection: Connection) -> Iterator[Turn]:
    awaited = 0
    for is_sent, part in connection.parts:
        if is_sent:
            awaited = len(part)
        else:
            yield Turn(bytes(part), read=awaited)
            awaited = 0
    if awaited:
        yield Turn(read=awaited)


def _requests(data: bytes) -> Iterator[Http]:
    while data and (message := _read_message(h11.Connection(h11.SERVER), data, h11.Request)):
        head, body, data = message
        yield Http(head.target.decode(), head.method.decode(), _headers(head.headers.raw_items()), body)


def _read_message(parser: h11.Connection, data: bytes, kind: type[Head]) -> tuple[Head, bytes, bytes] | None:
    """Returns the first message's head and body, and the data after it. Returns None if it is not valid HTTP.

    A response may lack the end of its body, which a client need not read.
    """
    parser.receive_data(data)
    parser.receive_data(b"")
    head = None
    body = bytearray()
    try:
        while isinstance(event := parser.next_event(), (kind, h11.InformationalResponse, h11.Data)):
            if isinstance(event, kind):
                head = event
            elif isinstance(event, h11.Data):
                body += event.data
    except h11.ProtocolError:
        return (head, bytes(body), b"") if head and kind is h11.Response else None
    return (head, bytes(body), parser.trailing_data[0]) if head else None


def _headers(fields: Iterable[tuple[bytes, bytes]]) -> tuple[tuple[str, str], ...]:
    kept = [(name.decode(), value.decode("latin-1")) for name, value in fields if name.lower() not in _LEFT_OUT]
    return tuple(sorted(kept, key=lambda field: field[0]))
