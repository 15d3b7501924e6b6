"""What a batch knows of its tasks, wherever they run."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from fuzzgen.batch.child import Event, Order, Outcome
from fuzzgen.batch.ledger import Ledger
from fuzzgen.errors import FuzzgenError, InputError
from fuzzgen.fuzzer.progress import Status, Watcher
from fuzzgen.fuzzer.request import CampaignRequest, corpus_parts
from fuzzgen.fuzzer.settings import Settings
from fuzzgen.task import Task


class Coordinator:
    """Safe to use from several threads."""

    def __init__(
        self, tasks: Sequence[Task], settings: Settings, watcher: Watcher, on_end: Callable[[Task, Outcome], None]
    ) -> None:
        names = [task.name for task in tasks]
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise InputError(f"two tasks are named {twice}, and would share a folder: rename one")
        self.tasks, self.settings, self.watcher, self.order = tasks, settings, watcher, Order.GO_ON
        self._ledger, self._on_end, self._lock = Ledger(names, settings), on_end, threading.Lock()
        self._divided = {path for path in settings.corpus if corpus_parts(path, names)}

    def interrupt(self) -> None:
        self.order = Order.FREEZE if self.order is Order.GO_ON else Order.ABANDON
        if self.order is Order.FREEZE:
            self.watcher.say("interrupted: finishing the tasks that have begun. Press Ctrl-C again to leave them")

    def request(self, task: Task, **changes: object) -> CampaignRequest:
        """A task may be new, and have no part in a folder of corpora."""
        corpus = [path for path in self.settings.corpus if path not in self._divided or corpus_parts(path, [task.name])]
        return CampaignRequest.of(task, self.settings.model_copy(update={"corpus": tuple(corpus), **changes}))

    def begin(self, task: Task, **changes: object) -> CampaignRequest | None:
        """None once the batch has been interrupted."""
        if self.order is not Order.GO_ON:
            return None
        with self._lock:
            cost_limit = self._ledger.grant(task.name)
        self.watcher.show(Status.starting(task.name))
        return replace(self.request(task, **changes), cost_limit=cost_limit)

    def hear(self, task: Task, event: Event) -> Order:
        if isinstance(event, Status):
            self.watcher.show(event)
        elif event:
            self.watcher.say(f"{task.name}: {event}")
        return self.order

    def end(self, task: Task, outcome: Outcome | None) -> None:
        """None stands for a task that was interrupted before it had a suite."""
        with self._lock:
            self._ledger.settle(task.name)
            if outcome:
                self._on_end(task, outcome)

    @contextmanager
    def attending(self, task: Task) -> Iterator[None]:
        """An error inside ends this task, and no other."""
        try:
            yield
        except FuzzgenError as error:
            self.end(task, error)
        except OSError as error:
            self.end(task, FuzzgenError(str(error)))
