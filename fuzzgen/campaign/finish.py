"""The end of a run: the suite, the lists of what was rejected, the report, and the result."""

import hashlib
import time
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from fuzzgen.campaign.budget import Spent
from fuzzgen.campaign.result import RunResult
from fuzzgen.campaign.settings import Settings
from fuzzgen.campaign.workspace import FINISHED_NOTE, Workspace
from fuzzgen.corpus import Corpus
from fuzzgen.corpus.history import read_history
from fuzzgen.engine import FINDINGS
from fuzzgen.engine.upkeep import SUITE_NOTE
from fuzzgen.errors import InputError
from fuzzgen.records import dumps, encode_case
from fuzzgen.report import write_report
from fuzzgen.suite.folder import SUITE, Suite
from fuzzgen.suite.freeze import OFFICIAL_NOTE, current_suite, freeze
from fuzzgen.toolchains.coverage import Share

REFUSALS_FILE, FINDINGS_FILE = "refusals.jsonl", "findings.jsonl"
FROZEN_NOTE = "frozen"  # a hash of all that the last suite was made from


@dataclass(frozen=True)
class Ending:
    """How exploring ended, and who took part."""

    stop_reason: str = "frozen"
    seed: int = 0
    model: str | None = None
    model_stop_reason: str | None = None
    priced: bool = True


def last_ending(corpus: Corpus) -> Ending:
    finished = corpus.note(FINISHED_NOTE)
    return Ending(**finished["ending"]) if finished else Ending()


def finish(workspace: Workspace, settings: Settings, ending: Ending) -> RunResult:
    gate, started = workspace.gate, time.monotonic()
    suite = freeze_if_changed(workspace, settings.jobs, ending)
    freezing_seconds = round(time.monotonic() - started, 1)
    refusals, findings = write_rejections(workspace)
    spent = Spent.load(gate.corpus)
    shares = {kind: share and Share(**share) for kind, share in suite.manifest["coverage"].items() if kind != "tool"}
    return RunResult(
        task=workspace.task.name,
        suite=workspace.folder / SUITE,
        tests=len(suite.tests),
        **shares,
        executions=spent.runs,
        stop_reason=str(ending.stop_reason),
        seconds=round(spent.seconds, 1),
        freezing_seconds=freezing_seconds,
        origins=dict(Counter(test.case.origin for test in suite.tests)),
        refusals=refusals,
        findings=findings,
        gold=gate.subject.build.gold,
        sandbox=gate.subject.sandbox.name,
        model=ending.model,
        model_stop_reason=ending.model_stop_reason,
        input_tokens=spent.input_tokens,
        output_tokens=spent.output_tokens,
        cost=spent.dollars if ending.priced else None,
        report=write_report(gate, suite, workspace.manual, workspace.folder),
        history=tuple(read_history(gate.corpus)),
    )


def report_again(workspace: Workspace) -> Path:
    return write_report(workspace.gate, _last_frozen(workspace), workspace.manual, workspace.folder)


def _last_frozen(workspace: Workspace) -> Suite:
    corpus, suite = workspace.gate.corpus, current_suite(workspace.gate.subject, workspace.folder)
    if {test.id for test in suite.tests} != set(corpus.note(SUITE_NOTE, ())) or not corpus.note(OFFICIAL_NOTE):
        raise InputError(f"{workspace.folder / SUITE} was not frozen from this corpus: use `fuzzgen freeze` first")
    return suite


def freeze_if_changed(workspace: Workspace, jobs: int, ending: Ending) -> Suite:
    gate, provenance = workspace.gate, {"seed": ending.seed, "model": ending.model}

    def ingredients() -> str:
        revision, cases = gate.subject.build.revision, [(kept.id, kept.reason) for kept in gate.kept]
        parts = [gate.subject.key, revision, cases, workspace.task.retired, workspace.manual.text, provenance]
        return hashlib.sha256(dumps(parts)).hexdigest()

    def progress(done: int, total: int) -> None:
        workspace.watcher.show(workspace.status("freezing", done / total))

    gate.reload()
    if gate.corpus.note(FROZEN_NOTE) == ingredients():
        with suppress(InputError):  # it has been changed or removed since, so it is made again
            return _last_frozen(workspace)
    progress(0, 1)
    suite = freeze(gate, workspace.manual, workspace.folder, provenance, jobs, progress)
    gate.corpus.set_note(FROZEN_NOTE, ingredients())
    return suite


def write_rejections(workspace: Workspace) -> Iterable[dict[str, int]]:
    """Writes refusals.jsonl and findings.jsonl, and counts what each holds by reason."""
    rejected, counts = workspace.gate.corpus.rejected(), []
    for name, is_finding in ((REFUSALS_FILE, False), (FINDINGS_FILE, True)):
        rows = [row for row in rejected if (row.reason in FINDINGS) == is_finding]
        lines = (dumps({"reason": row.reason, "detail": row.detail, "case": encode_case(row.case)}) for row in rows)
        (workspace.folder / name).write_bytes(b"".join(line + b"\n" for line in lines))
        counts.append(dict(Counter(row.reason for row in rows)))
    return counts
