"""Runs one task, in this process or on a cluster."""

from pathlib import Path
from typing import Any

from fuzzgen.campaign.assignment import Assignment
from fuzzgen.campaign.batch import run_batch
from fuzzgen.campaign.progress import Watcher
from fuzzgen.campaign.result import RunResult
from fuzzgen.campaign.run import carry_out
from fuzzgen.campaign.settings import Settings, parse_settings
from fuzzgen.errors import FuzzgenError
from fuzzgen.task import Task, load_task


def run(task: Path | str, *, watcher: Watcher | None = None, **settings: Any) -> RunResult:
    """Makes a task's suite. `settings` are the flags of `fuzzgen run`, such as `time="90s"` and `examples=False`."""
    return run_task(load_task(Path(task)), parse_settings(**settings), watcher or Watcher())


def run_task(task: Task, settings: Settings, watcher: Watcher, harmless: bool = False) -> RunResult:
    if not settings.cluster:
        return carry_out(Assignment.of(task, settings), watcher, harmless)
    outcomes: list[RunResult | FuzzgenError] = []
    run_batch([task], settings, watcher, lambda _, outcome: outcomes.append(outcome))
    if not outcomes:
        raise KeyboardInterrupt
    if isinstance(outcomes[0], FuzzgenError):
        raise outcomes[0]
    return outcomes[0]
