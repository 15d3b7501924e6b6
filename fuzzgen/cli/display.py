"""Progress on stderr: one live line on a terminal, and plain lines anywhere else."""

import time
from typing import Self

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from fuzzgen.campaign.progress import Status, Watcher
from fuzzgen.mismatch import printable

PLAIN_INTERVAL = 5.0  # seconds between lines, with no terminal
RATE_WINDOW = 2.0


class Announcer(Watcher):
    """Tells of events, but shows no progress."""

    def __init__(self) -> None:
        self._console = Console(stderr=True, highlight=False, soft_wrap=True)

    def say(self, message: str) -> None:
        self._console.print(Text(printable(message, keep="\n")))


class Display(Announcer):
    def __init__(self) -> None:
        super().__init__()
        self._live = Live(console=self._console, transient=True, auto_refresh=False, redirect_stdout=False)
        self._phase, self._printed = "", 0.0
        self._sampled, self._runs, self._rate = time.monotonic(), 0, 0.0

    def __enter__(self) -> Self:
        if self._console.is_interactive:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def show(self, status: Status) -> None:
        now, new_phase = time.monotonic(), status.phase != self._phase
        if not new_phase and (now - self._sampled > RATE_WINDOW or not self._rate):
            self._rate = (status.runs - self._runs) / (now - self._sampled)
        if new_phase or now - self._sampled > RATE_WINDOW:
            self._phase, self._sampled, self._runs = status.phase, now, status.runs
        if self._live.is_started:
            row = Table.grid(padding=(0, 1))
            bar = ProgressBar(1, status.done or 0, width=12, pulse=status.done is None)
            row.add_row(Text(f"{status.task} {status.phase}", "bold"), bar, Text(self._figures(status)))
            self._live.update(row, refresh=True)
        elif new_phase or now - self._printed > PLAIN_INTERVAL:
            self._printed = now
            self.say(f"{status.task}: {status.phase}: {self._figures(status)}")

    def _figures(self, status: Status) -> str:
        figures = [f"lines {status.lines.percent:.1f}%"]
        figures += [f"branches {status.branches.percent:.1f}%"] if status.branches.total else []
        figures += [f"{status.cases:,} cases"] + ([f"{self._rate:,.0f} runs/s"] if self._rate else [])
        figures += [f"${status.dollars:.2f}"] if status.dollars is not None else []
        figures += [f"{status.tokens:,} tokens"] if status.tokens is not None else []
        return ", ".join(figures)
