"""What a task has spent over all its runs, and when exploring must stop."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from enum import StrEnum

from fuzzgen.campaign.settings import Settings
from fuzzgen.corpus import Corpus

SPENT_NOTE = "spent"
STRENGTHENING_NOTE = "strengthening"  # what an unfinished one has spent
DEFAULT_SECONDS = 600  # for a run that is given neither time nor runs
UNPRICED_TOKENS = 1_000_000
# A plateau is this many tries with no gain, or half as many again as it took to get here if that is more.
PLATEAU_RUNS = 15_000


class Stop(StrEnum):
    TIME = "time"
    RUNS = "runs"
    TARGET = "target"
    PLATEAU = "plateau"
    INTERRUPTED = "interrupted"


@dataclass
class Spent:
    seconds: float = 0.0
    runs: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    dollars: float = 0.0
    runs_at_last_gain: int = 0

    @classmethod
    def load(cls, corpus: Corpus, note: str = SPENT_NOTE) -> "Spent":
        return cls(**corpus.note(note, {}))


class Budget:
    """A proposer's `Allowance`."""

    def __init__(self, settings: Settings, corpus: Corpus, priced: bool = True, note: str = SPENT_NOTE) -> None:
        self.spent, self.priced, self._note = Spent.load(corpus, note), priced, note
        self.on_charge: Callable[[], None] = lambda: None
        self.stopping, self.all_jobs_free = threading.Event(), threading.Event()
        self.all_jobs_free.set()
        self._settings, self._corpus, self._lock = settings, corpus, threading.Lock()
        self._open_ended = settings.time is None and settings.runs is None
        self.seconds = DEFAULT_SECONDS if self._open_ended else settings.time
        self._tokens = UNPRICED_TOKENS if settings.tokens is None and not priced else settings.tokens
        self._started: float | None = None

    def start(self) -> None:
        """Starts the clock, once the proposers have read what they need."""
        self._started = time.monotonic() - self.spent.seconds

    @property
    def _elapsed(self) -> float:
        return self.spent.seconds if self._started is None else time.monotonic() - self._started

    @contextmanager
    def taking_a_job(self) -> Iterator[None]:
        self.all_jobs_free.clear()
        try:
            yield
        finally:
            self.all_jobs_free.set()

    def take_runs(self, wanted: int) -> int:
        with self._lock:
            limit = self._settings.runs
            granted = wanted if limit is None else max(min(wanted, limit - self.spent.runs), 0)
            self.spent.runs += granted
            return granted

    def tokens_left(self) -> int | None:
        return None if self._tokens is None else self._tokens - self.spent.input_tokens - self.spent.output_tokens

    def dollars_left(self) -> float:
        return self._settings.cost - self.spent.dollars

    def charge(self, input_tokens: int, output_tokens: int, dollars: float) -> None:
        with self._lock:
            self.spent.input_tokens += input_tokens
            self.spent.output_tokens += output_tokens
            self.spent.dollars += dollars
        self.save()
        self.on_charge()

    def gained(self) -> None:
        self.spent.runs_at_last_gain = self.spent.runs

    def save(self) -> None:
        with self._lock:
            self.spent.seconds = self._elapsed
            self._corpus.set_note(self._note, asdict(self.spent))

    def reason_to_stop(self, percent_of_lines: float, model_is_working: bool) -> Stop | None:
        settings, spent = self._settings, self.spent
        if settings.target is not None and percent_of_lines >= settings.target:
            return Stop.TARGET
        if settings.runs is not None and spent.runs >= settings.runs:
            return Stop.RUNS
        if self.seconds is not None and self._elapsed >= self.seconds:
            return Stop.TIME
        barren = spent.runs - spent.runs_at_last_gain
        if self._open_ended and not model_is_working and barren > max(PLATEAU_RUNS, spent.runs_at_last_gain // 2):
            return Stop.PLATEAU
        return None
