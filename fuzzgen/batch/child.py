"""Runs one task in a child process, so that its memory use, crashes and signals affect no other task.

The child waits for a directive after each event. So the parent has handled an event before the child continues, and the
child exits by itself if the parent is gone.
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

HEARTBEAT_SECONDS = 1.0  # the interval between events, unless a change must be reported at once
CHILD_SCRIPT = (
    f"import sys, fuzzgen.process; fuzzgen.process.tune(); from {__name__} import serve; serve(int(sys.argv[1]))"
)

TaskEvent = Status | str  # a status or a message; an empty message is a heartbeat
TaskOutcome = RunResult | FuzzgenError


class Directive(Enum):
    """The parent's reply to an event, which tells the child what to do next."""

    CONTINUE = auto()
    FREEZE = auto()
    ABANDON = auto()


def supervise(request: CampaignRequest, on_event: Callable[[TaskEvent], Directive]) -> TaskOutcome | None:
    """Runs a task in a child process. Returns None if the task was stopped before it had a suite."""
    connection, child_end = Pipe()
    command = [sys.executable, "-P", "-c", CHILD_SCRIPT, str(child_end.fileno())]
    with child_end:
        child = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, pass_fds=[child_end.fileno()], start_new_session=True
        )
    with child, connection:
        try:
            connection.send(request)
            while True:
                message = connection.recv()
                if not isinstance(message, TaskEvent):
                    break
                directive = on_event(message)
                if directive is Directive.ABANDON:
                    return None
                connection.send(directive)
        except (EOFError, ConnectionError):
            return FuzzgenError(f"its process ended with status {child.wait()}; -9 may mean that memory ran out")
    outcome: TaskOutcome | None = message
    return outcome


def serve(descriptor: int) -> None:
    """Runs in the child: receives a request, runs the campaign, and sends back its outcome."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    connection = Connection(descriptor)
    outcome: TaskOutcome | None = None
    request = connection.recv()
    watcher = ParentWatcher(connection)
    if request.verbose:
        log_to(_MessageHandler(watcher))
    with suppress(KeyboardInterrupt):
        try:
            threading.Thread(target=watcher.send_heartbeats, daemon=True).start()
            outcome = run_campaign(request, watcher)
        except (FuzzgenError, OSError) as error:
            outcome = error if isinstance(error, FuzzgenError) else FuzzgenError(str(error))
        signal.signal(signal.SIGINT, signal.SIG_IGN)
    watcher.send_outcome(outcome)


class _MessageHandler(logging.Handler):
    """Sends log records to the parent, which shows them under the task's name."""

    def __init__(self, watcher: Watcher) -> None:
        super().__init__()
        self._watcher = watcher

    def emit(self, record: logging.LogRecord) -> None:
        self._watcher.say(self.format(record))


class ParentWatcher(Watcher):
    """Forwards progress to the parent.

    Exchanges run one at a time on a separate thread, where a KeyboardInterrupt cannot split one.
    """

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._sender = ThreadPoolExecutor(1)
        self._last_state: object = None
        self._last_status_time = 0.0
        self._last_reply_time = 0.0
        self._freezing = False
        self._done = False

    def say(self, message: str) -> None:
        self._sender.submit(self._exchange, message).result()

    def show(self, status: Status) -> None:
        state = (status.phase, status.tokens)
        if state != self._last_state or time.monotonic() - self._last_status_time >= HEARTBEAT_SECONDS:
            self._last_state = state
            self._last_status_time = time.monotonic()
            self._freezing |= status.phase == "freezing"
            self._sender.submit(self._exchange, status).result()

    def send_heartbeats(self) -> None:
        while not self._done:
            if time.monotonic() - self._last_reply_time >= HEARTBEAT_SECONDS:
                self.say("")
            time.sleep(HEARTBEAT_SECONDS)

    def send_outcome(self, outcome: TaskOutcome | None) -> None:
        self._done = True
        self._sender.submit(self._connection.send, outcome).result()

    def _exchange(self, event: TaskEvent) -> None:
        if self._done:
            return
        try:
            self._connection.send(event)
            directive = self._connection.recv()
        except (EOFError, OSError):
            os._exit(1)  # as after kill -9, the corpus is consistent and the sandbox ends with this process
        self._last_reply_time = time.monotonic()
        if directive is Directive.FREEZE and not self._freezing:
            self._freezing = True
            os.kill(os.getpid(), signal.SIGINT)
