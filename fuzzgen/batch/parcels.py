"""What travels between the coordinator and a worker, which share no file system."""

import io
import pickle
import tarfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from distributed import Queue

from fuzzgen.batch.child import Event, Outcome
from fuzzgen.corpus.mirror import Changes
from fuzzgen.fuzzer.request import CampaignRequest


@dataclass(frozen=True)
class Hello:
    """A worker has taken a task up, for the first time or after another has died."""

    worker: str
    version: str


@dataclass(frozen=True)
class Parcel:
    """The answer to a `Hello`."""

    request: CampaignRequest
    corpus: Changes
    files: bytes  # of the task's folder: the snapshot of a source that only the coordinator can read
    source: str | None = None  # where among them the user's folder is
    outward_links: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Progress:
    """An event, with all that was stored before it. The answer is an `Order`."""

    event: Event
    corpus: Changes
    exchanges: bytes  # what the log of the model's calls has gained


@dataclass(frozen=True)
class Delivery:
    outcome: Outcome | None
    progress: Progress
    folder: Path  # the task's, on the worker
    files: bytes  # of that folder


@dataclass(frozen=True)
class Letter:
    task: str
    reply_to: str  # a queue that is this attempt's own
    body: Hello | Progress | Delivery


def post(queue: Queue, value: object) -> None:
    queue.put(pickle.dumps(value))


def collect(queue: Queue, seconds: float | None = None) -> Any:
    """Raises TimeoutError. Dask runs whatever its clients and workers pickle, so this trusts them no further."""
    return pickle.loads(queue.get(timeout=seconds))


def pack(root: Path, paths: Iterable[Path]) -> bytes:
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz", compresslevel=1) as archive:
        for path in paths:
            archive.add(path, path.relative_to(root))
    return buffer.getvalue()


def unpack(files: bytes, root: Path) -> None:
    root.mkdir(parents=True, exist_ok=True)
    with tarfile.open(fileobj=io.BytesIO(files)) as archive:
        archive.extractall(root, filter="data")
