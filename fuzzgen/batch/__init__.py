"""Runs many tasks at once, each in its own process, on this machine or on a Dask cluster."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec

from fuzzgen.batch.child import TaskOutcome, supervise
from fuzzgen.batch.coordinator import Coordinator
from fuzzgen.errors import InputError
from fuzzgen.fuzzer.campaign import connect_model
from fuzzgen.fuzzer.progress import Watcher
from fuzzgen.fuzzer.settings import Settings
from fuzzgen.task import Task

__all__ = ["TaskOutcome", "run_batch"]


def run_batch(
    tasks: Sequence[Task], settings: Settings, watcher: Watcher, on_end: Callable[[Task, TaskOutcome], None]
) -> None:
    """Runs the tasks, and calls `on_end` for each, one call at a time.

    After Ctrl-C, running tasks freeze their suites and no new task starts.
    """
    coordinator = Coordinator(tasks, settings, watcher, on_end)
    # Ctrl-C is raised on this thread, so it cannot split a message exchange.
    with ThreadPoolExecutor(1) as pool:
        work = pool.submit(_on_cluster if settings.cluster else _on_this_machine, coordinator)
        while not work.done():
            try:
                work.exception()
            except KeyboardInterrupt:
                coordinator.interrupt()
    work.result()


def _on_this_machine(coordinator: Coordinator) -> None:
    tasks, settings = coordinator.tasks, coordinator.settings
    slots = min(len(tasks), settings.jobs)
    connect_model(settings, Watcher())  # so that a bad key is reported once

    def run_one(position: int, task: Task) -> None:
        jobs = settings.jobs // slots
        if position < settings.jobs % slots:
            jobs += 1
        with coordinator.isolate_errors(task):
            if request := coordinator.begin(task, jobs=jobs):
                coordinator.end(task, supervise(request, lambda event: coordinator.handle_event(task, event)))

    with ThreadPoolExecutor(slots) as pool:
        list(pool.map(run_one, range(len(tasks)), tasks))


def _on_cluster(coordinator: Coordinator) -> None:
    if not find_spec("distributed"):
        raise InputError("--cluster needs Dask: pip install 'fuzzgen[cluster]'")
    from fuzzgen.batch.cluster import run_on_cluster

    run_on_cluster(coordinator)
