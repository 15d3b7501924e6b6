"""What format 2 adds to a case, to a step and to its outcome."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from ..v1 import replay as v1
from .actions import Action, Request
from .screen import Awaited, Screen
from .text_masks import TextMask

FORMAT = 2
NO_CONNECTION = b"no connection\n"  # the reply to a request for which nothing listens

Headers = tuple[tuple[str, str], ...]
# How far a step has got: the lines of stdout, of stderr, of its replies, and of the files that it has written.
Progress = tuple[int, ...]


@dataclass(frozen=True)
class Encoded:
    """A file that a later step reads back. Only its first bytes and its rough size are compared."""

    name: bytes
    signature_size: int
    min_size: int
    max_size: int


@dataclass(frozen=True)
class Rules:
    """How an outcome is normalized. A place is one of `rules.PLACES`."""

    masks: tuple[tuple[str, TextMask], ...] = ()  # each with its place
    unordered: tuple[str, ...] = ()  # the places whose lines may come in any order
    encoded: tuple[Encoded, ...] = ()
    repositories: bool = False  # whether changes to git repositories are observed by meaning

    def __bool__(self) -> bool:
        return bool(self.masks or self.unordered or self.encoded or self.repositories)


@dataclass(frozen=True)
class Guidance:
    """What running a step needs to know of its expectation. It gives no answer away, so an export can hold it."""

    screens: tuple[Awaited, ...] = ()
    progress: tuple[Progress, ...] = ()  # at the start, and after each action for as long as the program ran
    ends: bool = False  # whether the program ends by itself
    rules: Rules = Rules()

    def __bool__(self) -> bool:
        return bool(self.screens or self.progress or self.rules)


@dataclass(frozen=True)
class Step(v1.Step):
    terminal: tuple[int, int] | None = None  # its columns and rows
    actions: tuple[Action, ...] = ()
    stdin_from: bytes | None = None  # a file whose content is fed in place of `stdin`
    stdout_to: bytes | None = None  # a file
    guidance: Guidance = field(default=Guidance(), compare=False)  # which is no part of the inputs


@dataclass(frozen=True)
class Outcome(v1.Outcome):
    """A step at a terminal has screens in place of stdout and stderr. If it had to be stopped, its status is 0."""

    screens: tuple[Screen, ...] = ()  # the first one, and one after each action for as long as the program ran
    left: tuple[str, ...] = ()  # what a program that ended did not restore, such as "raw mode"
    stopped: bool = False  # whether a program without a terminal was still running after the last action
    replies: tuple[bytes, ...] = ()  # as text, one for each action that sends something or runs a client
    requests: tuple[bytes, ...] = ()  # as text, that the case's server received
    progress: tuple[Progress, ...] = field(default=(), compare=False)
    rules: Rules = field(default=Rules(), compare=False)  # that have been applied

    @property
    def running(self) -> bool:
        return self.stopped or (bool(self.screens) and self.screens[-1].running)

    @property
    def messages(self) -> tuple[bytes, ...]:
        return (*self.requests, *(reply for reply in self.replies if reply != NO_CONNECTION))

    @property
    def shown(self) -> bytes:
        """What a user saw as the result: stdout or the text of the screens, and the messages."""
        traits = (" ".join(values) + "\n" for screen in self.screens for _, values in screen.traits if values)
        on_screens = "".join([*(screen.text for screen in self.screens), *traits]).encode()
        return b"".join([self.stdout, on_screens, *self.messages])

    @property
    def succeeded(self) -> bool:
        return super().succeeded or (self.status == 0 and bool(self.messages))

    @property
    def guidance(self) -> Guidance:
        return Guidance(tuple(map(Awaited.of, self.screens)), self.progress, not self.running, self.rules)


@dataclass(frozen=True)
class Response:
    status: int = 200
    headers: Headers = ()
    body: bytes = b""
    gzip: bool = False
    chunked: bool = False


@dataclass(frozen=True)
class Turn:
    """One turn of a TCP server's script. It first reads `read` bytes, or up to `until`, and then sends."""

    send: bytes = b""
    until: bytes = b""
    read: int = 0


@dataclass(frozen=True)
class Service:
    """What the harness serves to a client. On TCP that is either the routes or the script."""

    routes: tuple[tuple[str, Response], ...] = ()  # by path. "*" stands for any other.
    tcp: tuple[Turn, ...] = ()
    udp: tuple[bytes, ...] = ()  # the reply to each datagram


@dataclass(frozen=True)
class Case(v1.Case):
    steps: tuple[Step, ...] = (Step(),)
    serve: Service | None = None
    setup: str = field(default="", compare=False)  # the script that made the fixture, or is still to make it
    fixture: v1.Files = field(default_factory=dict)  # which `files` are laid over
    times: Mapping[bytes, int] = field(default_factory=dict)  # of files, in seconds since 1970
    hardlinks: Mapping[bytes, bytes] = field(default_factory=dict)  # each new name, with the file's first name
    fifos: tuple[bytes, ...] = ()

    @property
    def has_terminal(self) -> bool:
        return any(step.terminal for step in self.steps)

    @property
    def is_live(self) -> bool:
        """Whether a step is observed while it runs."""
        return any(step.terminal or step.actions for step in self.steps)

    @property
    def has_ports(self) -> bool:
        actions = [action for step in self.steps for action in step.actions]
        if self.serve or any(isinstance(action, Request) for action in actions):
            return True
        return bool(actions) and "{{fuzzgen:port" in repr((self.steps, self.files))

    @property
    def fits_format_1(self) -> bool:
        for_steps = (step.guidance or step.stdin_from or step.stdout_to for step in self.steps)
        for_files = (self.setup, self.fixture, self.times, self.hardlinks, self.fifos)
        return not (self.is_live or self.serve or any(for_files) or any(for_steps))

    @property
    def all_files(self) -> v1.Files:
        return {**self.fixture, **self.files} if self.fixture else self.files

    def guided(self, guidance: Sequence[Guidance]) -> Case:
        """The same case, with the guidance of each step. A step without any waits until all is quiet."""
        if not any(guidance) and not any(step.guidance for step in self.steps):
            return self
        padded = [*guidance, *[Guidance()] * len(self.steps)]
        return replace(self, steps=tuple(replace(s, guidance=g) for s, g in zip(self.steps, padded, strict=False)))

    def expecting(self, observation: Observation) -> Case:
        return self.guided([outcome.guidance for outcome in observation])


Observation = tuple[Outcome, ...]


def without_styles(observation: Observation) -> Observation:
    """For grading on text alone."""
    return tuple(replace(each, screens=tuple(map(Screen.without_styles, each.screens))) for each in observation)
