"""The messages between fuzzgen and its workers. This also runs in the sandbox, so it uses only the standard library."""

from __future__ import annotations

import io
import pickle
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import IO, Any, Literal

from fuzzgen.harness.v1.replay import Files, Order, Program
from fuzzgen.harness.v2.model import Case, Observation

Counters = Mapping[str, bytes]  # the files that an instrumented program wrote, by path below the counters folder
SparseCounts = tuple[bytes, bytes]  # the numbers of the counters that are not zero as uint32, and their counts as int64
# What the kernel can be made to answer differently. "listing" is the order of a folder's entries.
Fact = Literal[
    "date", "file times", "elapsed", "uptime", "load", "memory", "disk", "kernel", "limits", "cpus", "pid", "listing"
]
_MESSAGE_MODULES = (
    __name__,
    *(f"fuzzgen.harness.{name}" for name in ("v1.replay", "v2.model", "v2.actions", "v2.screen", "v2.text_masks")),
)
PARENT_KILLED = "a program killed its parent process"  # what a worker's sandbox then writes to stderr


@dataclass(frozen=True)
class Alteration:
    """Which of the kernel's answers are rewritten, and how."""

    facts: frozenset[Fact]
    larger: bool = True  # whether amounts are those of a large machine, or of a small one
    go_runtime: bool = False  # whether the program is in Go, whose runtime reads the clock for itself
    little_cpu_time: bool = False  # whether CPU time grows by about a tenth of a second, and not by seconds
    pause: int = 0  # further seconds that seem to pass between two steps, if "elapsed" is among the facts


@dataclass(frozen=True)
class Limits:
    """Resource limits for each process. A well-behaved program should never reach them."""

    memory: int = 2 << 30  # as RLIMIT_DATA: Go reserves more address space than any RLIMIT_AS worth setting
    file_size: int = 256 << 20  # large enough for the counters of a large program
    processes: int = 512


@dataclass(frozen=True)
class InitRequest:
    """The first request to a worker. The reply is the path of its scratch folder."""

    scratch: str | None  # None: a temporary folder of the worker's own
    limits: Limits | None
    assets: Files
    order: Order
    cpus: int | None
    shared_folders: tuple[str, ...]  # writable by programs, and so emptied after each case
    fork_setup: ForkSetup | None = None
    pack: str = ""  # the path of a file with the data of some of the assets
    spans: Mapping[bytes, tuple[int, int]] = field(default_factory=dict)  # where each of those starts and ends in it


@dataclass(frozen=True)
class ReplayRequest:
    """A request to run cases. The reply is a `Run` for each."""

    program: Program
    cases: Sequence[Case]
    folder: str = "case"  # the name of the stage's root
    fresh: bool = False  # writes the assets again for each case, as a suite does
    accumulate: bool = False  # accumulates the counters, and returns them with the last case
    trace: bool = False
    hidden: tuple[str, ...] = ()  # paths that a traced program is told do not exist
    fixed_addresses: bool = False
    alteration: Alteration | None = None  # not together with `trace`


@dataclass(frozen=True)
class Run:
    observation: Observation
    seconds: float = 0.0
    counters: Counters = field(default_factory=dict)
    trace: bytes = b""
    root: str = ""  # the folder that held the case's own folders
    lingered: bool = False  # whether a process outlived the case, and had to be killed
    harness_error: str = ""  # why fuzzgen could not run the case. The observation is then not the program's.
    killed_parent: bool = False  # whether the program killed the worker. The observation only says so.
    ports: tuple[int, ...] = ()  # that the case was given


@dataclass(frozen=True)
class CounterRegion:
    """Counters of eight bytes each, that lie side by side in a file which the program maps."""

    file: str  # its name in the counters folder, which may have wildcards
    offset: int  # in bytes
    count: int
    first: int  # the number of the first counter


@dataclass(frozen=True)
class ForkSetup:
    library: bytes  # the compiled fork server
    regions: tuple[CounterRegion, ...]
    shares_memory: bool = False  # whether a child may run in the server's own memory, which is faster


@dataclass(frozen=True)
class ForkRequest:
    """A request to run plain cases on a fork server. The reply has a `ForkedRun` for each, or why it has none."""

    program: Program
    cases: Sequence[Case]


@dataclass(frozen=True)
class ForkedRun:
    observation: Observation
    seconds: float
    counts: tuple[SparseCounts, ...]  # of each step


@dataclass(frozen=True)
class Command:
    """A request to run a tool, with `env` as its whole environment. The reply is a `CommandResult`."""

    argv: Sequence[str]
    cwd: str | None = None
    env: Mapping[str, str] = field(default_factory=lambda: {"PATH": "/usr/local/bin:/usr/bin:/bin"})
    timeout: float = 600.0


@dataclass(frozen=True)
class CommandResult:
    status: int | None  # None if it timed out
    stdout: bytes
    stderr: bytes


def send(stream: IO[bytes], message: object) -> None:
    data = pickle.dumps(message, protocol=5)
    stream.write(len(data).to_bytes(8, "big") + data)
    stream.flush()


def receive(stream: IO[bytes]) -> Any:
    """Returns the next message. Raises EOFError if the other side has closed the stream."""
    size = int.from_bytes(stream.read(8), "big")
    data = stream.read(size)
    if not size or len(data) < size:
        raise EOFError
    return _RestrictedUnpickler(io.BytesIO(data)).load()


class _RestrictedUnpickler(pickle.Unpickler):
    """Loads only the dataclasses of this module and of the harness, so that a message can never run code."""

    def find_class(self, module: str, name: str) -> Any:
        if module in _MESSAGE_MODULES and name.isidentifier():
            found = super().find_class(module, name)
            if hasattr(found, "__dataclass_fields__"):
                return found
        raise pickle.UnpicklingError(f"a message may not hold {module}.{name}")
