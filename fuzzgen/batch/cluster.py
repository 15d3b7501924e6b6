"""Runs a batch on Dask distributed. Dask schedules each task, and reschedules it if its worker dies.

Workers send messages to one queue, and wait for the reply to each. So a case is reported, and a model is called, only
after the coordinator has stored the case or the cost.
"""

import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, contextmanager
from importlib.metadata import version

from distributed import Client, Future, KilledWorker, Queue

from fuzzgen.batch.child import Directive, TaskOutcome
from fuzzgen.batch.coordinator import Coordinator
from fuzzgen.batch.messages import (
    ProgressUpdate,
    TaskFinished,
    TaskPayload,
    TaskStarted,
    WorkerMessage,
    receive_message,
    send_message,
)
from fuzzgen.batch.proxy import TaskProxy
from fuzzgen.batch.remote import run_remote_task
from fuzzgen.errors import FuzzgenError, InputError
from fuzzgen.task import Task

CONNECTING_SECONDS = 10
POLL_SECONDS = 0.1  # how often the futures are checked while no message arrives
VERSION_CHECKED_PACKAGES = ("fuzzgen", "distributed")


def run_on_cluster(coordinator: Coordinator) -> None:
    address = str(coordinator.settings.cluster)
    with _connect(address) as client, closing(Queue(f"fuzzgen-{uuid.uuid4().hex}", client)) as inbox:
        if not client.nthreads():
            coordinator.watcher.say(f"waiting for a worker to join the scheduler at {address}")
        with closing(Dispatcher(coordinator, client)) as dispatcher:
            for task in coordinator.tasks:
                with coordinator.isolate_errors(task):
                    dispatcher.submit(task, inbox)
            _dispatch_messages(dispatcher, inbox)


def _dispatch_messages(dispatcher: "Dispatcher", inbox: Queue) -> None:
    """Dispatches messages until all tasks have ended.

    A thread waits for each message with no timeout, because the scheduler logs an error for every wait that times out.
    """
    with ThreadPoolExecutor(1) as reader:
        next_message = reader.submit(receive_message, inbox)
        try:
            while dispatcher.poll():
                if wait([next_message], POLL_SECONDS).done:
                    dispatcher.dispatch(next_message.result())
                    next_message = reader.submit(receive_message, inbox)
        finally:
            if not next_message.done():
                send_message(inbox, None)  # wakes the reader thread


@contextmanager
def _connect(address: str) -> Iterator[Client]:
    try:
        client = Client(address, timeout=CONNECTING_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        advice = "Give the address that `dask scheduler` printed, such as tcp://10.0.0.5:8786, and check any TLS files"
        raise InputError(f"--cluster {address}: cannot reach a Dask scheduler: {error}. {advice}") from error
    with client:
        _require_same_versions(client)
        try:
            yield client
        except OSError as error:
            advice = "Every case that was reported is stored, so run again to resume"
            raise FuzzgenError(f"--cluster {address}: the scheduler has gone: {error}. {advice}") from error


def _require_same_versions(client: Client) -> None:
    # A local function is pickled by value, so this also runs on machines that lack fuzzgen.
    def installed(package: str) -> str | None:
        from importlib import metadata

        return next((found.version for found in metadata.distributions(name=package)), None)

    for package in VERSION_CHECKED_PACKAGES:
        found = {"the scheduler": client.run_on_scheduler(installed, package)}
        found |= {f"the worker {address}": theirs for address, theirs in client.run(installed, package).items()}
        for machine, theirs in found.items():
            _require_version(package, machine, theirs)


def _require_version(package: str, machine: str, theirs: str | None) -> None:
    ours = version(package)
    if theirs != ours:
        has = f"{package} {theirs}" if theirs else f"no {package}"
        raise InputError(f"{machine} has {has}, and this machine has {ours}: install {package}=={ours} there")


class Dispatcher:
    """Handles the workers' messages. Only running tasks have a proxy, so open files do not grow with the batch."""

    def __init__(self, coordinator: Coordinator, client: Client) -> None:
        self._coordinator = coordinator
        self._client = client
        self._pending: dict[str, tuple[Task, Future[None]]] = {}
        self._proxies: dict[str, TaskProxy] = {}
        self._finishing: list[Future[None]] = []  # futures of ended tasks whose workers are still cleaning up

    def close(self) -> None:
        for proxy in self._proxies.values():
            proxy.close()

    def submit(self, task: Task, inbox: Queue) -> None:
        with closing(TaskProxy(task, self._coordinator.settings.out)) as proxy:
            result = proxy.cached_result(self._coordinator.request(task))
        if result:
            self._coordinator.end(task, result)
        else:
            key = f"{task.name}-{uuid.uuid4().hex}"
            self._pending[task.name] = task, self._client.submit(run_remote_task, inbox.name, task.name, key=key)

    def poll(self) -> bool:
        """Returns whether work remains.

        It first ends the tasks that Dask has given up on and, after Ctrl-C, those that have not started.
        """
        directive = self._coordinator.directive
        for name, (task, future) in list(self._pending.items()):
            if future.done():
                self._end(task, _failure(future))
            elif directive is not Directive.CONTINUE and name not in self._proxies:
                self._end(task, None)
                future.cancel()
        self._finishing = [future for future in self._finishing if not future.done()]
        return bool(self._pending or self._finishing) and directive is not Directive.ABANDON

    def dispatch(self, message: WorkerMessage) -> None:
        reply: TaskPayload | Directive = Directive.ABANDON
        if message.task in self._pending:
            task, _ = self._pending[message.task]
            try:
                reply = self._reply(task, message)
            except (FuzzgenError, OSError) as error:
                self._end(task, error if isinstance(error, FuzzgenError) else FuzzgenError(str(error)))
        with closing(Queue(message.reply_to, self._client)) as replies:
            send_message(replies, reply)

    def _reply(self, task: Task, message: WorkerMessage) -> TaskPayload | Directive:
        coordinator = self._coordinator
        proxy = self._proxies.get(task.name)
        match message.body:
            case TaskStarted(worker, theirs):
                _require_version("fuzzgen", f"the worker {worker}", theirs)
                if request := coordinator.begin(task):
                    coordinator.handle_event(
                        task, f"{'its worker was lost, so it goes on' if proxy else 'begins'} at {worker}"
                    )
                    proxy = proxy or TaskProxy(task, coordinator.settings.out)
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

    def _end(self, task: Task, outcome: TaskOutcome | None) -> None:
        self._finishing.append(self._pending.pop(task.name)[1])
        if proxy := self._proxies.pop(task.name, None):
            proxy.close()
        self._coordinator.end(task, outcome)


def _failure(future: "Future[None]") -> FuzzgenError:
    error = "it was cancelled" if future.cancelled() else future.exception()
    if isinstance(error, KilledWorker):
        error = "several workers died while they ran it"
    return FuzzgenError(f"the cluster could not finish it: {error}. Its cases are stored, so run again to resume")
