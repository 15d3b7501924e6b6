"""Performs the actions that are the same with a terminal and without: signals, changes to files, and requests."""

from __future__ import annotations

import math
import signal
import time
from dataclasses import dataclass

from .actions import Action, FileAction, Request, Signal
from .activity import SessionWatch
from .file_actions import Folders
from .peer import Peer
from .waiting import GIVE_UP_SECONDS, MAX_NAP, Overrun


@dataclass(frozen=True)
class Surroundings:
    folders: Folders
    peer: Peer
    patience: float  # seconds for which a refused connection is tried again. In recording, all is quiet beforehand.

    def perform(self, action: Action, watch: SessionWatch) -> None:
        """Raises Overrun if a request gets no answer in time."""
        if isinstance(action, Signal):
            watch.send_signal(signal.Signals[f"SIG{action.name}"])
        elif isinstance(action, FileAction):
            self.folders.perform(action)
        elif isinstance(action, Request):
            self._request(action, watch)

    def _request(self, action: Request, watch: SessionWatch) -> None:
        deadline = time.monotonic() + self.patience
        stuck_since = math.inf

        def may_still_listen() -> bool:
            nonlocal stuck_since
            time.sleep(MAX_NAP)
            now = time.monotonic()
            stuck_since = min(stuck_since, now) if watch.sample().is_stuck else math.inf
            return now < min(deadline, stuck_since + GIVE_UP_SECONDS) and not watch.has_ended()

        try:
            self.peer.perform(action, may_still_listen)
        except TimeoutError:
            raise Overrun("hang") from None
