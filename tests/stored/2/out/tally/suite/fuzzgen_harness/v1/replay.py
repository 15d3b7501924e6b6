"""Lays out a case, runs its steps and observes what they did.

Recording and grading both go through this module, and every suite carries a copy, so it uses nothing but the standard
library of Python 3.10. What it does is format 1: changing a rule here means a new format version.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import random
import re
import select
import signal
import stat
import struct
import subprocess
import termios
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

FORMAT = 1

BASE_ENV = {
    b"PATH": b"/usr/local/bin:/usr/bin:/bin",
    b"LANG": b"C.UTF-8",
    b"TZ": b"UTC",
    b"TERM": b"xterm",
    b"COLUMNS": b"80",
    b"LINES": b"24",
    b"USER": b"tester",
    b"LOGNAME": b"tester",
}
UMASK = 0o022
FIXTURE_TIME = 1_577_836_800  # 2020-01-01T00:00:00Z
MAX_OUTPUT = 16 << 20  # bytes of one stream, and of the files that one step writes
MAX_ENTRIES = 2_000  # that one step may add to its folders
MAX_DEPTH = 32
STRAGGLER_GRACE = 0.1  # seconds that a step's children may hold its streams open after it exits
END_OF_TYPING = b"\x04" * 8  # Ctrl-D ends one read of a terminal, and programs read again

MARK = b"{{fuzzgen:"
ESCAPE, WORK, HOME, PROGRAM = (MARK + name + b"}}" for name in (b"mark", b"work", b"home", b"program"))

Order = Literal["sorted", "reversed", "shuffled"]
Fault = Literal["hang", "flood"]


@dataclass(frozen=True)
class Entry:
    """Something in a folder. `data` is a file's content or a symlink's target."""

    kind: Literal["file", "folder", "symlink", "special"] = "file"
    data: bytes = b""
    mode: int = 0o644


FOLDER = Entry("folder", mode=0o755)

# Names are relative to the working folder, or to HOME after "~/". In the working folder, "~" is spelled "./~".
Files = Mapping[bytes, Entry]


@dataclass(frozen=True)
class Step:
    args: tuple[bytes, ...] = ()
    stdin: bytes = b""
    env: Mapping[bytes, bytes] = field(default_factory=dict)
    argv0: bytes | None = None
    tty: tuple[str, ...] = ()


@dataclass(frozen=True)
class Case:
    steps: tuple[Step, ...] = (Step(),)
    files: Files = field(default_factory=dict)
    name: str = field(default="", compare=False)
    origin: str = field(default="", compare=False)
    tags: tuple[str, ...] = field(default=(), compare=False)


@dataclass(frozen=True)
class Outcome:
    """What one step did. A negative status is a signal, and an effect of None is a removal."""

    status: int
    stdout: bytes = b""
    stderr: bytes = b""
    effects: Mapping[bytes, Entry | None] = field(default_factory=dict)
    fault: Fault | None = None

    @property
    def succeeded(self) -> bool:
        """Some programs exit with 0 after an error, so one that has only complained does not count."""
        return self.status == 0 and bool(self.stdout or self.effects or not self.stderr)


Observation = tuple[Outcome, ...]


@dataclass(frozen=True)
class Program:
    """An executable, and how steps start it. A `launcher` is given argv[0], the path and the arguments."""

    path: bytes
    invoked_as: bytes = b"./executable"
    timeout: float = 10.0
    env: Mapping[bytes, bytes] = field(default_factory=dict)
    launcher: tuple[bytes, ...] = ()
    max_output: int = MAX_OUTPUT


def conceal(data: bytes, places: Mapping[bytes, bytes]) -> bytes:
    """Replaces each path in `places` with its placeholder. Text that looks like a placeholder is escaped."""
    swaps = {text: swap for text, swap in {MARK: ESCAPE, **places}.items() if text in data}
    if not swaps:
        return data
    longest_first = b"|".join(map(re.escape, sorted(swaps, key=len, reverse=True)))
    return re.sub(longest_first, lambda found: swaps[found[0]], data)


def comparable(case: Case, observation: Observation, program: Program) -> Observation:
    """The observation with the program's path spelled as argv[0], which is all that a script can print for it."""

    def spell(outcome: Outcome, argv0: bytes) -> Outcome:
        def text(data: bytes) -> bytes:
            return data.replace(program.path, PROGRAM).replace(PROGRAM, argv0)

        effects = {name: entry and replace(entry, data=text(entry.data)) for name, entry in outcome.effects.items()}
        return replace(outcome, stdout=text(outcome.stdout), stderr=text(outcome.stderr), effects=effects)

    pairs = zip(case.steps, observation, strict=False)
    return tuple(spell(outcome, step.argv0 or program.invoked_as) for step, outcome in pairs)


