"""Progress on stderr: a live table on a terminal, with a row for each task, and plain lines anywhere else."""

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

PLAIN_INTERVAL = 5.0  # seconds between lines, with no terminal
FIRST_RATE_WINDOW, RATE_WINDOW = 0.2, 2.0


class Announcer(Watcher):
    """Tells of events, but shows no progress."""

    def __init__(self) -> None:
        self._console = Console(stderr=True, highlight=False, soft_wrap=True)

    def say(self, message: str) -> None:
        self._console.print(Text(printable(message, keep="\n")))


@dataclass
class Row:
    """A task's last status, and how fast it runs its program."""

    status: Status
    printed: float = -PLAIN_INTERVAL
    sampled: float = field(default_factory=time.monotonic)
    runs: int = 0  # when it was sampled
    rate: float = 0.0

    def update(self, status: Status) -> None:
        now, new_phase = time.monotonic(), status.phase != self.status.phase
        if not new_phase and now - self.sampled > (RATE_WINDOW if self.rate else FIRST_RATE_WINDOW):
            self.rate = max(status.runs - self.runs, 0) / (now - self.sampled)
        if new_phase or now - self.sampled > RATE_WINDOW:
            self.sampled, self.runs = now, status.runs
        self.status, self.printed = status, -PLAIN_INTERVAL if new_phase else self.printed

    @property
    def figures(self) -> str:
        status = self.status
        figures = [f"lines {status.lines.percent:.1f}%"]
        figures += [f"branches {status.branches.percent:.1f}%"] if status.branches.total else []
        figures += [f"{status.cases:,} cases"] + ([f"{self.rate:,.0f} runs/s"] if self.rate else [])
        figures += [f"${status.dollars:.2f}"] if status.dollars is not None else []
        figures += [f"{status.tokens:,} tokens"] if status.tokens is not None else []
        return status.detail or (", ".join(figures) if status.lines.total else "")


class Display(Announcer):
    def __init__(self) -> None:
        super().__init__()
        self._live = Live(
            console=self._console, transient=True, auto_refresh=False, redirect_stdout=sys.stdout.isatty()
        )
        self._rows: dict[str, Row] = {}
        self._footer, self._lock = "", threading.Lock()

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
            elif row.figures and time.monotonic() - row.printed > PLAIN_INTERVAL:
                row.printed = time.monotonic()
                self.say(f"{status.task}: {status.phase}: {row.figures}")

    def drop(self, task: str, footer: str) -> None:
        """Takes a task that has ended out of the table."""
        with self._lock:
            self._rows.pop(task, None)
            self._footer = footer
            if self._live.is_started:
                self._draw()

    def _draw(self) -> None:
        table = Table.grid(padding=(0, 1))
        for task, row in self._rows.items():
            bar = ProgressBar(1, row.status.done or 0, width=12, pulse=row.status.done is None)
            table.add_row(Text(printable(task), "bold"), Text(row.status.phase), bar, Text(row.figures))
        self._live.update(Group(table, Text(self._footer)) if self._footer else table, refresh=True)
