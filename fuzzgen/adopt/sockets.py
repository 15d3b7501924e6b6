"""Reads, from the trace of an invocation, what the program sent and received over TCP on loopback."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

_DESCRIPTOR = r"\d+<((?:\\x\w\w)+)>"  # strace names a socket by its inode, in hex like every string
_CALL = re.compile(rf"\d+ +(\w+)\({_DESCRIPTOR}(.*)\) += (?:{_DESCRIPTOR}|(-?\d+))")
_STREAM = re.compile(rf"\d+ +socket\(AF_INET6?, SOCK_STREAM.* = {_DESCRIPTOR}")
_PORT = re.compile(r"sin6?_port=htons\((\d+)\)")
_STRING = re.compile(r'"((?:\\x\w\w)*)"')
_SENDS = ("write", "writev", "sendto", "sendmsg")
_RECEIVES = ("read", "readv", "recvfrom", "recvmsg")


@dataclass
class Connection:
    port: int  # of the server's end. It is 0 if the program let the system choose.
    is_accepted: bool  # whether the program is the server
    parts: list[tuple[bool, bytearray]] = field(default_factory=list)  # in turn, each with whether the program sent it

    def data(self, sent: bool) -> bytes:
        return b"".join(part for is_sent, part in self.parts if is_sent == sent)

    def add(self, sent: bool, data: bytes) -> None:
        if not self.parts or self.parts[-1][0] != sent:
            self.parts.append((sent, bytearray()))
        self.parts[-1][1].extend(data)


def read_connections(trace: Iterable[str]) -> list[Connection]:
    """Returns those that carried any data, oldest first."""
    bound: dict[str, int] = {}  # the port of each socket
    connections: dict[str, Connection] = {}
    streams: set[str] = set()
    for line in trace:
        if made := _STREAM.match(line):
            streams.add(made[1])
        call = _CALL.match(line)
        if not call:
            continue
        name, socket, arguments, new_socket, result = call.groups()
        port = _PORT.search(arguments) if socket in streams else None
        if name == "bind" and port:
            bound[socket] = int(port[1])
        elif name == "connect" and port:
            connections[socket] = Connection(int(port[1]), is_accepted=False)
        elif name.startswith("accept") and new_socket and socket in bound:
            connections[new_socket] = Connection(bound[socket], is_accepted=True)
        elif name in _SENDS + _RECEIVES and socket in connections and int(result or 0) > 0:
            data = bytes.fromhex("".join(_STRING.findall(arguments)).replace("\\x", ""))
            if "MSG_PEEK" not in arguments:
                connections[socket].add(name in _SENDS, data[: int(result)])
    return [connection for connection in connections.values() if connection.parts]
