"""Runs a batch on Dask distributed. Dask schedules each task, and reschedules it if its worker dies.

Workers send messages to one queue, and wait for the reply to each. So a case is reported, and a model is called, only
after the coordinator has stored the case or the cost.
"""

import time
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

from distributed import Client, Future, KilledWorker, Queue

from fuzzgen.batch.child import Directive, TaskOutcome
from fuzzgen.batch.coordinator import Coordinator
from fuzzgen.batch.messages import (
    ProgressUpdate,
    Receiver,
    TaskFinished,
    TaskPayload,
    TaskStarted,
    WorkerMessage,
    send_message,
)
from fuzzgen.batch.proxy import TaskProxy
from fuzzgen.batch.remote import run_remote_task
from fuzzgen.batch.versions import check_cluster, check_machine
from fuzzgen.errors import FuzzgenError, InputError
from fuzzgen.task import Task

CONNECTING_SECONDS = 10
POLL_SECONDS = 0.1  # how often the futures are checked while no message arrives
WAITING_NOTICE_SECONDS = 5.0  # a free worker begins a task sooner than this
MAX_SILENT_RESUBMISSIONS = 3  # ends a batch whose workers all die before they send a message, and are restarted


def run_on_cluster(coordinator: Coordinator) -> None:
    with (
        _connect(str(coordinator.settings.cluster)) as client,
        closing(Queue(f"fuzzgen-{uuid.uuid4().hex}", client)) as inbox,
        closing(Receiver(inbox)) as messages,
        closing(Dispatcher(coordinator, client, inbox.name)) as dispatcher,
    ):
        for task in coordinator.tasks:
            with coordinator.isolate_errors(task):
                dispatcher.submit(task)
        notice = WaitingNotice(coordinator, client)
        while dispatcher.poll():
            if message := messages.receive(POLL_SECONDS):
                dispatcher.dispatch(message)
                notice.reset()
            else:
                notice.show_if_due(dispatcher.is_waiting)


