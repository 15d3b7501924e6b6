"""Runs the cases of format 2. What format 1 can express runs by the rules of that format, in its own code."""

from __future__ import annotations

import contextlib
import os
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import cast

from ..v1 import replay as v1
from .actions import Run, Stdin
from .activity import SessionWatch
from .file_actions import Folders
from .model import Case, Observation, Outcome, Step
from .peer import Peer
from .pipe_session import PipeSession
from .pipes import Pipes
from .ports import SHOWN_PORTS, conceal_ports, reserved_ports, with_ports
from .repository import effects_by_meaning
from .rules import apply_rules
from .server import Server
from .surroundings import Surroundings
from .terminal import Terminal
from .terminal_session import TerminalSession

# A screen shows the stage's root as this. A root of the same length leaves the layout as it is.
SHOWN_ROOT = "/tmp/fuzzgen-test-00000000"
TERMINAL_ENV = {b"TERM": b"xterm-256color", b"ESCDELAY": b"25"}


class Stage(v1.Stage):
    ports: tuple[int, ...] = ()  # of the last case
    _case: Case | None = None  # the one that is running, unless it fits format 1

    def run(self, case: v1.Case, program: v1.Program) -> Observation:
        assert isinstance(case, Case)
        self.ports = ()
        self._case = None
        if case.fits_format_1:
            return cast(Observation, super().run(case, program))
        with reserved_ports(case) if case.has_ports else contextlib.nullcontext(()) as self.ports:
            self._case = with_ports(case, self.ports) if self.ports else case
            return cast(Observation, super().run(replace(self._case, files=self._case.all_files), program))

    def lay_out(self, files: v1.Files) -> None:
        super().lay_out(files)
        case = self._case
        if case and (case.times or case.hardlinks or case.fifos):
            Folders(self.root).add_special_files(case)
            self._effects(v1.MAX_OUTPUT)  # so that they do not count as the first step's
            self._assets_intact = False

    def start(self, step: v1.Step, program: v1.Program) -> v1.Outcome:
        assert isinstance(step, Step)
        if not (step.terminal or step.actions or step.stdout_to):
            return super().start(step, program)

        def run_client(action: Run) -> v1.Outcome:
            return v1.Stage.start(self, v1.Step(action.args, action.stdin, step.env, step.argv0), program)

        # The first port is the harness's own, if it serves anything.
        port = self.ports[1 if self._case and self._case.serve else 0] if self.ports else 0
        with contextlib.closing(Peer(port, program.timeout, run_client)) as peer:
            surroundings = Surroundings(self._folders, peer, program.timeout if step.guidance else 0)
            try:
                outcome = (self._run_at_terminal if step.terminal else self._run_with_pipes)(
                    step, program, surroundings
                )
            except _CannotStart as error:
                outcome = Outcome(127, stderr=f"cannot start the program: {error}\n".encode())
            self._live = outcome
        return outcome

    def _observe(self, step: v1.Step, program: v1.Program) -> Outcome:
        assert isinstance(step, Step)
        if self._case is None:
            seen = super()._observe(step, program)
            return Outcome(seen.status, seen.stdout, seen.stderr, seen.effects, seen.fault)
        self._folders = Folders(self.root)
        self._live = Outcome(0)
        before = self._files()
        if step.stdin_from:
            step = replace(step, stdin=self._folders.read(step.stdin_from))
        server = Server(self._case.serve, self.ports[0]) if self._case.serve else None
        try:
            seen = super()._observe(step, program)
        finally:
            requests = server.finish() if server else ()
        effects = {name: entry for name, entry in seen.effects.items() if self._folders.changed.get(name, ()) != entry}
        if step.guidance.rules.repositories or self._case.fixture:
            effects = effects_by_meaning(effects, before, self._files())
        outcome = replace(self._live, **{**vars(seen), "effects": effects}, requests=requests)
        return apply_rules(self._concealed(outcome, program), step.guidance.rules)

    def _files(self) -> v1.Files:
        return {name: entry for name, (_, entry) in self._seen.items()}

    def _concealed(self, outcome: Outcome, program: v1.Program) -> Outcome:
        """Format 1's code has dealt with the paths in the streams and files."""
        places = {self.root + b"/work": v1.WORK, self.root + b"/home": v1.HOME, program.path: program.invoked_as}
        outcome = _with_messages(outcome, lambda text: conceal_ports(v1.conceal(text, places), self.ports))
        effects = {
            name: entry and replace(entry, data=conceal_ports(entry.data, self.ports))
            for name, entry in outcome.effects.items()
        }
        stdout, stderr = (conceal_ports(text, self.ports) for text in (outcome.stdout, outcome.stderr))
        return replace(outcome, stdout=stdout, stderr=stderr, effects=effects)

    def _command(self, step: Step, program: v1.Program) -> tuple[bytes, list[bytes], dict[bytes, bytes]]:
        """Returns the path to execute, the arguments and the environment."""
        path = program.path
        if step.argv0:
            path = self._link(step.argv0)
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with contextlib.suppress(FileExistsError):
                os.symlink(program.path, path)
            self._assets_intact = False
        argv = [step.argv0 or program.invoked_as, *step.args]
        if program.launcher:
            argv = [*program.launcher, argv[0], path, *step.args]
            path = program.launcher[0]
        base = dict(v1.BASE_ENV)
        if step.terminal:
            base = {name: value for name, value in base.items() if name not in (b"COLUMNS", b"LINES")} | TERMINAL_ENV
        own = {b"HOME": self.root + b"/home", b"TMPDIR": self.root + b"/tmp", b"PWD": self.root + b"/work"}
        return path, argv, {**base, **own, **program.env, **step.env}

    def _run_at_terminal(self, step: Step, program: v1.Program, surroundings: Surroundings) -> Outcome:
        assert step.terminal
        path, argv, env = self._command(step, program)
        aliases = {self.root: SHOWN_ROOT.encode(), program.path: step.argv0 or program.invoked_as}
        shown = {os.fsdecode(real): alias.decode(errors="replace") for real, alias in aliases.items()}
        shown |= {f":{port}": f":{alias}" for port, alias in zip(self.ports, SHOWN_PORTS, strict=False)}
        with contextlib.closing(Terminal(*step.terminal, shown)) as terminal:
            with _starting():
                terminal.start(path, argv, self.root + b"/work", env, step.stdin)
            with terminal.watch:
                outcome = TerminalSession(terminal, surroundings, step, program).run()
                return replace(outcome, replies=surroundings.peer.replies)

    def _run_with_pipes(self, step: Step, program: v1.Program, surroundings: Surroundings) -> Outcome:
        path, argv, env = self._command(step, program)
        with contextlib.closing(Pipes()) as pipes:
            pipes.send(step.stdin, is_last=not any(isinstance(action, Stdin) for action in step.actions))
            with _starting():
                stdout_file = self._folders.open_for_writing(step.stdout_to) if step.stdout_to else None
                pipes.start(path, argv, self.root + b"/work", env, stdout_file)
            with pipes.watch:
                outcome = PipeSession(pipes, surroundings, step, program).run()
                return replace(outcome, replies=surroundings.peer.replies)


class _CannotStart(Exception):
    pass


@contextlib.contextmanager
def _starting() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise _CannotStart(error.strerror) from error


def _with_messages(outcome: Outcome, change: Callable[[bytes], bytes]) -> Outcome:
    return replace(outcome, replies=tuple(map(change, outcome.replies)), requests=tuple(map(change, outcome.requests)))


@contextlib.contextmanager
def temporary_root(case: Case) -> Iterator[bytes]:
    """A folder for one test. Afterwards it is removed, and any process that the test has left is killed.

    That of a test at a terminal is as long as SHOWN_ROOT.
    """
    folder, prefix = os.path.split(SHOWN_ROOT.rstrip("0"))
    with tempfile.TemporaryDirectory(prefix=prefix, dir=folder if case.has_terminal else None) as root:
        try:
            with SessionWatch():
                yield os.fsencode(root)
        finally:
            v1.empty(os.fsencode(root))


def comparable(case: Case, observation: Observation, program: v1.Program) -> Observation:
    return cast(Observation, v1.comparable(case, observation, program))
