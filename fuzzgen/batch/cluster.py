"""A batch on Dask distributed. Dask places each task, and places it again if its worker dies.

Workers write to one queue, and wait for the answer to each letter. So a case is reported, and a model is called, only
once the coordinator has stored the case or the cost.
"""

import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, contextmanager
from importlib.metadata import version

from distributed import Client, Future, KilledWorker, Queue

from fuzzgen.batch.child import Order, Outcome
from fuzzgen.batch.coordinator import Coordinator
from fuzzgen.batch.parcels import Delivery, Hello, Letter, Parcel, Progress, collect, post
from fuzzgen.batch.proxy import Proxy
from fuzzgen.batch.remote import work
from fuzzgen.errors import FuzzgenError, InputError
from fuzzgen.task import Task

CONNECTING_SECONDS = 10
GLANCE_SECONDS = 0.1  # between looks at the futures, when no letter comes
SAME_EVERYWHERE = ("fuzzgen", "distributed")


def run_on_cluster(coordinator: Coordinator) -> None:
    address = str(coordinator.settings.cluster)
    with _connected(address) as client, closing(Queue(f"fuzzgen-{uuid.uuid4().hex}", client)) as inbox:
        if not client.nthreads():
            coordinator.watcher.say(f"waiting for a worker to join the scheduler at {address}")
        with closing(Switchboard(coordinator, client)) as switchboard:
            for task in coordinator.tasks:
                with coordinator.attending(task):
                    switchboard.submit(task, inbox)
            _answer_letters(switchboard, inbox)


def _answer_letters(switchboard: "Switchboard", inbox: Queue) -> None:
    """A thread waits for each without a limit, as the scheduler logs an error for every wait that times out."""
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(collect, inbox)
        try:
            while switchboard.is_busy():
                if wait([coming], GLANCE_SECONDS).done:
                    switchboard.answer(coming.result())
                    coming = reader.submit(collect, inbox)
        finally:
            if not coming.done():
                post(inbox, None)  # ends the wait


@contextmanager
def _connected(address: str) -> Iterator[Client]:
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
    def installed(package: str) -> str | None:  # being local, this travels whole, to machines that lack fuzzgen too
        from importlib import metadata

        return next((found.version for found in metadata.distributions(name=package)), None)

    for package in SAME_EVERYWHERE:
        found = {"the scheduler": client.run_on_scheduler(installed, package)}
        found |= {f"the worker {address}": theirs for address, theirs in client.run(installed, package).items()}
        for place, theirs in found.items():
            _require_version(package, place, theirs)


def _require_version(package: str, place: str, theirs: str | None) -> None:
    if theirs != (ours := version(package)):
        has = f"{package} {theirs}" if theirs else f"no {package}"
        raise InputError(f"{place} has {has}, and this machine has {ours}: install {package}=={ours} there")


class Switchboard:
    """Answers the workers. Only a task that is under way has a proxy, so open files do not grow with the batch."""

    def __init__(self, coordinator: Coordinator, client: Client) -> None:
        self._coordinator, self._client = coordinator, client
        self._open: dict[str, tuple[Task, Future[None]]] = {}
        self._proxies: dict[str, Proxy] = {}
        self._leaving: list[Future[None]] = []  # of tasks that have ended, until their workers have cleared up

    def close(self) -> None:
        for proxy in self._proxies.values():
            proxy.close()

    def submit(self, task: Task, inbox: Queue) -> None:
        with closing(Proxy(task, self._coordinator.settings.out)) as proxy:
            result = proxy.earlier_result(self._coordinator.request(task))
        if result:
            self._coordinator.end(task, result)
        else:
            key = f"{task.name}-{uuid.uuid4().hex}"
            self._open[task.name] = task, self._client.submit(work, inbox.name, task.name, key=key)

    def is_busy(self) -> bool:
        """Ends the tasks that Dask has given up, and after Ctrl-C those that have not begun."""
        order = self._coordinator.order
        for name, (task, future) in list(self._open.items()):
            if future.done():
                self._end(task, _failure(future))
            elif order is not Order.GO_ON and name not in self._proxies:
                self._end(task, None)
                future.cancel()
        self._leaving = [future for future in self._leaving if not future.done()]
        return bool(self._open or self._leaving) and order is not Order.ABANDON

    def answer(self, letter: Letter) -> None:
        reply: Parcel | Order = Order.ABANDON
        if letter.task in self._open:
            task, _ = self._open[letter.task]
            try:
                reply = self._reply(task, letter)
            except (FuzzgenError, OSError) as error:
                self._end(task, error if isinstance(error, FuzzgenError) else FuzzgenError(str(error)))
        with closing(Queue(letter.reply_to, self._client)) as replies:
            post(replies, reply)

    def _reply(self, task: Task, letter: Letter) -> Parcel | Order:
        coordinator, proxy = self._coordinator, self._proxies.get(task.name)
        match letter.body:
            case Hello(worker, theirs):
                _require_version("fuzzgen", f"the worker {worker}", theirs)
                if request := coordinator.begin(task):
                    coordinator.hear(task, f"{'its worker was lost, so it goes on' if proxy else 'begins'} at {worker}")
                    proxy = self._proxies[task.name] = proxy or Proxy(task, coordinator.settings.out)
                    proxy.attempt = letter.reply_to
                    return proxy.parcel(request)
                self._end(task, None)
            case Progress() as progress if proxy and proxy.attempt == letter.reply_to:
                proxy.store(progress)
                return coordinator.hear(task, progress.event)
            case Delivery() as delivery if proxy and proxy.attempt == letter.reply_to:
                self._end(task, proxy.receive(delivery, coordinator.request(task)))
        return Order.ABANDON

    def _end(self, task: Task, outcome: Outcome | None) -> None:
        self._leaving.append(self._open.pop(task.name)[1])
        if proxy := self._proxies.pop(task.name, None):
            proxy.close()
        self._coordinator.end(task, outcome)


def _failure(future: "Future[None]") -> FuzzgenError:
    error = "it was cancelled" if future.cancelled() else future.exception()
    if isinstance(error, KilledWorker):
        error = "several workers died while they ran it"
    return FuzzgenError(f"the cluster could not finish it: {error}. Its cases are stored, so run again to resume")
