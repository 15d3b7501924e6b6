"""Runs the cases of format 2. A step without a terminal runs by the rules of format 1, in that format's own code."""

from __future__ import annotations

import contextlib
import os
import signal
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from typing import cast

from ..v1 import replay as v1
from .actions import Action, Keys, Mouse, Paste, Resize, Signal, encode_key, encode_mouse, encode_paste
from .model import Case, Observation, Outcome, Step
from .screen import Screen
from .terminal import Terminal
from .waiting import Overrun, Waiter

# A screen shows the stage's root as this. A root of the same length leaves the layout as it is.
SHOWN_ROOT = "/tmp/fuzzgen-test-00000000"
TERMINAL_ENV = {b"TERM": b"xterm-256color", b"ESCDELAY": b"25"}
_SIGNALS_OF_KEYS = {"\x03": signal.SIGINT, "\x1c": signal.SIGQUIT}


class Stage(v1.Stage):
    def run(self, case: v1.Case, program: v1.Program) -> Observation:
        return cast(Observation, super().run(case, program))

    def start(self, step: v1.Step, program: v1.Program) -> v1.Outcome:
        assert isinstance(step, Step)
        self._at_terminal = self._start_at_terminal(step, program) if step.terminal else None
        return self._at_terminal or super().start(step, program)

    def _observe(self, step: v1.Step, program: v1.Program) -> Outcome:
        seen = super()._observe(step, program)
        outcome = Outcome(seen.status, seen.stdout, seen.stderr, seen.effects, seen.fault)
        more = self._at_terminal
        return replace(outcome, screens=more.screens, left=more.left) if more else outcome

    def _start_at_terminal(self, step: Step, program: v1.Program) -> Outcome:
        assert step.terminal
        work = self.root + b"/work"
        path = program.path
        if step.argv0:
            path = self._link(step.argv0)
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with contextlib.suppress(FileExistsError):
                os.symlink(program.path, path)
            self._assets_intact = False
        argv = [step.argv0 or program.invoked_as, *step.args]
        aliases = {self.root: SHOWN_ROOT.encode(), program.path: argv[0]}
        if program.launcher:
            argv = [*program.launcher, argv[0], path, *step.args]
            path = program.launcher[0]
        base = {name: value for name, value in v1.BASE_ENV.items() if name not in (b"COLUMNS", b"LINES")}
        own = {b"HOME": self.root + b"/home", b"TMPDIR": self.root + b"/tmp", b"PWD": work}
        env = {**base, **TERMINAL_ENV, **own, **program.env, **step.env}
        shown = {os.fsdecode(real): alias.decode(errors="replace") for real, alias in aliases.items()}
        with contextlib.closing(Terminal(*step.terminal, shown)) as terminal:
            try:
                terminal.start(path, argv, work, env, step.stdin)
            except OSError as error:
                return Outcome(127, stderr=f"cannot start the program: {error.strerror}\n".encode())
            try:
                return _Session(terminal, step, program).run()
            finally:
                terminal.stop()


class _Session:
    """Performs a step's actions, and observes the screen after each."""

    def __init__(self, terminal: Terminal, step: Step, program: v1.Program) -> None:
        self._terminal = terminal
        self._step = step
        self._waiter = Waiter(terminal, program.timeout, program.max_output)
        self._sent_signals: set[int] = set()
        self._screens: list[Screen] = []

    def run(self) -> Outcome:
        """It stops at the first screen that is not the awaited one, as the later keys might then mean anything."""
        try:
            may_go_on = self._observe(is_ambiguous=False)
            for action in self._step.actions:
                may_go_on = may_go_on and self._observe(is_ambiguous=self._perform(action))
        except Overrun as overrun:
            return Outcome(0, fault=overrun.args[0], screens=tuple(self._screens))
        if self._screens[-1].running:
            return Outcome(0, screens=tuple(self._screens))
        status = self._terminal.process.returncode
        if -status in self._sent_signals:  # as a shell reports it, and as a program that handles the signal exits
            status = 128 - status
        return Outcome(status, screens=tuple(self._screens), left=self._terminal.unrestored())

    def _observe(self, is_ambiguous: bool) -> bool:
        if len(self._screens) >= len(self._step.awaited):
            self._screens.append(self._waiter.until_settled(is_ambiguous))
            return self._screens[-1].running
        awaited = self._step.awaited[len(self._screens)]
        self._screens.append(self._waiter.until_shown(awaited, is_ambiguous))
        return self._screens[-1].running and self._screens[-1].digest() == awaited.digest

    def _perform(self, action: Action) -> bool:
        """Returns whether the program may wait to see what follows the input."""
        terminal = self._terminal
        modes = terminal.emulator.display.modes
        if isinstance(action, Keys):
            return self._type(action)
        if isinstance(action, Paste):
            terminal.send(encode_paste(action, modes))
        elif isinstance(action, Resize):
            terminal.resize(action.columns, action.rows)
        elif isinstance(action, Signal):
            self._sent_signals.add(signal.Signals[f"SIG{action.name}"])
            terminal.send_signal(signal.Signals[f"SIG{action.name}"])
        elif isinstance(action, Mouse) and (report := encode_mouse(action, modes)):
            terminal.send(report)
            return True
        return False

    def _type(self, keys: Keys) -> bool:
        sent = ""
        for key in keys.keys:
            if sent:
                self._waiter.until_read(is_ambiguous=sent == "\x1b")
            sent = encode_key(key, self._terminal.emulator.display.modes)
            self._sent_signals.update(_SIGNALS_OF_KEYS[char] for char in sent if char in _SIGNALS_OF_KEYS)
            self._terminal.send(sent.encode())
        return sent == "\x1b"


@contextlib.contextmanager
def temporary_root(case: Case) -> Iterator[bytes]:
    """A folder for one test, which is removed afterwards. That of a test at a terminal is as long as SHOWN_ROOT."""
    folder, prefix = os.path.split(SHOWN_ROOT.rstrip("0"))
    with tempfile.TemporaryDirectory(prefix=prefix, dir=folder if case.has_terminal else None) as root:
        try:
            yield os.fsencode(root)
        finally:
            v1.empty(os.fsencode(root))


def comparable(case: Case, observation: Observation, program: v1.Program) -> Observation:
    return cast(Observation, v1.comparable(case, observation, program))
