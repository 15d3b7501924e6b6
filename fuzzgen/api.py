"""Runs one task, in this process or on a cluster."""

from pathlib import Path
from typing import Any

from fuzzgen.batch import run_batch
from fuzzgen.errors import FuzzgenError
from fuzzgen.fuzzer.campaign import run_campaign
from fuzzgen.fuzzer.progress import Watcher
from fuzzgen.fuzzer.request import CampaignRequest
from fuzzgen.fuzzer.result import RunResult
from fuzzgen.fuzzer.settings import Settings, parse_settings
from fuzzgen.task import Task, load_task


def run(task: Path | str, *, watcher: Watcher | None = None, **settings: Any) -> RunResult:
    """Makes a task's suite. `settings` are the flags of `fuzzgen run`, such as `time="90s"` and `examples=False`."""
    return run_task(load_task(Path(task)), parse_settings(**settings), watcher or Watcher())


def run_task(task: Task, settings: Settings, watcher: Watcher, allow_missing_tools: bool = False) -> RunResult:
    if not settings.cluster:
        return run_campaign(CampaignRequest.of(task, settings), watcher, allow_missing_tools)
    outcomes: list[RunResult | FuzzgenError] = []
    run_batch([task], settings, watcher, lambda _, outcome: outcomes.append(outcome))
    if not outcomes:
        raise KeyboardInterrupt
    if isinstance(outcomes[0], FuzzgenError):
        raise outcomes[0]
    return outcomes[0]
