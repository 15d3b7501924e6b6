"""Implements `run` for several tasks, with one progress table while they run and a summary at the end."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from fuzzgen.batch import TaskOutcome, run_batch
from fuzzgen.cli.display import ProgressDisplay
from fuzzgen.cli.results import batch_summary, print_json
from fuzzgen.errors import FuzzgenError, InputError
from fuzzgen.fuzzer.result import RunResult
from fuzzgen.fuzzer.settings import Settings
from fuzzgen.report import write_index
from fuzzgen.task import Task, load_task


def task_files(paths: Sequence[Path]) -> Iterator[Path]:
    """Yields the task files, expanding each folder to the task files in it."""
    for path in paths:
        found = (
            sorted(file for file in path.glob("*.toml") if not file.name.startswith(".")) if path.is_dir() else [path]
        )
        if not found:
            raise InputError(f"{path} holds no task file (*.toml): `fuzzgen init SOURCE` writes one")
        yield from found


def run_all(files: Sequence[Path], settings: Settings, as_json: bool) -> int:
    """Runs the tasks as a batch, and returns the exit status."""
    tasks: list[Task] = []
    results: list[RunResult] = []
    failures: dict[str, FuzzgenError] = {}

    def record_outcome(name: str, outcome: TaskOutcome) -> None:
        if isinstance(outcome, FuzzgenError):
            failures[name] = outcome
            display.say(f"fuzzgen: {name}: {outcome}")
        else:
            results.append(replace(outcome, history=()))
            display.say(f"{name}: {outcome.tests:,} tests cover {outcome.lines} of the lines")
            if as_json:
                print_json(outcome.as_json())
        display.drop(name, footer=f"{len(results)} of {len(files)} tasks done, {len(failures)} failed")

    with ProgressDisplay() as display:
        for file in files:
            try:
                tasks.append(load_task(file))
            except InputError as error:
                record_outcome(file.name, error)
        if tasks:
            run_batch(tasks, settings, display, lambda task, outcome: record_outcome(task.name, outcome))
    errors = {name: str(error) for name, error in failures.items()}
    unfinished = len(files) - len(results) - len(failures)
    index = write_index(settings.out.absolute(), errors) if settings.out.is_dir() else None
    print(batch_summary(results, errors, unfinished, index), file=sys.stderr if as_json else sys.stdout)
    return max([bool(unfinished), *(error.exit_status for error in failures.values())])
