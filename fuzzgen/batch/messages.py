"""The messages between the coordinator and a worker, which share no file system."""

import io
import pickle
import tarfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from distributed import Queue

from fuzzgen.batch.child import TaskEvent, TaskOutcome
from fuzzgen.corpus.mirror import Changes
from fuzzgen.fuzzer.request import CampaignRequest


@dataclass(frozen=True)
class TaskStarted:
    """Says that a worker has started a task, either for the first time or after another worker died."""

    worker: str
    version: str


@dataclass(frozen=True)
class TaskPayload:
    """Everything that a worker needs to run a task. It is the reply to `TaskStarted`."""

    request: CampaignRequest
    corpus: Changes
    # An archive from the task's folder: the snapshot of a source that only the coordinator can read.
    files: bytes
    source: str | None = None  # the path of the user's source folder within that archive
    outward_links: Mapping[str, str] = field(default_factory=dict)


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


def receive_message(queue: Queue, seconds: float | None = None) -> Any:
    """Returns the next value, or raises TimeoutError.

    Unpickling adds no risk, because Dask already runs whatever its clients and workers pickle.
    """
    return pickle.loads(queue.get(timeout=seconds))


def pack(root: Path, paths: Iterable[Path]) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz", compresslevel=1) as archive:
        for path in paths:
            archive.add(path, path.relative_to(root))
    return buffer.getvalue()


def unpack(files: bytes, root: Path) -> None:
    root.mkdir(parents=True, exist_ok=True)
    with tarfile.open(fileobj=io.BytesIO(files)) as archive:
        archive.extractall(root, filter="data")
