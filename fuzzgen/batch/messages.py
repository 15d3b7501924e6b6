"""The messages between the coordinator and a worker, which share no file system."""

import pickle
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from distributed import Queue

from fuzzgen.batch.child import TaskEvent, TaskOutcome
from fuzzgen.batch.versions import Versions
from fuzzgen.corpus.mirror import Changes
from fuzzgen.fuzzer.request import CampaignRequest


@dataclass(frozen=True)
class TaskStarted:
    """Says that a worker has started a task, either for the first time or after another worker died."""

    worker: str
    versions: Versions


@dataclass(frozen=True)
class TaskPayload:
    """Everything that a worker needs to run a task. It is the reply to `TaskStarted`."""

    request: CampaignRequest
    corpus: Changes
    # An archive from the task's folder: the snapshot of a source that only the coordinator can read.
    files: bytes
    source: str | None = None  # the path of the user's source folder within that archive


@dataclass(frozen=True)
class ProgressUpdate:
    """An event, with everything that was stored before it. The reply is a `Directive`."""

    event: TaskEvent
    corpus: Changes
    exchanges: bytes  # the new part of the log of model calls


@dataclass(frozen=True)
class TaskFinished:
    """A worker's last message for a task, with its outcome and output files."""

    outcome: TaskOutcome | None
    progress: ProgressUpdate
    folder: Path  # the task's folder on the worker
    files: bytes  # an archive of the output files in that folder


@dataclass(frozen=True)
class WorkerMessage:
    task: str
    reply_to: str  # the name of a queue that only this attempt uses
    body: TaskStarted | ProgressUpdate | TaskFinished


def send_message(queue: Queue, value: object) -> None:
    queue.put(pickle.dumps(value))


class Receiver:
    """Receives the values of a queue that has no other reader.

    A thread waits for each value with no timeout, because the scheduler logs an error for every wait that times out.
    Unpickling adds no risk, because Dask already runs whatever its clients and workers pickle.
    """

    def __init__(self, queue: Queue) -> None:
        self._queue = queue
        self._reader = ThreadPoolExecutor(1)
        self._next: Future[bytes] | None = None

    def receive(self, seconds: float) -> Any:
        """Returns the next value, or None if there is none within `seconds`."""
        self._next = self._next or self._reader.submit(self._queue.get)
        if not wait([self._next], seconds).done:
            return None
        value = pickle.loads(self._next.result())
        self._next = None
        return value

    def close(self) -> None:
        self._reader.shutdown(wait=False)
        if self._next and not self._next.done():
            send_message(self._queue, None)  # wakes the reader thread
            wait([self._next])
