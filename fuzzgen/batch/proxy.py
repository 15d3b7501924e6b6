"""The coordinator's side of one task on a cluster. It keeps the task's folder as if the task were running locally."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

from pydantic import TypeAdapter

from fuzzgen.batch.archives import pack, unpack
from fuzzgen.batch.child import TaskOutcome
from fuzzgen.batch.messages import ProgressUpdate, TaskFinished, TaskPayload
from fuzzgen.build import cache
from fuzzgen.build.sources import Snapshot, require_source_outside, snapshot
from fuzzgen.case import case_id
from fuzzgen.corpus.mirror import Mirror
from fuzzgen.errors import FuzzgenError
from fuzzgen.fuzzer.budget import SPENT, StopReason
from fuzzgen.fuzzer.finish import FINDINGS_FILE, REFUSALS_FILE
from fuzzgen.fuzzer.progress import Status
from fuzzgen.fuzzer.repair import open_store
from fuzzgen.fuzzer.request import CampaignRequest
from fuzzgen.fuzzer.result import RunResult
from fuzzgen.fuzzer.workspace import claim_folder
from fuzzgen.proposers.agent.agent import EXCHANGES_FILE
from fuzzgen.report import PAGE, REPORT
from fuzzgen.suite.folder import DRAFT, MANIFEST, SUITE, read_suite
from fuzzgen.suite.install import install
from fuzzgen.suite.regression import regression_warning
from fuzzgen.task import Task

WORKER_OUTPUT = "delivered"  # the folder for files that a worker sends back: the gold binary and the build logs
CACHED_RESULT = "receipt.json"  # in that folder: the last result, and a hash of its inputs

_CACHED_RESULT_ADAPTER = TypeAdapter(tuple[str, RunResult])


class TaskProxy:
    """Mirrors a remote task in its local folder, and holds the task's lock until it is closed."""

    def __init__(self, task: Task, out: Path, say: Callable[[str], None]) -> None:
        self.task = task
        self._say = say
        self.folder = (out / task.name).resolve()
        self.attempt = ""
        self._has_begun = False
        with ExitStack() as stack:
            require_source_outside(task, self.folder)
            stack.enter_context(claim_folder(self.folder))
            self._corpus = stack.enter_context(closing(open_store(self.folder, say)))
            self._source = self._local_source()
            self.close = stack.pop_all().close

    def cached_result(self, request: CampaignRequest) -> RunResult | None:
        """Returns the last result if its inputs have not changed, so that no worker builds the task needlessly."""
        cached = self.folder / WORKER_OUTPUT / CACHED_RESULT
        if request.settings.fresh or not cached.exists() or not (self.folder / REPORT).exists():
            return None
        try:
            fingerprint, result = _CACHED_RESULT_ADAPTER.validate_json(cached.read_bytes())
            read_suite(self.folder / SUITE)
        except (ValueError, FuzzgenError):
            return None
        return result if fingerprint == self._fingerprint(request) else None

    def payload(self, request: CampaignRequest) -> TaskPayload:
        if self._has_begun:
            settings = request.settings.model_copy(update={"fresh": False})
            request = replace(request, settings=settings, spent=self._corpus.metadata.get(SPENT))
        files = pack(self.folder, [self._source.tree.parent] if self._source else [])
        payload = TaskPayload(request, Mirror(self._corpus).changes(), files)
        if not (self._source and self.task.source.path):
            return payload
        source = str(self._source.tree.relative_to(self.folder))
        return replace(payload, source=source)

    def store(self, progress: ProgressUpdate) -> None:
        Mirror(self._corpus).apply(progress.corpus)
        self._has_begun |= isinstance(progress.event, Status)
        if progress.exchanges:
            with (self.folder / EXCHANGES_FILE).open("ab") as log:
                log.write(progress.exchanges)

    def receive(self, finished: TaskFinished, request: CampaignRequest) -> TaskOutcome | None:
        """Installs the files that a worker sent back, and returns the outcome with local paths."""
        self.store(finished.progress)
        outcome = finished.outcome
        output = self.folder / WORKER_OUTPUT
        cache.remove(output)
        unpack(finished.files, output)
        for name in (REFUSALS_FILE, FINDINGS_FILE):
            if (output / name).exists():
                (output / name).replace(self.folder / name)
        if not isinstance(outcome, RunResult):
            message = str(outcome).replace(str(finished.folder / "build"), str(output / "build"))
            return outcome and type(outcome)(message.replace(str(finished.folder), str(self.folder)))
        read_suite((output / SUITE).rename(self.folder / DRAFT))
        warning = regression_warning(self.folder)
        install(self.folder)
        if warning:
            self._say(warning)
        cache.remove(self.folder / REPORT)
        page = (output / REPORT).rename(self.folder / REPORT) / PAGE
        gold = output / outcome.gold.relative_to(finished.folder)
        result = replace(outcome, suite=self.folder / SUITE, report=page, gold=gold)
        if result.stop_reason != StopReason.INTERRUPTED:
            (output / CACHED_RESULT).write_bytes(_CACHED_RESULT_ADAPTER.dump_json((self._fingerprint(request), result)))
        return result

    def _local_source(self) -> Snapshot | None:
        """Returns a snapshot of the source if it is on this machine.

        Otherwise returns None, and the worker fetches it.
        """
        source = self.task.source
        is_local = source.path or (source.git or source.url or "").startswith(("/", "file:"))
        with cache.locked(self.folder / "build", lambda: None):
            return snapshot(self.task, self.folder, lambda _: None) if is_local else None

    def _fingerprint(self, request: CampaignRequest) -> str:
        return cache.digest(
            version("fuzzgen"),
            str(self.folder),
            self.task.model_dump(mode="json"),
            self._source and self._source.digest,
            request.settings.limits,
            [request.settings.tests, request.settings.minimal],
            [(case_id(case), reason) for case, reason in request.given],
            self._corpus.keep_reasons(),
            (self.folder / SUITE / MANIFEST).read_text(encoding="utf-8"),
        )
