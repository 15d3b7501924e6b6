"""What fuzzgen and its workers say to each other. This runs inside the sandbox too: standard library only."""

from __future__ import annotations

import io
import pickle
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import IO, Any

from fuzzgen.harness.v1.replay import Case, Files, Observation, Order, Program

Counters = Mapping[str, bytes]  # the files that an instrumented program wrote, by path below the counters folder


@dataclass(frozen=True)
class Limits:
    """What each process may use. None of them is meant to be felt by a well-behaved program."""

    memory: int = 2 << 30  # as RLIMIT_DATA: Go reserves more address space than any RLIMIT_AS worth setting
    file_size: int = 256 << 20  # with room for the counters of a large program
    processes: int = 512


@dataclass(frozen=True)
class InitRequest:
    """The first request. It is answered with the worker's scratch folder."""

    scratch: str | None  # None: a temporary folder of the worker's own
    limits: Limits | None
    assets: Files
    order: Order
    cpus: int | None
    shared_folders: tuple[str, ...]  # writable by programs, and so emptied after each case


@dataclass(frozen=True)
class ReplayRequest:
    """Runs cases. It is answered with a `Run` for each."""

    program: Program
    cases: Sequence[Case]
    folder: str = "case"  # the name of the stage's root
    fresh: bool = False  # lays the assets out anew, as a suite does
    accumulate: bool = False  # lets counters add up, and returns them with the last case
    trace: bool = False
    hidden: tuple[str, ...] = ()  # paths that a traced program is told do not exist
    fixed_addresses: bool = False
    format: int = 1  # which harness lays out, runs and observes the cases


@dataclass(frozen=True)
class Run:
    observation: Observation
    seconds: float = 0.0
    counters: Counters = field(default_factory=dict)
    trace: bytes = b""
    lingered: bool = False  # whether a process outlived the case, and had to be killed
    harness_error: str = ""  # why fuzzgen could not run the case. The observation is then not the program's.


@dataclass(frozen=True)
class Command:
    """Runs a tool, with `env` as its whole environment. It is answered with `CommandResult`."""

    argv: Sequence[str]
    cwd: str | None = None
    env: Mapping[str, str] = field(default_factory=lambda: {"PATH": "/usr/local/bin:/usr/bin:/bin"})
    timeout: float = 600.0


@dataclass(frozen=True)
class CommandResult:
    status: int | None  # None: it ran out of time
    stdout: bytes
    stderr: bytes


def send(stream: IO[bytes], message: object) -> None:
    data = pickle.dumps(message, protocol=5)
    stream.write(len(data).to_bytes(8, "big") + data)
    stream.flush()


def receive(stream: IO[bytes]) -> Any:
    """The next message. Raises EOFError when the other side has gone."""
    size = int.from_bytes(stream.read(8), "big")
    if not size or len(data := stream.read(size)) < size:
        raise EOFError
    return _OnlyData(io.BytesIO(data)).load()


class _OnlyData(pickle.Unpickler):
    """Builds the plain records of this module and of replay and nothing else, so a message can never run code."""

    def find_class(self, module: str, name: str) -> Any:
        if module in (__name__, Case.__module__) and name.isidentifier():
            found = super().find_class(module, name)
            if hasattr(found, "__dataclass_fields__"):
                return found
        raise pickle.UnpicklingError(f"a message may not hold {module}.{name}")
