"""Performs the actions of a step without a terminal, and decides when the program has dealt with each.

In recording, that is when it is blocked and quiet. In grading it must first have written as many lines as the original
had by then, so a slow program passes. Only the whole output is compared, and not when each part of it came.
"""

from __future__ import annotations

import math
import time

from ..v1.replay import Program
from .actions import Action, Stdin
from .model import Outcome, Progress, Step
from .pipes import Pipes
from .surroundings import Surroundings
from .waiting import GIVE_UP_SECONDS, MAX_NAP, MIN_NAP, Moment, Overrun, is_at_rest


class PipeSession:
    def __init__(self, pipes: Pipes, surroundings: Surroundings, step: Step, program: Program) -> None:
        self._pipes = pipes
        self._surroundings = surroundings
        self._step = step
        self._program = program
        self._awaited = step.guidance.progress
        self._progress: list[Progress] = []

    def run(self) -> Outcome:
        pipes = self._pipes
        fault = None
        try:
            self._wait()
            for action in self._step.actions:
                if pipes.watch.has_ended():
                    break
                self._perform(action)
                self._wait()
        except Overrun as overrun:
            fault = overrun.args[0]
        status = pipes.watch.status()
        return Outcome(
            status or 0,
            bytes(pipes.stdout),
            bytes(pipes.stderr),
            fault=fault,
            stopped=status is None and not fault,
            progress=tuple(self._progress) if self._step.actions else (),
        )

    def _perform(self, action: Action) -> None:
        if isinstance(action, Stdin):
            self._pipes.send(action.data, is_last=not action.data)
        else:
            self._surroundings.perform(action, self._pipes.watch)

    def _wait(self) -> None:
        number = len(self._progress)
        awaited = self._awaited[number] if number < len(self._awaited) else None
        must_end = not self._step.actions or (self._step.guidance.ends and number == len(self._awaited) - 1)
        if not self._until_quiet(awaited, must_end):
            if awaited is None:
                raise Overrun("hang")
            self._awaited = ()  # the test has most likely failed, and need not wait for so long again
        self._progress.append(self._measure())

    def _until_quiet(self, awaited: Progress | None, must_end: bool) -> bool:
        """Returns False if it has given up."""
        watch = self._pipes.watch
        deadline = time.monotonic() + self._program.timeout
        since = None  # the last output
        reached_at = math.inf
        stuck_since = math.inf
        nap = 0.0
        while (now := time.monotonic()) < deadline:
            if self._pump(nap):
                since = None
                stuck_since = math.inf
                nap = 0.0
                continue
            nap = min(max(2 * nap, MIN_NAP), MAX_NAP)
            if watch.has_ended():
                while self._pump(0):
                    pass
                return True
            activity = watch.sample()
            has_ended_if_due = not must_end or watch.status() is not None
            is_reached = has_ended_if_due and (awaited is None or self._has_reached(awaited))
            if awaited and is_reached:
                reached_at = min(reached_at, now)
            if now - reached_at > GIVE_UP_SECONDS:  # a rewrite may never come to rest
                return True
            if not activity.asleep or self._pump(0):
                since = None if activity.asleep else since
                stuck_since = math.inf
                continue
            moment = Moment(now, activity, is_busy=False, has_input=False)
            since = since or moment
            if is_reached and is_at_rest(since, moment):
                return True
            stuck_since = min(stuck_since, now) if activity.is_stuck else math.inf
            if awaited and now - stuck_since > GIVE_UP_SECONDS:
                break
        return False

    def _pump(self, seconds: float) -> bool:
        has_moved = self._surroundings.peer.pump() or self._pipes.pump(seconds)
        if self._pipes.size > self._program.max_output:
            raise Overrun("flood")
        return has_moved

    def _has_reached(self, awaited: Progress) -> bool:
        return all(count >= wanted for count, wanted in zip(self._measure(), awaited, strict=True))

    def _measure(self) -> Progress:
        outputs = (self._pipes.stdout, self._pipes.stderr, b"".join(self._surroundings.peer.replies))
        lines = (text.count(b"\n") + (text[-1:] not in (b"", b"\n")) for text in outputs)
        return (*lines, self._surroundings.folders.lines_written())