def with_parents(files: Files) -> dict[bytes, Entry]:
    """`files` and the folders that they imply. Raises ValueError for a name that could lead anywhere else."""
    tree = dict(files)
    for name in files:
        start = b"~/" if name.startswith(b"~/") else b"./" if (name + b"/").startswith(b"./~/") else b""
        parts = name[len(start) :].split(b"/")
        if name == b"~" or b"\0" in name or not {b"", b".", b".."}.isdisjoint(parts):
            raise ValueError(f"{os.fsdecode(name)!r} is not a plain relative path: drop any leading /, . and ..")
        for depth in range(1, len(parts)):
            parent = start + b"/".join(parts[:depth])
            if tree.setdefault(parent, FOLDER).kind != "folder":
                raise ValueError(f"{os.fsdecode(name)!r} lies under {os.fsdecode(parent)!r}, which is not a folder")
    return tree


def empty(folder: bytes, but: Mapping[bytes, object] | None = None) -> None:
    """Removes what a folder holds, whatever modes and depth a program has left it with."""
    doomed = [folder + b"/" + name for name in os.listdir(folder) if not but or name not in but]
    while doomed:
        path = doomed.pop()
        if not stat.S_ISDIR(os.lstat(path).st_mode):
            os.unlink(path)
            continue
        os.chmod(path, 0o700)
        for name in os.listdir(path):  # hoisting each child keeps paths short, however deep the tree
            child, hoisted = path + b"/" + name, folder + b"/" + os.urandom(8).hex().encode()
            if stat.S_ISDIR(os.lstat(child).st_mode):
                os.chmod(child, 0o700)
            os.rename(child, hoisted)
            doomed.append(hoisted)
        os.rmdir(path)


class Stage:
    """The folders that cases run in, one case at a time. Assets are laid out again only once touched."""

    def __init__(self, root: bytes, assets: Files, order: Order = "sorted") -> None:
        self.root = os.path.realpath(root)
        self.assets = with_parents(assets)
        self.order = order
        self._seen: dict[bytes, tuple[tuple[int, ...], Entry]] = {}
        self._assets_intact = False

    def run(self, case: Case, program: Program) -> Observation:
        """Runs the steps in turn, and stops after one that hangs, floods or dies of a signal."""
        self.lay_out(case.files)
        outcomes = []
        for step in case.steps:
            outcomes.append(outcome := self._observe(step, program))
            if outcome.fault or outcome.status < 0:
                break
        return tuple(outcomes)

    def lay_out(self, files: Files) -> None:
        new = with_parents(files)
        reuse = self._assets_intact and self.assets.keys().isdisjoint(new)
        self._assets_intact = self.assets.keys().isdisjoint(new)
        if reuse:
            self._seen = {name: self._seen[name] for name in self.assets}
            empty(self.root + b"/work", but=self.assets)
            empty(self.root + b"/home")
            empty(self.root + b"/tmp")
        else:
            self._seen, new = {}, with_parents({**self.assets, **files})
            os.chmod(self.root, 0o755)
            empty(self.root)
            for folder in (b"/work", b"/home", b"/tmp"):
                os.mkdir(self.root + folder)
                os.chmod(self.root + folder, 0o755)
        names = sorted(new, reverse=self.order == "reversed")
        if self.order == "shuffled":
            random.Random(0).shuffle(names)
        names.sort(key=lambda name: name.count(b"/"))
        for name in names:
            _make(self._path(name), new[name])
        for name in reversed(names):  # a folder's mode may bar the way to what it holds
            path = self._path(name)
            if new[name].kind != "symlink":
                os.chmod(path, new[name].mode)
            os.utime(path, (FIXTURE_TIME, FIXTURE_TIME), follow_symlinks=False)
            self._seen[name] = (_signature(os.lstat(path)), new[name])
        for folder in (b"/work", b"/home"):
            os.utime(self.root + folder, (FIXTURE_TIME, FIXTURE_TIME))

    def start(self, step: Step, program: Program) -> Outcome:
        """Runs one step in the folders as they stand. The outcome is raw: no placeholders and no effects."""
        work, path = self.root + b"/work", program.path
        if step.argv0:
            path = self._link(step.argv0)
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with contextlib.suppress(FileExistsError):
                os.symlink(program.path, path)
            self._assets_intact = False
        own = {b"HOME": self.root + b"/home", b"TMPDIR": self.root + b"/tmp", b"PWD": work}
        argv = [step.argv0 or program.invoked_as, *step.args]
        if program.launcher:
            argv, path = [*program.launcher, argv[0], path, *step.args], program.launcher[0]
        return _execute(path, argv, work, {**BASE_ENV, **own, **program.env, **step.env}, step, program)

    def _observe(self, step: Step, program: Program) -> Outcome:
        raw = self.start(step, program)
        places = {self.root + b"/work": WORK, self.root + b"/home": HOME}
        places |= dict.fromkeys((program.path, os.path.realpath(program.path)), PROGRAM)
        if step.argv0:
            places[self._link(step.argv0)] = PROGRAM
        try:
            effects, fault = self._effects(program.max_output), raw.fault
        except OverflowError:
            effects, fault, self._assets_intact = {}, raw.fault or "flood", False
        effects = {name: entry and replace(entry, data=conceal(entry.data, places)) for name, entry in effects.items()}
        return Outcome(raw.status, conceal(raw.stdout, places), conceal(raw.stderr, places), effects, fault)

    def _effects(self, room: int) -> dict[bytes, Entry | None]:
        before, self._seen = self._seen, {}
        effects: dict[bytes, Entry | None] = {}
        for prefix, folder in ((b"", b"/work"), (b"~/", b"/home"), (None, b"/tmp")):
            try:
                info = os.lstat(self.root + folder)
            except OSError:
                info = None
            if not info or info.st_mode != stat.S_IFDIR | 0o755:
                self._assets_intact = False
            if prefix is None or not info or not stat.S_ISDIR(info.st_mode):
                continue
            for name, path, found in _walk(self.root + folder, info, prefix, MAX_DEPTH):
                signature, entry = before.get(name, ((), None))
                if entry is None or signature != _signature(found):
                    room -= found.st_size if stat.S_ISREG(found.st_mode) else 0
                    if room < 0 or len(self._seen) > len(before) + MAX_ENTRIES:
                        raise OverflowError
                    old, entry = entry, _read(path, found)
                    self._assets_intact &= name not in self.assets
                    if entry != old:
                        effects[name] = entry
                self._seen[name] = (_signature(found), entry)
        effects |= dict.fromkeys(before.keys() - self._seen.keys())
        self._assets_intact &= self.assets.keys().isdisjoint(effects)
        return dict(sorted(effects.items()))

    def _path(self, name: bytes) -> bytes:
        return self.root + (b"/home" + name[1:] if name.startswith(b"~/") else b"/work/" + name)

    def _link(self, argv0: bytes) -> bytes:
        if b"/" in argv0 or argv0 in (b".", b".."):
            raise ValueError("argv0 must be a plain name")
        return self.root + b"/bin/" + argv0


