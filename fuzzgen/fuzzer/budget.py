"""What a task has spent over all its runs, and when exploring must stop."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import StrEnum

from fuzzgen.corpus import Metadata, MetadataKey
from fuzzgen.fuzzer.settings import Settings

DEFAULT_SECONDS = 600  # for a run that is given neither time nor runs
UNPRICED_TOKENS = 1_000_000  # the default limit for a model whose price is unknown
# A plateau is this many proposed cases with no gain, or half as many as came before the last gain if that is more.
PLATEAU_RUNS = 15_000


class StopReason(StrEnum):
    TIME = "time"
    RUNS = "runs"
    TARGET = "target"  # the line coverage that --target asks for
    PLATEAU = "plateau"  # no gain for a long time, or every proposer has finished
    INTERRUPTED = "interrupted"


@dataclass
class Spent:
    seconds: float = 0.0
    runs: int = 0  # cases that were proposed, as --runs counts them. Triage's executions are extra.
    input_tokens: int = 0
    output_tokens: int = 0
    dollars: float = 0.0
    runs_at_last_gain: int = 0


SPENT = MetadataKey[Spent]("spent", Spent, "{}")
SPENT_STRENGTHENING = MetadataKey[Spent]("strengthening", Spent, "{}")  # by a `mutate --strengthen` that is unfinished


class CampaignBudget:
    """A `Budget` whose totals are stored with the corpus, under `key`. Thread-safe."""

    def __init__(
        self, settings: Settings, metadata: Metadata, priced: bool = True, key: MetadataKey[Spent] = SPENT
    ) -> None:
        """`priced` says whether the model's price is known."""
        self.spent = metadata.get(key)
        self.priced = priced
        self.on_charge: Callable[[], None] = lambda: None
        self.stopping = threading.Event()
        self.job_zero_may_run = threading.Event()  # clear while `occupy_job` lasts
        self.job_zero_may_run.set()
        self._settings = settings
        self._metadata = metadata
        self._key = key
        self._lock = threading.Lock()
        self._open_ended = settings.time is None and settings.runs is None
        self.seconds = DEFAULT_SECONDS if self._open_ended else settings.time
        self._tokens = UNPRICED_TOKENS if settings.tokens is None and not priced else settings.tokens
        self._started: float | None = None
        self._corpus_size: int | None = None

    def start(self) -> None:
        """Starts the clock. The time that proposers take to set themselves up does not count."""
        self._started = time.monotonic() - self.spent.seconds

    @property
    def _elapsed(self) -> float:
        return self.spent.seconds if self._started is None else time.monotonic() - self._started

    @property
    def is_out_of_time(self) -> bool:
        return self.seconds is not None and self._elapsed >= self.seconds

    @contextmanager
    def occupy_job(self) -> Iterator[None]:
        self.job_zero_may_run.clear()
        try:
            yield
        finally:
            self.job_zero_may_run.set()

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

    def record_corpus_size(self, size: int) -> None:
        """A change of size counts as a gain, and so postpones the plateau."""
        with self._lock:
            if self._corpus_size not in (None, size):
                self.spent.runs_at_last_gain = self.spent.runs
            self._corpus_size = size

    def save(self) -> None:
        with self._lock:
            self.spent.seconds = self._elapsed
            self._metadata.set(self._key, self.spent)

    def exhausted(self, percent_of_lines: float, model_is_working: bool) -> StopReason | None:
        """Returns the reason to stop, if there is one. There is no plateau while a model is working."""
        settings = self._settings
        if settings.target is not None and percent_of_lines >= settings.target:
            return StopReason.TARGET
        if settings.runs is not None and self.spent.runs >= settings.runs:
            return StopReason.RUNS
        if self.is_out_of_time:
            return StopReason.TIME
        runs_without_gain = self.spent.runs - self.spent.runs_at_last_gain
        plateau = max(PLATEAU_RUNS, self.spent.runs_at_last_gain // 2)
        if self._open_ended and not model_is_working and runs_without_gain > plateau:
            return StopReason.PLATEAU
        return None
