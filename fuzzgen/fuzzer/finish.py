"""The end of a run: freezes the suite, and writes the refusals, the findings and the report."""

import hashlib
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from fuzzgen.corpus import CorpusEntry, Metadata, MetadataKey, RefusedCase
from fuzzgen.corpus.history import HISTORY
from fuzzgen.coverage.model import Share, left_out_lines
from fuzzgen.errors import InputError
from fuzzgen.fuzzer.budget import SPENT
from fuzzgen.fuzzer.result import RunResult, RunSummary
from fuzzgen.fuzzer.settings import Settings
from fuzzgen.fuzzer.verify_selection import Failures, select_verified_tests, threads_for
from fuzzgen.fuzzer.workspace import Workspace
from fuzzgen.harness import Json, dumps, encode_case
from fuzzgen.report import write_report
from fuzzgen.suite.folder import SHARES, SUITE, Suite
from fuzzgen.suite.freeze import Draft, frozen_suite, install_draft, replay_on_gold, write_draft
from fuzzgen.suite.health import MAX_GRADING_SECONDS, blocked_problems
from fuzzgen.suite.install import recover
from fuzzgen.suite.regression import regression_warning
from fuzzgen.suite.select import DEFAULT_TESTS
from fuzzgen.triage import FINDINGS

REFUSALS_FILE = "refusals.jsonl"
FINDINGS_FILE = "findings.jsonl"
# The number of tests that the last suite aimed at, or None if it was minimal.
SUITE_SIZE = MetadataKey[int | None]("suite size", int | None, str(DEFAULT_TESTS))
SUITE_INPUTS = MetadataKey[str | None]("frozen", str | None)  # a hash of everything that the last suite was made from


def suite_size(settings: Settings, metadata: Metadata) -> int | None:
    """The size that the settings ask for. Without --tests or --minimal, it is that of the task's last suite."""
    is_given = settings.minimal or settings.tests is not None
    return settings.suite_size if is_given else metadata.get(SUITE_SIZE)


def finish(workspace: Workspace, settings: Settings, summary: RunSummary) -> RunResult:
    started = time.monotonic()
    suite = freeze_if_changed(workspace, settings.jobs, summary, suite_size(settings, workspace.corpus.metadata))
    freezing_seconds = round(time.monotonic() - started, 1)
    refusals, findings = write_refusals(workspace)
    blocked = workspace.blocked()
    with workspace.evaluator.times.measure("report"):
        report = write_report(workspace.view, suite)
    spent = workspace.corpus.metadata.get(SPENT)
    coverage = suite.manifest["coverage"]
    shares: dict[str, Any] = {kind: coverage[kind] and Share(**coverage[kind]) for kind in SHARES}
    return RunResult(
        task=workspace.task.name,
        suite=workspace.folder / SUITE,
        tests=len(suite.tests),
        **shares,
        executions=spent.runs,
        stop_reason=str(summary.stop_reason),
        seconds=round(spent.seconds, 1),
        freezing_seconds=freezing_seconds,
        origins=dict(Counter(test.case.origin for test in suite.tests)),
        refusals=refusals,
        findings=findings,
        gold=workspace.target.build.gold,
        sandbox=workspace.target.sandbox.name,
        model=summary.model,
        model_stop_reason=summary.model_stop_reason,
        model_stop_detail=summary.model_stop_detail,
        input_tokens=spent.input_tokens,
        output_tokens=spent.output_tokens,
        cost=spent.dollars if summary.priced else None,
        report=report,
        health=suite.manifest["health"],
        history=tuple(workspace.corpus.metadata.get(HISTORY)),
        refusal_causes=blocked.causes,
        left_out=left_out_lines(workspace.target.build.points),
    )


def freeze_if_changed(workspace: Workspace, jobs: int, summary: RunSummary, size: int | None) -> Suite:
    """`size` is the number of tests that selection aims at, or None for a minimal suite."""
    provenance = {"seed": summary.seed, "model": summary.model, "size": size}
    workspace.corpus.reload()
    if workspace.corpus.metadata.get(SUITE_INPUTS) == _suite_inputs(workspace, provenance):
        with suppress(InputError):  # the suite has been changed or removed since, so it is made again
            return frozen_suite(workspace.view)
    workspace.corpus.metadata.set(SUITE_SIZE, size)  # first, so that after a kill the next command aims at it too
    suite = freeze(workspace, jobs, size, provenance)
    workspace.corpus.metadata.set(SUITE_INPUTS, _suite_inputs(workspace, provenance))
    return suite


def freeze(workspace: Workspace, jobs: int, size: int | None, provenance: Mapping[str, Json]) -> Suite:
    """Writes a draft of the suite. It replaces the old suite only when the gold binary has passed all of it."""
    times = workspace.evaluator.times
    drafts: list[Draft] = []

    def write_and_replay(tests: Sequence[CorpusEntry]) -> Failures:
        workspace.evaluator.admission.refusal_counter.save()  # for the draft's health
        with times.measure("official coverage"):
            coverage = workspace.executor.official_coverage([test.execution.as_test for test in tests])
        with times.measure("write and replay the suite"):
            write = partial(write_draft, workspace.view, workspace.corpus.store.retired(), tests, coverage, provenance)
            drafts[:] = [write()]
            failed, seconds = replay_on_gold(workspace.target, drafts[0].suite, threads_for(tests, jobs))
            if seconds > MAX_GRADING_SECONDS:  # only then does the time go into the manifest, which must be repeatable
                drafts[:] = [write(grading_seconds=seconds)]
        return [(test, failed[test.id]) for test in tests if test.id in failed]

    def progress(done: float) -> None:
        workspace.watcher.show(workspace.status("freezing", done))

    progress(0)
    try:
        select_verified_tests(workspace.evaluator, workspace.triage, jobs, size, write_and_replay, progress)
        warning = regression_warning(workspace.folder)
        install_draft(workspace.view, drafts[0])
        if warning:
            workspace.watcher.say(warning)
    finally:
        recover(workspace.folder)
    return drafts[0].suite


def write_refusals(workspace: Workspace) -> tuple[dict[str, int], dict[str, int]]:
    """Writes refusals.jsonl and findings.jsonl. Returns how many rows each has, by reason."""
    rows = workspace.corpus.refusals()
    refusals = _write_rows(workspace.folder / REFUSALS_FILE, [row for row in rows if row.reason not in FINDINGS])
    findings = _write_rows(workspace.folder / FINDINGS_FILE, [row for row in rows if row.reason in FINDINGS])
    return refusals, findings


def _write_rows(path: Path, rows: Sequence[RefusedCase]) -> dict[str, int]:
    lines = (dumps({"reason": row.reason, "detail": row.detail, "case": encode_case(row.case)}) for row in rows)
    path.write_bytes(b"".join(line + b"\n" for line in lines))
    return dict(Counter(row.reason for row in rows))


def _suite_inputs(workspace: Workspace, provenance: Mapping[str, Json]) -> str:
    target = workspace.target
    cases = [(entry.id, entry.reason, len(entry.behaviours)) for entry in workspace.corpus.entries]
    parts = [target.key, target.build.revision, cases, target.task.retired, target.manual.text, provenance]
    parts += blocked_problems(workspace.blocked(), target.task.program.reads).values()
    return hashlib.sha256(dumps(parts)).hexdigest()