def _signature(info: os.stat_result) -> tuple[int, ...]:
    return info.st_mode, info.st_ino, info.st_size, info.st_mtime_ns, info.st_ctime_ns


def _make(path: bytes, entry: Entry) -> None:
    if entry.kind == "folder":
        os.mkdir(path, 0o700)
    elif entry.kind == "symlink":
        os.symlink(entry.data, path)
    else:
        with open(path, "xb") as file:
            file.write(entry.data)


@contextlib.contextmanager
def _permitted(path: bytes, info: os.stat_result, bits: int) -> Iterator[None]:
    """Lends the owner permissions that a program has taken away, so that root and others observe the same."""
    if info.st_mode & bits == bits:
        yield
        return
    os.chmod(path, info.st_mode | bits)
    try:
        yield
    finally:
        os.chmod(path, info.st_mode)


def _walk(
    folder: bytes, info: os.stat_result, prefix: bytes, depth: int
) -> Iterator[tuple[bytes, bytes, os.stat_result]]:
    with _permitted(folder, info, 0o500):
        for child in os.listdir(folder):
            if depth == 0:
                raise OverflowError
            name, path = prefix + child if prefix or child != b"~" else b"./~", folder + b"/" + child
            try:
                found = os.lstat(path)
            except FileNotFoundError:  # a process that the step left behind is still at work
                continue
            yield name, path, found
            if stat.S_ISDIR(found.st_mode):
                yield from _walk(path, found, name + b"/", depth - 1)


def _read(path: bytes, info: os.stat_result) -> Entry:
    mode = stat.S_IMODE(info.st_mode)
    if stat.S_ISLNK(info.st_mode):
        return Entry("symlink", os.readlink(path))
    if stat.S_ISDIR(info.st_mode):
        return Entry("folder", mode=mode)
    if not stat.S_ISREG(info.st_mode):
        return Entry("special", stat.filemode(info.st_mode)[:1].encode(), mode)
    with _permitted(path, info, 0o400), open(path, "rb") as file:
        return Entry("file", file.read(info.st_size), mode)


