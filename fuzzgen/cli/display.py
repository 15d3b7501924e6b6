"""Shows progress on stderr: a live table with a row per task on a terminal, and plain lines otherwise."""

import sys
import threading
import time
from dataclasses import dataclass, field
from typing import Self

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from fuzzgen.fuzzer.progress import Status, Watcher
from fuzzgen.harness import printable

PLAIN_INTERVAL = 5.0  # seconds between progress lines when there is no terminal
FIRST_RATE_WINDOW = 0.2
RATE_WINDOW = 2.0


class MessagePrinter(Watcher):
    """Prints messages, but shows no progress."""

    def __init__(self) -> None:
        self._console = Console(stderr=True, highlight=False, soft_wrap=True)

    def say(self, message: str) -> None:
        self._console.print(Text(printable(message, keep="\n")))


@dataclass
class Row:
    """A task's latest status and its execution rate."""

    status: Status
    printed_at: float = -PLAIN_INTERVAL
    sampled_at: float = field(default_factory=time.monotonic)
    runs: int = 0  # the number of executions at `sampled_at`
    rate: float = 0.0

    def update(self, status: Status) -> None:
        now = time.monotonic()
        new_phase = status.phase != self.status.phase
        if not new_phase and now - self.sampled_at > (RATE_WINDOW if self.rate else FIRST_RATE_WINDOW):
            self.rate = max(status.runs - self.runs, 0) / (now - self.sampled_at)
        if new_phase or now - self.sampled_at > RATE_WINDOW:
            self.sampled_at = now
            self.runs = status.runs
        self.status = status
        self.printed_at = -PLAIN_INTERVAL if new_phase else self.printed_at

    @property
    def stats(self) -> str:
        status = self.status
        stats = [f"lines {status.lines.percent:.1f}%"]
        stats += [f"branches {status.branches.percent:.1f}%"] if status.branches.total else []
        stats += [f"{status.cases:,} cases"] + ([f"{self.rate:,.0f} runs/s"] if self.rate else [])
        stats += [f"${status.dollars:.2f}"] if status.dollars is not None else []
        stats += [f"{status.tokens:,} tokens"] if status.tokens is not None else []
        return status.detail or (", ".join(stats) if status.lines.total else "")


class ProgressDisplay(MessagePrinter):
    def __init__(self) -> None:
        super().__init__()
        self._live = Live(
            console=self._console, transient=True, auto_refresh=False, redirect_stdout=sys.stdout.isatty()
        )
        self._rows: dict[str, Row] = {}
        self._footer = ""
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        if self._console.is_interactive:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def show(self, status: Status) -> None:
        with self._lock:
            row = self._rows.setdefault(status.task, Row(status))
            row.update(status)
            if self._live.is_started:
                self._draw()
            elif row.stats and time.monotonic() - row.printed_at > PLAIN_INTERVAL:
                row.printed_at = time.monotonic()
                self.say(f"{status.task}: {status.phase}: {row.stats}")

    def drop(self, task: str, footer: str) -> None:
        """Removes a finished task from the table."""
        with self._lock:
            self._rows.pop(task, None)
            self._footer = footer
            if self._live.is_started:
                self._draw()

    def _draw(self) -> None:
        table = Table.grid(padding=(0, 1))
        for task, row in self._rows.items():
            bar = ProgressBar(1, row.status.done or 0, width=12, pulse=row.status.done is None)
            table.add_row(Text(printable(task), "bold"), Text(row.status.phase), bar, Text(row.stats))
        self._live.update(Group(table, Text(self._footer)) if self._footer else table, refresh=True)
