"""Actions and services as JSON."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import astuple

from ..v1.records import Json, decode_text, encode_text, from_name, to_name
from .actions import (
    Action,
    Chmod,
    Datagram,
    Http,
    Keys,
    Mouse,
    Paste,
    Remove,
    Rename,
    Resize,
    Run,
    Send,
    Signal,
    Stdin,
    Write,
)
from .model import Response, Service, Turn


def present(**fields: Json) -> dict[str, Json]:
    return {key: value for key, value in fields.items() if value}


def encode_action(action: Action) -> dict[str, Json]:
    return {type(action).__name__.lower(): _argument(action)}


def _argument(action: Action) -> Json:
    if isinstance(action, Keys):
        return str(action)
    if isinstance(action, Write):
        return {to_name(name): encode_text(data) for name, data in action.files}
    if isinstance(action, Remove):
        return to_name(action.name)
    if isinstance(action, Rename):
        return [to_name(action.name), to_name(action.target)]
    if isinstance(action, Chmod):
        return [to_name(action.name), f"{action.mode:03o}"]
    if isinstance(action, (Stdin, Send, Datagram)):
        return encode_text(action.data)
    if isinstance(action, Http):
        method = "" if action.method == "GET" else action.method
        return present(method=method, path=action.path, headers=dict(action.headers), body=encode_text(action.body))
    if isinstance(action, Run):
        return present(args=list(map(encode_text, action.args)), stdin=encode_text(action.stdin))
    values = list(astuple(action))
    return values if len(values) > 1 else values[0]


def _decode_http(value: Json) -> Http:
    headers = tuple(sorted(value.get("headers", {}).items()))
    return Http(value.get("path", "/"), value.get("method", "GET"), headers, decode_text(value.get("body", "")))


_DECODERS: Mapping[str, Callable[[Json], Action]] = {
    "keys": Keys.parse,
    "paste": Paste,
    "mouse": lambda value: Mouse(*value),
    "resize": lambda value: Resize(*value),
    "signal": Signal,
    "write": lambda value: Write(tuple((from_name(name), decode_text(data)) for name, data in sorted(value.items()))),
    "remove": lambda value: Remove(from_name(value)),
    "rename": lambda value: Rename(*map(from_name, value)),
    "chmod": lambda value: Chmod(from_name(value[0]), int(value[1], 8)),
    "stdin": lambda value: Stdin(decode_text(value)),
    "http": _decode_http,
    "send": lambda value: Send(decode_text(value)),
    "datagram": lambda value: Datagram(decode_text(value)),
    "run": lambda value: Run(tuple(map(decode_text, value.get("args", ()))), decode_text(value.get("stdin", ""))),
}


def decode_action(value: Mapping[str, Json]) -> Action:
    ((kind, argument),) = value.items()
    return _DECODERS[kind](argument)


def encode_service(service: Service) -> dict[str, Json]:
    routes = {path: _encode_response(response) for path, response in service.routes}
    script = [
        present(until=encode_text(turn.until), read=turn.read, send=encode_text(turn.send)) for turn in service.tcp
    ]
    return {**routes, **present(tcp=script, udp=list(map(encode_text, service.udp)))}


def _encode_response(response: Response) -> dict[str, Json]:
    headers: dict[str, list[str]] = {}
    for name, value in response.headers:
        headers.setdefault(name, []).append(value)
    return present(
        status=0 if response.status == 200 else response.status,
        headers={name: values if len(values) > 1 else values[0] for name, values in headers.items()},
        body=encode_text(response.body),
        gzip=response.gzip,
        chunked=response.chunked,
    )


def decode_service(value: Mapping[str, Json]) -> Service:
    routes = ((path, _decode_response(each)) for path, each in sorted(value.items()) if path not in ("tcp", "udp"))
    script = (
        Turn(decode_text(turn.get("send", "")), decode_text(turn.get("until", "")), turn.get("read", 0))
        for turn in value.get("tcp", ())
    )
    return Service(tuple(routes), tuple(script), tuple(map(decode_text, value.get("udp", ()))))


def _decode_response(value: Mapping[str, Json]) -> Response:
    """A header with a list of values is sent once for each."""
    headers = tuple(
        (name, each)
        for name, values in sorted(value.get("headers", {}).items())
        for each in ([values] if isinstance(values, str) else values)
    )
    body = decode_text(value.get("body", ""))
    return Response(value.get("status", 200), headers, body, value.get("gzip", False), value.get("chunked", False))
