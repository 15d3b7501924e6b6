"""Decides when a screen is ready to be observed. No wait has a fixed length.

In recording, that is when the program has read its input and is blocked. In grading, it is when the expected screen has
appeared and stays, so a slow program passes, and only a failure can cost the time limit.
"""

from __future__ import annotations

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace

from .activity import Activity
from .emulator import SYNCHRONIZED_UPDATE
from .screen import MASK_OF_ANIMATION, Awaited, Screen, Traits, traits_of
from .terminal import Terminal

SHORT_TIMER = 0.1  # seconds. A program that wakes this soon may not have finished drawing.
AMBIGUOUS_INPUT_TIMER = 0.3  # the same, after Esc or a click, where a program waits to see what follows
AMBIGUOUS_INPUT_SECONDS = 0.15  # that such input is given to take effect, as a timed read does not show as a timer
QUIET_SECONDS = 0.04  # for which the screen of a program with a short timer must not change
QUIET_WAKEUPS = 2
COLLECTING_SECONDS = 0.15  # the same, for the output of a program that reacts to files or requests
QUIET_SLEEPS = 4  # for a program that only sleeps, and polls its input in between
MIN_FRAMES = 4  # after which a screen is taken to move, if its traits have stopped changing
STEADY_FRAMES = 2
MAX_FRAMES = 20
AWAITED_FRAMES = 2  # that a moving screen must show in grading, each with the expected traits
BUSY_CPU_SECONDS = 0.15  # after which a program that never sleeps is observed all the same
GIVE_UP_SECONDS = 0.3  # for which a program with the wrong screen must wait for nothing but input
BUSY_INTERVAL = 0.02
MIN_NAP = 0.0001
MAX_NAP = 0.004


class Overrun(Exception):
    """The program went past a limit. The argument is "hang" or "flood"."""


@dataclass(frozen=True)
class Moment:
    time: float
    activity: Activity
    is_busy: bool  # whether it has used much CPU time in this wait
    has_input: bool  # that it has not read


class Waiter:
    def __init__(self, terminal: Terminal, timeout: float, max_output: int) -> None:
        self._terminal = terminal
        self._timeout = timeout
        self._max_output = max_output

    def until_read(self, is_ambiguous: bool) -> None:
        """Waits between two keys, until the program has dealt with the first, or shows that it will not read it."""
        first = None
        before = self._terminal.screen()
        for moment in self._moments():
            first = first or moment
            is_dealt_with = (
                not moment.has_input or not _may_go_on(moment, False) or _wakeups(first, moment) > QUIET_SLEEPS
            )
            is_early = is_ambiguous and moment.time - first.time < AMBIGUOUS_INPUT_SECONDS
            if is_dealt_with and not (is_early and self._terminal.screen() == before):
                return

    def until_at_rest(self) -> None:
        since = None  # the last output
        received = -1
        started = time.monotonic()
        for moment in self._moments():
            since = since if since and received == self._terminal.received else moment
            received = self._terminal.received
            if is_at_rest(since, moment) or moment.is_busy or moment.time - started > GIVE_UP_SECONDS:
                return

    def until_settled(self, is_ambiguous: bool = False) -> Screen:
        """Returns the screen once it has stopped changing, or its traits if it does not stop. Raises Overrun."""
        before = last = self._terminal.screen()
        since = None  # the last change
        frames = 0
        steady_frames = 0
        traits: Traits = ()
        for moment in self._moments():
            screen = self._terminal.screen()
            if screen != last:
                frames += 1
                earlier_traits = traits
                traits = traits_of(screen) if frames > 1 else ()
                steady_frames = steady_frames + 1 if traits and traits == earlier_traits else 0
                last = screen
                since = moment
                if frames >= MAX_FRAMES or (frames >= MIN_FRAMES and steady_frames >= STEADY_FRAMES):
                    return replace(screen, moving=True).masked(MASK_OF_ANIMATION)
            since = since or moment
            may_follow = is_ambiguous and screen == before
            if moment.activity.asleep and _is_quiet(since, moment, may_follow, is_blank=not screen.lines):
                return screen
        if self._has_ended():
            return self._final_screen()
        raise Overrun("hang")

    def until_shown(self, awaited: Awaited, is_ambiguous: bool = False) -> Screen:
        """Returns the screen under the awaited one's mask: when they match, or else when there is no more hope."""
        before = self._terminal.screen()
        since = None  # the start of the match
        stuck_since = math.inf
        frames: list[Screen] = []  # in a row, that match
        screen = Screen()
        for moment in self._moments():
            if screen is not self._terminal.screen():
                screen = self._terminal.screen()
                masked = replace(screen, moving=awaited.moving).masked(awaited.mask)
                matches = masked.digest() == awaited.digest
            if not matches:
                since = None
                frames = []
                stuck_since = min(stuck_since, moment.time) if moment.activity.is_stuck else math.inf
                if moment.time - stuck_since > GIVE_UP_SECONDS:
                    break
                continue
            if screen not in frames[-1:]:
                frames.append(screen)
                since = moment if awaited.mask.traits or since is None else since
            assert since
            may_follow = is_ambiguous and screen == before
            if len(frames) >= AWAITED_FRAMES if awaited.moving else _stays(since, moment, awaited, may_follow):
                return masked
        if self._has_ended():
            return self._final_screen().masked(awaited.mask)
        has_moved = len(frames) > 1
        return replace(self._terminal.screen(), moving=has_moved and bool(awaited.mask.traits)).masked(awaited.mask)

    def _moments(self) -> Iterator[Moment]:
        """Yields whenever the program is asleep with all its output read, or has been busy for long.

        It ends with the program, or at the time limit.
        """
        terminal = self._terminal
        started = checked = time.monotonic()
        cpu_at_start = None
        nap = 0.0
        while not self._has_ended() and time.monotonic() < started + self._timeout:
            had_output = terminal.pump(nap)
            if terminal.received > self._max_output:
                raise Overrun("flood")
            now = time.monotonic()
            nap = 0.0 if had_output else min(max(2 * nap, MIN_NAP), MAX_NAP)
            if had_output and now < checked + BUSY_INTERVAL:
                continue
            has_input = terminal.has_unread_input()
            activity = terminal.watch.sample()
            if SYNCHRONIZED_UPDATE in terminal.emulator.display.modes and now < started + self._timeout / 2:
                continue
            if activity.asleep and not terminal.pump(0):
                yield Moment(now, activity, False, has_input and terminal.has_unread_input())
            elif now >= checked + BUSY_INTERVAL:
                checked = now
                cpu = terminal.watch.cpu_seconds()
                cpu_at_start = cpu if cpu_at_start is None else cpu_at_start
                if cpu - cpu_at_start >= BUSY_CPU_SECONDS or (had_output and terminal.received > 1 << 16):
                    yield Moment(now, replace(activity, asleep=False), True, has_input)

    def _has_ended(self) -> bool:
        return self._terminal.process.poll() is not None

    def _final_screen(self) -> Screen:
        while self._terminal.pump(0):
            if self._terminal.received > self._max_output:
                raise Overrun("flood")
        return replace(self._terminal.screen(), running=False)


