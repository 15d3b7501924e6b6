"""What a Dask worker does with a task."""

import uuid
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from distributed import Queue, get_worker

from fuzzgen.batch.child import Event, supervise
from fuzzgen.batch.parcels import Delivery, Hello, Letter, Parcel, Progress, collect, pack, post, unpack
from fuzzgen.build import cache
from fuzzgen.corpus import CorpusStore
from fuzzgen.corpus.mirror import Changes, Mirror
from fuzzgen.fuzzer.finish import FINDINGS_FILE, REFUSALS_FILE
from fuzzgen.fuzzer.progress import Status
from fuzzgen.fuzzer.request import CampaignRequest
from fuzzgen.fuzzer.result import RunResult
from fuzzgen.fuzzer.workspace import CORPUS
from fuzzgen.proposers.agent.agent import LOG
from fuzzgen.sandbox import cores

PATIENCE = 300.0  # seconds without an answer, after which the coordinator is taken for gone


def work(inbox: str, name: str) -> None:
    """All else comes from the coordinator when it is asked, so that a second attempt gets what the first has found."""
    worker, attempt = get_worker(), f"fuzzgen-{uuid.uuid4().hex}"
    home = Path(worker.local_directory, attempt).resolve()
    with closing(Queue(inbox)) as letters, closing(Queue(attempt)) as replies:

        def ask(body: Hello | Progress | Delivery) -> Any:
            post(letters, Letter(name, attempt, body))
            return collect(replies, PATIENCE)

        if isinstance(parcel := ask(Hello(str(worker.name), version("fuzzgen"))), Parcel):
            try:
                _attempt(parcel, _lay_out(parcel, home, max(cores() // worker.state.nthreads, 1)), ask)
            finally:
                cache.remove(home)


def _lay_out(parcel: Parcel, home: Path, jobs: int) -> CampaignRequest:
    task, settings = parcel.request.task, parcel.request.settings
    out = home / "out"
    unpack(parcel.files, home / "sent" if parcel.source else out / task.name)
    if parcel.source:
        root = home / "sent" / parcel.source
        for link, target in parcel.outward_links.items():
            (root / link).symlink_to(target)
        task = task.model_copy(update={"source": task.source.model_copy(update={"path": root})})
    (out / task.name).mkdir(parents=True, exist_ok=True)
    jobs = settings.jobs if "jobs" in settings.model_fields_set else jobs
    return replace(parcel.request, task=task, settings=settings.model_copy(update={"out": out, "jobs": jobs}))


def _attempt(parcel: Parcel, request: CampaignRequest, ask: Callable[[Progress | Delivery], Any]) -> None:
    folder = request.settings.out / request.task.name
    (folder / LOG).touch()
    with closing(CorpusStore(folder / CORPUS)) as corpus, (folder / LOG).open("rb") as log:
        mirror = Mirror(corpus)
        mirror.apply(parcel.corpus)

        def progress(event: Event, is_open: bool) -> Progress:
            """Until the run has opened its corpus, --fresh and a new build have not yet had their effect on it."""
            return Progress(event, mirror.changes() if is_open else Changes(), log.read())

        outcome = supervise(request, lambda event: ask(progress(event, isinstance(event, Status))))
        wanted = [folder / REFUSALS_FILE, folder / FINDINGS_FILE, *folder.glob("build/*/*.log")]
        wanted += [outcome.suite, outcome.report.parent, outcome.gold] if isinstance(outcome, RunResult) else []
        ask(Delivery(outcome, progress("", True), folder, pack(folder, filter(Path.exists, wanted))))