def _terminal() -> tuple[int, int]:
    """Our end and the program's of an 80 by 24 terminal that neither echoes nor rewrites newlines."""
    ours, theirs = os.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    settings = termios.tcgetattr(theirs)
    settings[1] &= ~termios.OPOST
    settings[3] &= ~(termios.ECHO | termios.ISIG)
    termios.tcsetattr(theirs, termios.TCSANOW, settings)
    return ours, theirs


class _Streams:
    """A step's standard streams: pipes, or a terminal each where the step asks for one."""

    def __init__(self, step: Step) -> None:
        self._typed = "stdin" in step.tty
        self._feed, stdin = _terminal() if self._typed else os.pipe()[::-1]
        out, stdout = _terminal() if "stdout" in step.tty else os.pipe()
        err, stderr = _terminal() if "stderr" in step.tty else os.pipe()
        self.theirs = (stdin, stdout, stderr)
        controlling = next(filter(os.isatty, self.theirs), None) if step.tty else None
        self.take_control = None if controlling is None else lambda: fcntl.ioctl(controlling, termios.TIOCSCTTY, 0)
        self.output = {out: bytearray(), err: bytearray()}
        self.active = {self._feed, out, err}
        self._open = {*self.active, *self.theirs}
        self._unsent = memoryview(step.stdin + END_OF_TYPING if self._typed else step.stdin)
        self._events = select.poll()
        for descriptor in self.active:
            self._events.register(descriptor, select.POLLIN if descriptor in self.output else select.POLLOUT)
        os.set_blocking(self._feed, False)
        self._serve(self._feed)  # input that fits is there from the start, so reading it cannot depend on timing

    def pump(self) -> bool:
        """Moves what is ready, waiting a moment for it. Says whether anything was."""
        ready = self._events.poll(20)
        for descriptor, _ in ready:
            self._serve(descriptor)
        return bool(ready)

    def stop_feeding(self) -> None:
        if self._feed in self.active:
            self._finish(self._feed)

    def close(self, *descriptors: int) -> None:
        for descriptor in descriptors or tuple(self._open):
            self._open.remove(descriptor)
            os.close(descriptor)

    def _serve(self, descriptor: int) -> None:
        try:
            if descriptor in self.output:
                self.output[descriptor] += (chunk := os.read(descriptor, 1 << 16))
                done = not chunk
            else:
                self._unsent = self._unsent[os.write(descriptor, self._unsent) :]
                done = not self._unsent
        except BlockingIOError:
            done = False
        except OSError:  # the program has closed its end
            done = True
        if done:
            self._finish(descriptor)

    def _finish(self, descriptor: int) -> None:
        self._events.unregister(descriptor)
        self.active.remove(descriptor)
        if descriptor == self._feed and not self._typed:
            self.close(descriptor)


def _execute(
    path: bytes, argv: Sequence[bytes], cwd: bytes, env: Mapping[bytes, bytes], step: Step, program: Program
) -> Outcome:
    with contextlib.closing(_Streams(step)) as streams:
        try:
            process = subprocess.Popen(
                argv,
                0,
                path,
                *streams.theirs,
                streams.take_control,
                cwd=cwd,
                env=env,
                start_new_session=True,
                umask=UMASK,
            )
        except OSError as error:
            return Outcome(127, stderr=f"cannot start the program: {error.strerror}\n".encode())
        try:
            streams.close(*streams.theirs)
            fault = _attend(process, streams, program)
        finally:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        stdout, stderr = streams.output.values()
        return Outcome(process.returncode, bytes(stdout), bytes(stderr), fault=fault)


def _attend(process: subprocess.Popen[bytes], streams: _Streams, program: Program) -> Fault | None:
    """Returns when the program has exited and its output is read, or when it has gone past a limit."""
    deadline, nap = time.monotonic() + program.timeout, 1e-5
    while True:
        moved = bool(streams.active) and streams.pump()
        if max(map(len, streams.output.values())) > program.max_output:
            return "flood"
        if process.returncode is None and process.poll() is not None:
            deadline = time.monotonic() + STRAGGLER_GRACE
            streams.stop_feeding()
        late = time.monotonic() > deadline
        if process.returncode is not None:
            if not streams.active or (late and not moved):
                return None
            if time.monotonic() > deadline + program.timeout:
                return "hang"
        elif late:
            return "hang"
        elif not streams.active:  # it is about to exit, and Popen.wait would oversleep
            time.sleep(nap := min(nap * 2, 0.01))