def _wakeups(earlier: Moment, later: Moment) -> int:
    if not later.activity.known and not later.activity.wakeups:  # there is no /proc
        return int((later.time - earlier.time) / QUIET_SECONDS)
    return abs(later.activity.wakeups - earlier.activity.wakeups)


def _may_go_on(moment: Moment, is_ambiguous: bool) -> bool:
    """Whether the program may do more without further input."""
    activity = moment.activity
    limit = AMBIGUOUS_INPUT_TIMER if is_ambiguous else SHORT_TIMER
    return moment.is_busy or activity.only_sleeps or activity.timer <= limit or not activity.known


def _is_quiet(since: Moment, now: Moment, is_ambiguous: bool, is_blank: bool) -> bool:
    seconds = now.time - since.time
    if is_ambiguous and seconds < AMBIGUOUS_INPUT_SECONDS:
        return False
    if not _may_go_on(now, is_ambiguous):
        return True
    if not now.activity.known:
        return seconds > AMBIGUOUS_INPUT_TIMER
    needed = QUIET_SLEEPS if now.activity.only_sleeps or now.has_input else QUIET_WAKEUPS
    return seconds >= QUIET_SECONDS and _wakeups(since, now) >= needed * (2 if is_blank else 1)


def is_at_rest(since: Moment, now: Moment) -> bool:
    """Stricter than for a screen, as a watcher lets short timers run out before it acts on a change."""
    may_be_collecting = _may_go_on(now, False) and now.time - since.time < COLLECTING_SECONDS
    return not may_be_collecting and _is_quiet(since, now, is_ambiguous=False, is_blank=False)


def _stays(since: Moment, now: Moment, awaited: Awaited, is_ambiguous: bool) -> bool:
    """The program must have read the input, or the screen might be the one from before."""
    seconds = now.time - since.time
    if is_ambiguous and seconds < AMBIGUOUS_INPUT_SECONDS:
        return False
    if not _may_go_on(now, False):
        return True
    if now.has_input and _wakeups(since, now) <= QUIET_SLEEPS and seconds < GIVE_UP_SECONDS:
        return False
    must_stand_still = bool(awaited.mask.traits) and now.activity.known and not now.is_busy
    return seconds >= QUIET_SECONDS / 2 and (not must_stand_still or _wakeups(since, now) >= QUIET_WAKEUPS)
