"""One task in a process of its own, so that its memory, its crashes and its signals touch no other.

The child waits for an order after each event. So what it tells has been heard before it goes on, and it ends by itself
when nobody listens any more.
"""

import logging
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from enum import Enum, auto
from multiprocessing.connection import Connection, Pipe

from fuzzgen.errors import FuzzgenError
from fuzzgen.fuzzer.campaign import run_campaign
from fuzzgen.fuzzer.progress import Status, Watcher
from fuzzgen.fuzzer.request import CampaignRequest
from fuzzgen.fuzzer.result import RunResult
from fuzzgen.process import log_to

BEAT = 1.0  # seconds between events, unless something has changed that must be known at once
START = f"import sys, fuzzgen.process; fuzzgen.process.tune(); from {__name__} import serve; serve(int(sys.argv[1]))"

Event = Status | str  # an empty text is a sign of life
Outcome = RunResult | FuzzgenError


class Order(Enum):
    GO_ON = auto()
    FREEZE = auto()
    ABANDON = auto()


def supervise(request: CampaignRequest, answer: Callable[[Event], Order]) -> Outcome | None:
    """None if the task was stopped before it had a suite."""
    line, far_end = Pipe()
    command = [sys.executable, "-P", "-c", START, str(far_end.fileno())]
    with far_end:
        child = subprocess.Popen(command, stdin=subprocess.DEVNULL, pass_fds=[far_end.fileno()], start_new_session=True)
    with child, line:
        try:
            line.send(request)
            while isinstance(message := line.recv(), Event):
                if (order := answer(message)) is Order.ABANDON:
                    return None
                line.send(order)
        except (EOFError, ConnectionError):
            return FuzzgenError(f"its process ended with status {child.wait()}; -9 may mean that memory ran out")
    outcome: Outcome | None = message
    return outcome


def serve(descriptor: int) -> None:
    signal.signal(signal.SIGINT, signal.default_int_handler)
    line = Connection(descriptor)
    outcome: Outcome | None = None
    request, messenger = line.recv(), Messenger(line)
    if request.verbose:
        log_to(_MessageHandler(messenger))
    with suppress(KeyboardInterrupt):
        try:
            threading.Thread(target=messenger.beat, daemon=True).start()
            outcome = run_campaign(request, messenger)
        except (FuzzgenError, OSError) as error:
            outcome = error if isinstance(error, FuzzgenError) else FuzzgenError(str(error))
        signal.signal(signal.SIGINT, signal.SIG_IGN)
    messenger.sign_off(outcome)


class _MessageHandler(logging.Handler):
    """Sends log records to the parent, which shows them under the task's name."""

    def __init__(self, watcher: Watcher) -> None:
        super().__init__()
        self._watcher = watcher

    def emit(self, record: logging.LogRecord) -> None:
        self._watcher.say(self.format(record))


class Messenger(Watcher):
    """Exchanges take turns on a thread of their own, where no KeyboardInterrupt can tear one in two."""

    def __init__(self, line: Connection) -> None:
        self._line, self._turns = line, ThreadPoolExecutor(1)
        self._told: object = None
        self._shown = self._heard = 0.0
        self._freezing = self._done = False

    def say(self, message: str) -> None:
        self._turns.submit(self._exchange, message).result()

    def show(self, status: Status) -> None:
        if (news := (status.phase, status.tokens)) != self._told or time.monotonic() - self._shown >= BEAT:
            self._told, self._shown = news, time.monotonic()
            self._freezing |= status.phase == "freezing"
            self._turns.submit(self._exchange, status).result()

    def beat(self) -> None:
        while not self._done:
            if time.monotonic() - self._heard >= BEAT:
                self.say("")
            time.sleep(BEAT)

    def sign_off(self, outcome: Outcome | None) -> None:
        self._done = True
        self._turns.submit(self._line.send, outcome).result()

    def _exchange(self, event: Event) -> None:
        if self._done:
            return
        try:
            self._line.send(event)
            order = self._line.recv()
        except (EOFError, OSError):
            os._exit(1)  # as after kill -9: the corpus is whole, and the sandbox ends with this process
        self._heard = time.monotonic()
        if order is Order.FREEZE and not self._freezing:
            self._freezing = True
            os.kill(os.getpid(), signal.SIGINT)
