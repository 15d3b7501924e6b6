"""Many tasks at once, each in a process of its own, on this machine or on a Dask cluster."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec

from fuzzgen.batch.child import Outcome, supervise
from fuzzgen.batch.coordinator import Coordinator
from fuzzgen.errors import InputError
from fuzzgen.fuzzer.campaign import connect_model
from fuzzgen.fuzzer.progress import Watcher
from fuzzgen.fuzzer.settings import Settings
from fuzzgen.task import Task

__all__ = ["Outcome", "run_batch"]


def run_batch(
    tasks: Sequence[Task], settings: Settings, watcher: Watcher, on_end: Callable[[Task, Outcome], None]
) -> None:
    """Calls `on_end` for each task, one at a time. After Ctrl-C, those under way freeze and no other begins."""
    coordinator = Coordinator(tasks, settings, watcher, on_end)
    with ThreadPoolExecutor(1) as pool:  # so that Ctrl-C, which strikes this thread, tears no exchange in two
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
    connect_model(settings)  # so that a bad key is reported once

    def attend(place: int, task: Task) -> None:
        jobs = settings.jobs // slots + (place < settings.jobs % slots)
        with coordinator.attending(task):
            if request := coordinator.begin(task, jobs=jobs):
                coordinator.end(task, supervise(request, lambda event: coordinator.hear(task, event)))

    with ThreadPoolExecutor(slots) as pool:
        list(pool.map(attend, range(len(tasks)), tasks))


def _on_cluster(coordinator: Coordinator) -> None:
    if not find_spec("distributed"):
        raise InputError("--cluster needs Dask: pip install 'fuzzgen[cluster]'")
    from fuzzgen.batch.cluster import run_on_cluster

    run_on_cluster(coordinator)
