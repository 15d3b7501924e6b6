"""Tracks the tasks of a batch, whether they run on this machine or on a cluster."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from fuzzgen.batch.child import Directive, TaskEvent, TaskOutcome
from fuzzgen.batch.cost_allocator import CostAllocator
from fuzzgen.errors import FuzzgenError, InputError
from fuzzgen.fuzzer.progress import Status, Watcher
from fuzzgen.fuzzer.request import CampaignRequest, corpus_parts
from fuzzgen.fuzzer.settings import Settings
from fuzzgen.task import Task


class Coordinator:
    """Starts and ends tasks, relays their events, and shares out the total budget. Thread-safe."""

    def __init__(
        self, tasks: Sequence[Task], settings: Settings, watcher: Watcher, on_end: Callable[[Task, TaskOutcome], None]
    ) -> None:
        names = [task.name for task in tasks]
        duplicate = next((name for name in names if names.count(name) > 1), None)
        if duplicate:
            raise InputError(f"two tasks are named {duplicate}, and would share a folder: rename one")
        self.tasks = tasks
        self.settings = settings
        self.watcher = watcher
        self.directive = Directive.CONTINUE
        self._allocator = CostAllocator(names, settings)
        self._on_end = on_end
        self._lock = threading.Lock()
        self._per_task_corpora = {path for path in settings.corpus if corpus_parts(path, names)}

    def interrupt(self) -> None:
        self.directive = Directive.FREEZE if self.directive is Directive.CONTINUE else Directive.ABANDON
        if self.directive is Directive.FREEZE:
            self.watcher.say("interrupted: finishing the tasks that have begun. Press Ctrl-C again to leave them")

    def request(self, task: Task, **changes: object) -> CampaignRequest:
        """Builds a task's request.

        A folder of corpora is left out if it has no part for this task, which may be new.
        """
        corpus = [
            path
            for path in self.settings.corpus
            if path not in self._per_task_corpora or corpus_parts(path, [task.name])
        ]
        return CampaignRequest.of(task, self.settings.model_copy(update={"corpus": tuple(corpus), **changes}))

    def begin(self, task: Task, **changes: object) -> CampaignRequest | None:
        """Grants the task its budget and returns its request. Returns None if the batch has been interrupted."""
        if self.directive is not Directive.CONTINUE:
            return None
        with self._lock:
            cost_limit = self._allocator.grant(task.name)
        self.watcher.show(Status.starting(task.name))
        return replace(self.request(task, **changes), cost_limit=cost_limit)

    def handle_event(self, task: Task, event: TaskEvent) -> Directive:
        if isinstance(event, Status):
            self.watcher.show(event)
        elif event:
            self.watcher.say(f"{task.name}: {event}")
        return self.directive

    def end(self, task: Task, outcome: TaskOutcome | None) -> None:
        """Records the end of a task. `outcome` is None if the task was interrupted before it had a suite."""
        with self._lock:
            self._allocator.settle(task.name)
            if outcome:
                self._on_end(task, outcome)

    @contextmanager
    def isolate_errors(self, task: Task) -> Iterator[None]:
        """Ends this task, and no other, if the block raises an error."""
        try:
            yield
        except FuzzgenError as error:
            self.end(task, error)
        except OSError as error:
            self.end(task, FuzzgenError(str(error)))
