"""Runs one task on a Dask worker."""

import time
import uuid
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from distributed import Queue, get_worker

from fuzzgen.batch.archives import pack, unpack
from fuzzgen.batch.child import Directive, TaskEvent, supervise
from fuzzgen.batch.core_share import cores_per_task
from fuzzgen.batch.messages import (
    ProgressUpdate,
    Receiver,
    TaskFinished,
    TaskPayload,
    TaskStarted,
    WorkerMessage,
    send_message,
)
from fuzzgen.batch.versions import local_versions
from fuzzgen.build import cache
from fuzzgen.build.sources import Snapshot
from fuzzgen.corpus import CorpusStore
from fuzzgen.corpus.mirror import Changes, Mirror
from fuzzgen.fuzzer.finish import FINDINGS_FILE, REFUSALS_FILE
from fuzzgen.fuzzer.progress import Status
from fuzzgen.fuzzer.repair import CORPUS
from fuzzgen.fuzzer.request import CampaignRequest
from fuzzgen.fuzzer.result import RunResult
from fuzzgen.proposers.agent.agent import EXCHANGES_FILE

REPLY_TIMEOUT = 300.0  # seconds without a reply, after which the coordinator is assumed to be gone
POLL_SECONDS = 0.25  # how often a task that waits for a reply checks whether it has been cancelled


def run_remote_task(inbox: str, name: str) -> None:
    """Runs the named task.

    Its data is requested from the coordinator, so a second attempt starts with what the first one found.
    """
    worker = get_worker()
    attempt = f"fuzzgen-{uuid.uuid4().hex}"
    home = Path(worker.local_directory, attempt).resolve()
    with (
        closing(Queue(inbox)) as messages,
        closing(Queue(attempt)) as reply_queue,
        closing(Receiver(reply_queue)) as replies,
    ):

        def ask(body: TaskStarted | ProgressUpdate | TaskFinished) -> Any:
            if _is_cancelled():
                return Directive.ABANDON
            send_message(messages, WorkerMessage(name, attempt, body))
            return _await_reply(replies)

        payload = ask(TaskStarted(str(worker.name), local_versions()))
        if isinstance(payload, TaskPayload):
            try:
                _run_attempt(payload, _unpack_task(payload, home), ask)
            finally:
                cache.remove(home)


def _await_reply(replies: Receiver) -> Any:
    """Returns the coordinator's reply, or `ABANDON` once the task has been cancelled."""
    deadline = time.monotonic() + REPLY_TIMEOUT
    while not _is_cancelled():
        reply = replies.receive(POLL_SECONDS)
        if reply is not None:
            return reply
        if time.monotonic() > deadline:
            raise TimeoutError(f"the coordinator did not answer for {REPLY_TIMEOUT:.0f} seconds")
    return Directive.ABANDON


def _is_cancelled() -> bool:
    """Whether Dask has cancelled this thread's task, as it does when the coordinator disconnects for any reason."""
    worker = get_worker()
    return worker.state.tasks[worker.get_current_task()].state == "cancelled"


def _unpack_task(payload: TaskPayload, home: Path) -> CampaignRequest:
    task = payload.request.task
    settings = payload.request.settings
    out = home / "out"
    unpack(payload.files, home / "sent" if payload.source else out / task.name)
    if payload.source:
        root = home / "sent" / payload.source
        Snapshot.of_tree(root).add_extras(root)
        task = task.model_copy(update={"source": task.source.model_copy(update={"path": root})})
    (out / task.name).mkdir(parents=True, exist_ok=True)
    jobs = settings.jobs if "jobs" in settings.model_fields_set else cores_per_task()
    return replace(payload.request, task=task, settings=settings.model_copy(update={"out": out, "jobs": jobs}))


def _run_attempt(
    payload: TaskPayload, request: CampaignRequest, ask: Callable[[ProgressUpdate | TaskFinished], Any]
) -> None:
    folder = request.settings.out / request.task.name
    (folder / EXCHANGES_FILE).touch()
    with closing(CorpusStore(folder / CORPUS)) as corpus, (folder / EXCHANGES_FILE).open("rb") as log:
        mirror = Mirror(corpus)
        mirror.apply(payload.corpus)

        def progress(event: TaskEvent, is_open: bool) -> ProgressUpdate:
            """Builds an update.

            Corpus changes are held back until the run has opened its corpus, because --fresh and a new build take
            effect on it only then.
            """
            return ProgressUpdate(event, mirror.changes() if is_open else Changes(), log.read())

        outcome = supervise(request, lambda event: ask(progress(event, isinstance(event, Status))))
        wanted = [folder / REFUSALS_FILE, folder / FINDINGS_FILE, *folder.glob("build/*/*.log")]
        if isinstance(outcome, RunResult):
            wanted += [outcome.suite, outcome.report.parent, outcome.gold]
        ask(TaskFinished(outcome, progress("", True), folder, pack(folder, filter(Path.exists, wanted))))
