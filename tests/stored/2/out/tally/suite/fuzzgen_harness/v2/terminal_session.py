"""Performs the actions of a step at a terminal, and observes the screen after each."""

from __future__ import annotations

import signal

from ..v1.replay import Program
from .actions import Action, Keys, Mouse, Paste, Resize, Signal, encode_key, encode_mouse, encode_paste
from .model import Outcome, Step
from .screen import Screen
from .surroundings import Surroundings
from .terminal import Terminal
from .waiting import Overrun, Waiter

_SIGNALS_OF_KEYS = {"\x03": signal.SIGINT, "\x1c": signal.SIGQUIT}


class TerminalSession:
    def __init__(self, terminal: Terminal, surroundings: Surroundings, step: Step, program: Program) -> None:
        self._terminal = terminal
        self._surroundings = surroundings
        self._step = step
        self._waiter = Waiter(terminal, program.timeout, program.max_output)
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
        status = self._terminal.watch.status() or 0
        return Outcome(status, screens=tuple(self._screens), left=self._terminal.unrestored())

    def _observe(self, is_ambiguous: bool) -> bool:
        if len(self._screens) >= len(self._step.guidance.screens):
            self._screens.append(self._waiter.until_settled(is_ambiguous))
            return self._screens[-1].running
        awaited = self._step.guidance.screens[len(self._screens)]
        self._screens.append(self._waiter.until_shown(awaited, is_ambiguous))
        return self._screens[-1].running and self._screens[-1].digest() == awaited.digest

    def _perform(self, action: Action) -> bool:
        """Returns whether the program may wait to see what follows the input."""
        terminal = self._terminal
        modes = terminal.emulator.display.modes
        if isinstance(action, Keys):
            return self._type(action)
        if isinstance(action, Mouse):
            report = encode_mouse(action, modes)
            terminal.send(report)
            return bool(report)
        if isinstance(action, Paste):
            terminal.send(encode_paste(action, modes))
        elif isinstance(action, Resize):
            terminal.resize(action.columns, action.rows)
        elif isinstance(action, Signal):
            self._surroundings.perform(action, terminal.watch)
        else:
            self._waiter.until_at_rest()
            self._surroundings.perform(action, terminal.watch)
            self._waiter.until_at_rest()
        return False

    def _type(self, keys: Keys) -> bool:
        sent = ""
        for key in keys.keys:
            if sent:
                self._waiter.until_read(is_ambiguous=sent == "\x1b")
            sent = encode_key(key, self._terminal.emulator.display.modes)
            self._terminal.watch.sent_signals.update(
                _SIGNALS_OF_KEYS[each] for each in sent if each in _SIGNALS_OF_KEYS
            )
            self._terminal.send(sent.encode())
        return sent == "\x1b"
