"""HTTP messages as a test compares them: a first line, the headers in order of name, and the decoded body.

What only an HTTP library decides is left out: the version, the reason phrase, the framing and its own name.
"""

from __future__ import annotations

import re
import socket
import zlib
from collections.abc import Iterable
from typing import IO

from .actions import Http
from .model import Response

MAX_BODY = 16 << 20
MAX_LINE = 1 << 16
CHUNK_SIZE = 16
_LEFT_OUT = re.compile(
    r"(connection|keep-alive|transfer-encoding|content-length|date|accept-encoding|expect): .*|accept: \*/\*"
    r"|(server|user-agent): (Go-http-client|[Pp]ython|BaseHTTP|SimpleHTTP|Werkzeug|reqwest|ureq|node|Java).*"
)
_WBITS = {"gzip": 31, "deflate": 15}


def message_text(first_line: str, headers: Iterable[tuple[str, str]], body: bytes) -> bytes:
    fields = sorted(((name.lower(), " ".join(value.split())) for name, value in headers), key=lambda field: field[0])
    lines = [f"{name}: {'(any)' if name == 'etag' else value}" for name, value in fields]
    head = "".join(f"{line}\n" for line in [first_line, *lines] if not _LEFT_OUT.fullmatch(line))
    text = head.encode("latin-1", "replace") + b"\n" + _decoded(body, dict(fields).get("content-encoding", ""))
    boundary = re.search(r'(?m)^content-type: multipart/.*boundary="?([^";\n]{8,})', head)
    return text.replace(boundary[1].encode("latin-1", "replace"), b"BOUNDARY") if boundary else text


def _decoded(body: bytes, encoding: str) -> bytes:
    if not body or encoding not in _WBITS:
        return body
    try:
        return zlib.decompressobj(_WBITS[encoding]).decompress(body, MAX_BODY)
    except zlib.error:
        return b"(not valid %s)" % encoding.encode()


def ask(connection: socket.socket, request: Http, host: str) -> bytes:
    """Sends a request, and returns the response as text. Raises TimeoutError."""
    import http.client  # which is slow to import, and few tests need it

    defaults = {"Host": host, "Connection": "close"}
    if request.body or request.method in ("POST", "PUT", "PATCH"):
        defaults["Content-Length"] = str(len(request.body))
    given = {name.lower() for name, _ in request.headers}
    headers = [*(field for field in defaults.items() if field[0].lower() not in given), *request.headers]
    try:
        connection.sendall(_head(f"{request.method} {request.path} HTTP/1.1", headers) + request.body)
        with http.client.HTTPResponse(connection, method=request.method) as response:
            response.begin()
            return message_text(str(response.status), response.getheaders(), response.read(MAX_BODY))
    except (http.client.HTTPException, ConnectionError, ValueError):
        return b"no valid response\n"


def read_request(stream: IO[bytes], connection: socket.socket) -> tuple[str, str, bytes] | None:
    """Returns the method, the target and the text of the next request, or None at the end. Raises ValueError."""
    import http.client

    line = stream.readline(MAX_LINE).decode("latin-1")
    if not line:
        return None
    method, target, _ = line.split()
    try:
        headers = http.client.parse_headers(stream)  # type: ignore[arg-type, unused-ignore]
    except http.client.HTTPException as error:
        raise ValueError from error
    if headers.get("Expect", "").lower() == "100-continue":
        connection.sendall(b"HTTP/1.1 100 Continue\r\n\r\n")
    is_chunked = headers.get("Transfer-Encoding", "").lower() == "chunked"
    body = _read_chunks(stream) if is_chunked else stream.read(min(int(headers.get("Content-Length", 0)), MAX_BODY))
    return method, target, message_text(f"{method} {target}", headers.items(), body)


def _read_chunks(stream: IO[bytes]) -> bytes:
    body = bytearray()
    while size := min(int(stream.readline(MAX_LINE).partition(b";")[0], 16), MAX_BODY - len(body)):
        body += stream.read(size)
        stream.readline(MAX_LINE)
    while stream.readline(MAX_LINE).strip():
        pass
    return bytes(body)


def encode_response(response: Response, method: str) -> bytes:
    """Its bytes are the same on every machine, so it has no date, and gzip only stores."""
    headers = list(response.headers)
    body = response.body
    if response.gzip:
        compressor = zlib.compressobj(0, wbits=_WBITS["gzip"])
        body = compressor.compress(body) + compressor.flush()
        headers.append(("Content-Encoding", "gzip"))
    if response.chunked:
        chunks = [*(body[at : at + CHUNK_SIZE] for at in range(0, len(body), CHUNK_SIZE)), b""]
        body = b"".join(b"%x\r\n%s\r\n" % (len(chunk), chunk) for chunk in chunks)
        headers.append(("Transfer-Encoding", "chunked"))
    elif not any(name.lower() == "content-length" for name, _ in headers):
        headers.append(("Content-Length", str(len(body))))
    has_body = method != "HEAD" and response.status not in (204, 304)
    reason = _REASONS.get(response.status, "Status")
    return _head(f"HTTP/1.1 {response.status} {reason}", headers) + (body if has_body else b"")


# Python's own table changes between its versions.
_REASONS = {
    200: "OK",
    201: "Created",
    202: "Accepted",
    204: "No Content",
    206: "Partial Content",
    301: "Moved Permanently",
    302: "Found",
    303: "See Other",
    304: "Not Modified",
    307: "Temporary Redirect",
    308: "Permanent Redirect",
    400: "Bad Request",
    401: "Unauthorized",
    403: "Forbidden",
    404: "Not Found",
    405: "Method Not Allowed",
    429: "Too Many Requests",
    500: "Internal Server Error",
    502: "Bad Gateway",
    503: "Service Unavailable",
}


def _head(first_line: str, headers: Iterable[tuple[str, str]]) -> bytes:
    lines = [first_line, *(f"{name}: {value}" for name, value in headers), "", ""]
    return "\r\n".join(lines).encode(errors="surrogateescape")