@contextmanager
def _connect(address: str) -> Iterator[Client]:
    try:
        client = Client(address, timeout=CONNECTING_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        advice = "Give the address that `dask scheduler` printed, such as tcp://10.0.0.5:8786, and check any TLS files"
        raise InputError(f"--cluster {address}: cannot reach a Dask scheduler: {error}. {advice}") from error
    with client:
        try:
            check_cluster(client)
            yield client
        except OSError as error:
            advice = "Every case that was reported is stored, so run again to resume"
            raise FuzzgenError(f"--cluster {address}: the scheduler has gone: {error}. {advice}") from error


class WaitingNotice:
    """Tells the user why no worker has sent a message for some time, once for each cause."""

    def __init__(self, coordinator: Coordinator, client: Client) -> None:
        self._coordinator = coordinator
        self._client = client
        self._said = ""
        self._due = time.monotonic() + (WAITING_NOTICE_SECONDS if client.nthreads() else 0)

    def reset(self) -> None:
        self._due = time.monotonic() + WAITING_NOTICE_SECONDS
        self._said = ""

    def show_if_due(self, no_task_has_begun: bool) -> None:
        if time.monotonic() < self._due:
            return
        self._due = time.monotonic() + WAITING_NOTICE_SECONDS
        address = self._coordinator.settings.cluster
        if not self._client.nthreads():
            self._say(f"waiting for a worker to join the scheduler at {address}")
        elif no_task_has_begun:
            self._say(f"waiting for a worker of the scheduler at {address} to be free")

    def _say(self, notice: str) -> None:
        if notice != self._said:
            self._coordinator.watcher.say(notice)
        self._said = notice


@dataclass
class Submission:
    """A task that has been given to Dask, and has not ended."""

    task: Task
    future: "Future[None]"
    attempts: int = 0  # how often a worker has begun it
    silent_resubmissions: int = 0  # how often it was submitted again since any worker last began a task


class Dispatcher:
    """Handles the workers' messages. Only running tasks have a proxy, so open files do not grow with the batch."""

    def __init__(self, coordinator: Coordinator, client: Client, inbox: str) -> None:
        self._coordinator = coordinator
        self._client = client
        self._inbox = inbox
        self._pending: dict[str, Submission] = {}
        self._proxies: dict[str, TaskProxy] = {}
        self._finishing: list[Future[None]] = []  # futures of ended tasks whose workers are still cleaning up

    @property
    def is_waiting(self) -> bool:
        """Whether tasks remain, and none has begun."""
        return bool(self._pending) and not self._proxies

    def close(self) -> None:
        for proxy in self._proxies.values():
            proxy.close()

    def submit(self, task: Task) -> None:
        with closing(self._open_proxy(task)) as proxy:
            result = proxy.cached_result(self._coordinator.request(task))
        if result:
            self._coordinator.end(task, result)
        else:
            self._pending[task.name] = Submission(task, self._schedule(task))

    def poll(self) -> bool:
        """Returns whether work remains.

        It first handles the tasks that Dask has given up on and, after Ctrl-C, ends those that have not started.
        """
        directive = self._coordinator.directive
        for name, submission in list(self._pending.items()):
            if submission.future.done():
                self._resubmit_or_end(submission)
            elif directive is not Directive.CONTINUE and name not in self._proxies:
                self._end(submission.task, None)
                submission.future.cancel()
        self._finishing = [future for future in self._finishing if not future.done()]
        return bool(self._pending or self._finishing) and directive is not Directive.ABANDON

    def dispatch(self, message: WorkerMessage) -> None:
        reply: TaskPayload | Directive = Directive.ABANDON
        if message.task in self._pending:
            task = self._pending[message.task].task
            try:
                reply = self._reply(task, message)
            except (FuzzgenError, OSError) as error:
                self._end(task, error if isinstance(error, FuzzgenError) else FuzzgenError(str(error)))
        with closing(Queue(message.reply_to, self._client)) as replies:
            send_message(replies, reply)

    def _schedule(self, task: Task) -> "Future[None]":
        key = f"{task.name}-{uuid.uuid4().hex}"
        future: Future[None] = self._client.submit(run_remote_task, self._inbox, task.name, key=key)
        return future

    def _resubmit_or_end(self, submission: Submission) -> None:
        """Handles a task that Dask has given up on.

        Dask blames a worker's death on every task that was assigned to it, even one that was waiting for its turn.
        Here only the attempts that began count against Dask's limit.
        """
        error = "it was cancelled" if submission.future.cancelled() else submission.future.exception()
        if not isinstance(error, KilledWorker):
            self._fail(submission.task, str(error))
        elif submission.attempts > error.allowed_failures:
            self._fail(submission.task, "every worker that began it died")
        elif submission.silent_resubmissions >= MAX_SILENT_RESUBMISSIONS:
            self._fail(submission.task, "workers keep dying before they begin any task, so see their logs")
        elif self._coordinator.directive is not Directive.CONTINUE:
            self._end(submission.task, None)
        else:
            submission.silent_resubmissions += 1
            submission.future = self._schedule(submission.task)

    def _count_attempt(self, task: Task) -> None:
        self._pending[task.name].attempts += 1
        for submission in self._pending.values():
            submission.silent_resubmissions = 0

    def _reply(self, task: Task, message: WorkerMessage) -> TaskPayload | Directive:
        coordinator = self._coordinator
        proxy = self._proxies.get(task.name)
        match message.body:
            case TaskStarted(worker, theirs):
                check_machine(f"the worker {worker}", theirs)
                self._count_attempt(task)
                if request := coordinator.begin(task):
                    coordinator.handle_event(
                        task, f"{'its worker was lost, so it goes on' if proxy else 'begins'} at {worker}"
                    )
                    proxy = proxy or self._open_proxy(task)
                    self._proxies[task.name] = proxy
                    proxy.attempt = message.reply_to
                    return proxy.payload(request)
                self._end(task, None)
            case ProgressUpdate() as progress if proxy and proxy.attempt == message.reply_to:
                proxy.store(progress)
                return coordinator.handle_event(task, progress.event)
            case TaskFinished() as finished if proxy and proxy.attempt == message.reply_to:
                self._end(task, proxy.receive(finished, coordinator.request(task)))
        return Directive.ABANDON

    def _fail(self, task: Task, cause: str) -> None:
        advice = "Its cases are stored, so run again to resume"
        self._end(task, FuzzgenError(f"the cluster could not finish it: {cause}. {advice}"))

    def _open_proxy(self, task: Task) -> TaskProxy:
        coordinator = self._coordinator
        return TaskProxy(task, coordinator.settings.out, lambda text: coordinator.watcher.say(f"{task.name}: {text}"))

    def _end(self, task: Task, outcome: TaskOutcome | None) -> None:
        self._finishing.append(self._pending.pop(task.name).future)
        if proxy := self._proxies.pop(task.name, None):
            proxy.close()
        self._coordinator.end(task, outcome)
