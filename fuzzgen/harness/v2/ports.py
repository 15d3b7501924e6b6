"""The ports of a case. They are chosen for each run, as suites run in parallel with no private network."""

from __future__ import annotations

import contextlib
import dataclasses
import errno
import random
import re
import socket
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ..v1.replay import MARK
from .model import Case

LOOPBACK = "127.0.0.1"
PLACEHOLDERS = (MARK + b"port}}", MARK + b"port2}}")
SHOWN_PORTS = ("00001", "00002")  # on a screen, where the width must stay the same
# All have five digits, and lie below those that Linux gives to outgoing connections.
CHOICES = range(20_001, 32_768)
MAX_TRIES = 1_000


@contextlib.contextmanager
def reserved_ports(case: Case) -> Iterator[tuple[int, ...]]:
    """Yields a free port for each placeholder. No other test takes one meanwhile, even before it is bound."""
    inputs = repr((case.steps, case.files, case.serve))
    ports: list[int] = []
    with contextlib.ExitStack() as stack:
        for _ in range(MAX_TRIES):
            port = random.SystemRandom().choice(CHOICES)
            if str(port) not in inputs and _reserve(port, stack):
                ports.append(port)
            if len(ports) == len(PLACEHOLDERS):
                yield tuple(ports)
                return
    raise OSError(errno.EADDRINUSE, f"no port of {LOOPBACK} is free")


def _reserve(port: int, stack: contextlib.ExitStack) -> bool:
    """The reservation is an abstract socket, which ends with this process whatever happens."""
    try:
        for kind in (socket.SOCK_STREAM, socket.SOCK_DGRAM):
            with socket.socket(socket.AF_INET, kind) as probe, socket.socket(socket.AF_UNIX) as lock:
                lock.bind(f"\0fuzzgen-port-{port}-{kind}")  # first, so that the probe cannot disturb another test
                probe.bind((LOOPBACK, port))
                stack.enter_context(lock.dup())
    except OSError:
        return False
    return True


def with_ports(case: Case, ports: Sequence[int]) -> Case:
    """Replaces each placeholder in the case's steps, files and service."""

    def fill(text: bytes) -> bytes:
        for placeholder, port in zip(PLACEHOLDERS, ports, strict=True):
            text = text.replace(placeholder, b"%d" % port)
        return text

    return with_texts(case, fill)


def with_texts(case: Case, change: Callable[[bytes], bytes]) -> Case:
    """Changes each text of the case in which a port may stand."""

    def fill(value: Any) -> Any:
        if isinstance(value, bytes):
            return change(value)
        if isinstance(value, str):
            return fill(value.encode(errors="surrogateescape")).decode(errors="surrogateescape")
        if isinstance(value, tuple):
            return tuple(map(fill, value))
        if isinstance(value, dict):
            return {key: fill(each) for key, each in value.items()}
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            inputs = (field.name for field in dataclasses.fields(value) if field.compare)
            return dataclasses.replace(value, **{name: fill(getattr(value, name)) for name in inputs})
        return value

    return dataclasses.replace(case, steps=fill(case.steps), files=fill(case.files), serve=fill(case.serve))


def conceal_ports(data: bytes, ports: Sequence[int]) -> bytes:
    for placeholder, port in zip(PLACEHOLDERS, ports, strict=False):
        if b"%d" % port in data:
            data = re.sub(rb"(?<!\d)%d(?!\d)" % port, placeholder, data)
    return data
