"""The coordinator's side of one task on a cluster: its folder, kept as if the task were running here."""

from contextlib import ExitStack, closing
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

from pydantic import TypeAdapter

from fuzzgen.batch.child import Outcome
from fuzzgen.batch.parcels import Delivery, Parcel, Progress, pack, unpack
from fuzzgen.build import cache
from fuzzgen.build.sources import Snapshot, require_apart, snapshot
from fuzzgen.case import case_id
from fuzzgen.corpus import CorpusStore
from fuzzgen.corpus.mirror import Mirror
from fuzzgen.errors import FuzzgenError
from fuzzgen.fuzzer.budget import SPENT, StopReason
from fuzzgen.fuzzer.finish import FINDINGS_FILE, REFUSALS_FILE
from fuzzgen.fuzzer.progress import Status
from fuzzgen.fuzzer.request import CampaignRequest
from fuzzgen.fuzzer.result import RunResult
from fuzzgen.fuzzer.workspace import CORPUS, claim_folder
from fuzzgen.proposers.agent.agent import LOG
from fuzzgen.report import PAGE, REPORT
from fuzzgen.suite.folder import DRAFT, MANIFEST, SUITE, read_suite
from fuzzgen.suite.freeze import install
from fuzzgen.task import Task

DELIVERED = "delivered"  # the folder of what a worker has sent back: the gold binary, and the logs of the build
RECEIPT = "receipt.json"  # in that folder: the last result, and a hash of all that it came from

_RECEIPTS = TypeAdapter(tuple[str, RunResult])


class Proxy:
    """Holds the task's lock until it is closed."""

    def __init__(self, task: Task, out: Path) -> None:
        self.task, self.folder, self.attempt = task, (out / task.name).resolve(), ""
        self._has_begun = False
        with ExitStack() as stack:
            require_apart(task, self.folder)
            stack.enter_context(claim_folder(self.folder))
            self._corpus = stack.enter_context(closing(CorpusStore(self.folder / CORPUS)))
            self._source = self._local_source()
            self.close = stack.pop_all().close

    def earlier_result(self, request: CampaignRequest) -> RunResult | None:
        """If nothing has changed since, so that no worker need build the task only to find that out."""
        receipt = self.folder / DELIVERED / RECEIPT
        if request.settings.fresh or not receipt.exists() or not (self.folder / REPORT).exists():
            return None
        try:
            fingerprint, result = _RECEIPTS.validate_json(receipt.read_bytes())
            read_suite(self.folder / SUITE)
        except (ValueError, FuzzgenError):
            return None
        return result if fingerprint == self._fingerprint(request) else None

    def parcel(self, request: CampaignRequest) -> Parcel:
        if self._has_begun:
            settings = request.settings.model_copy(update={"fresh": False})
            request = replace(request, settings=settings, spent=self._corpus.metadata.get(SPENT))
        files = pack(self.folder, [self._source.tree.parent] if self._source else [])
        parcel = Parcel(request, Mirror(self._corpus).changes(), files)
        if not (self._source and self.task.source.path):
            return parcel
        source = str(self._source.tree.relative_to(self.folder))
        return replace(parcel, source=source, outward_links=self._source.outward_links)

    def store(self, progress: Progress) -> None:
        Mirror(self._corpus).apply(progress.corpus)
        self._has_begun |= isinstance(progress.event, Status)
        if progress.exchanges:
            with (self.folder / LOG).open("ab") as log:
                log.write(progress.exchanges)

    def receive(self, delivery: Delivery, request: CampaignRequest) -> Outcome | None:
        """The outcome, with this machine's paths."""
        self.store(delivery.progress)
        outcome, delivered = delivery.outcome, self.folder / DELIVERED
        cache.remove(delivered)
        unpack(delivery.files, delivered)
        for name in (REFUSALS_FILE, FINDINGS_FILE):
            if (delivered / name).exists():
                (delivered / name).replace(self.folder / name)
        if not isinstance(outcome, RunResult):
            message = str(outcome).replace(str(delivery.folder / "build"), str(delivered / "build"))
            return outcome and type(outcome)(message.replace(str(delivery.folder), str(self.folder)))
        read_suite((delivered / SUITE).rename(self.folder / DRAFT))
        install(self.folder)
        cache.remove(self.folder / REPORT)
        page = (delivered / REPORT).rename(self.folder / REPORT) / PAGE
        gold = delivered / outcome.gold.relative_to(delivery.folder)
        result = replace(outcome, suite=self.folder / SUITE, report=page, gold=gold)
        if result.stop_reason != StopReason.INTERRUPTED:
            (delivered / RECEIPT).write_bytes(_RECEIPTS.dump_json((self._fingerprint(request), result)))
        return result

    def _local_source(self) -> Snapshot | None:
        """Any other source is fetched by the worker."""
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
            [(case_id(case), reason) for case, reason in request.given],
            self._corpus.keep_reasons(),
            (self.folder / SUITE / MANIFEST).read_text(encoding="utf-8"),
        )
