"""Turns the corpus into a suite, proves it, and only then lets it replace the old one."""

import hashlib
import re
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path

from fuzzgen.case import case_id
from fuzzgen.corpus import Kept
from fuzzgen.engine import Gate, Refusal, Subject, Why
from fuzzgen.engine.upkeep import FORMER_NOTE, SUITE_NOTE, remember_tests, replace_failures, settle
from fuzzgen.errors import InputError
from fuzzgen.manual import Manual, files_below
from fuzzgen.records import Json
from fuzzgen.sandbox import Mount, Needs
from fuzzgen.suite.check import CANDIDATE, replay_tests
from fuzzgen.suite.folder import DRAFT, MANIFEST, PREVIOUS, SHARES, SUITE, Suite, Test, read_suite, write_suite
from fuzzgen.suite.tags import tags_for
from fuzzgen.toolchains.coverage import Report

OFFICIAL_NOTE = "official"  # what the official tool said of each line, branch and function of the last suite
_LICENCE = re.compile(r"(licen[cs]e|copying|copyright|notice|unlicense)([-._].*)?", re.IGNORECASE)


def freeze(
    gate: Gate,
    manual: Manual,
    folder: Path,
    provenance: Mapping[str, Json],
    jobs: int,
    progress: Callable[[int, int], None],
) -> Suite:
    """Writes `folder`/suite. `provenance` goes into the manifest."""
    subject, draft = gate.subject, folder / DRAFT
    try:
        while True:
            chosen = settle(gate, jobs, progress)
            shutil.rmtree(draft, ignore_errors=True)
            report = gate.measure([kept.case for kept in chosen])
            write_suite(_compose(gate, chosen, report, manual, provenance), draft, _licences(subject.build.source))
            suite = read_suite(draft)
            gold = Mount(subject.build.gold, f"{CANDIDATE}/executable")
            results = replay_tests(suite, suite.tests, subject.sandbox.locate(gold), [gold], subject.sandbox, jobs)
            if not (failed := {result.id: result.failure for result in results if result.failure is not None}):
                break
            detail = "it failed when the suite was replayed: "
            replace_failures(gate, [(k, Refusal(Why.FLAKY, detail + failed[k.id])) for k in chosen if k.id in failed])
        install(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    gate.corpus.set_note(SUITE_NOTE, [test.id for test in suite.tests])
    gate.corpus.set_note(OFFICIAL_NOTE, {key: getattr(report, key) for key in ("hits", "taken", "calls")})
    remember_tests(gate, [test.id for test in suite.tests])
    return suite


def current_suite(subject: Subject, folder: Path) -> Suite:
    """The suite below a task's `folder`, which must be of the task as it now stands."""
    suite, gold = read_suite(folder / SUITE), hashlib.sha256(subject.build.gold.read_bytes()).hexdigest()
    recorded = (suite.manifest["gold_sha256"], suite.manifest["program"], suite.assets, suite.manifest["retired"])
    if recorded != (gold, subject.settings, subject.assets, subject.task.retired):
        raise InputError(f"the task has changed since {folder / SUITE} was frozen: use `fuzzgen freeze` or `run` first")
    return suite


def recover(folder: Path) -> None:
    """Finishes a replacement that was cut short between its two renames, and clears away any other draft."""
    if (folder / DRAFT).exists() and not (folder / SUITE).exists() and (folder / PREVIOUS).exists():
        (folder / PREVIOUS).rename(folder / SUITE)
    shutil.rmtree(folder / DRAFT, ignore_errors=True)


def install(folder: Path) -> None:
    suite, previous, draft = folder / SUITE, folder / PREVIOUS, folder / DRAFT
    if suite.exists():
        if (suite / MANIFEST).is_file() and (suite / MANIFEST).read_bytes() == (draft / MANIFEST).read_bytes():
            previous = folder / "same-suite"  # nothing new: the previous suite stays the last one that differed
        shutil.rmtree(previous, ignore_errors=True)
        suite.rename(previous)
    draft.rename(suite)
    shutil.rmtree(folder / "same-suite", ignore_errors=True)


def _compose(
    gate: Gate, chosen: Sequence[Kept], report: Report, manual: Manual, provenance: Mapping[str, Json]
) -> Suite:
    subject = gate.subject
    task, build = subject.task, subject.build
    shares = {kind: getattr(report, kind) for kind in SHARES}
    manifest = {
        "task": task.name,
        "language": task.language,
        "fuzzgen": version("fuzzgen"),
        "source": build.revision,
        "toolchain": build.toolchain,
        "build": asdict(Needs.of(task)),
        "gold_sha256": hashlib.sha256(build.gold.read_bytes()).hexdigest(),
        **provenance,
        "coverage": {"tool": report.tool, **{kind: share and asdict(share) for kind, share in shares.items()}},
        "checks": subject.checks,
        "program": subject.settings,
        "other_programs": sorted({name for kept in chosen for name in kept.programs}),
        "retired": dict(sorted(task.retired.items())),
        "dropped": _dropped(gate, chosen),
    }
    tests = [
        Test(
            k.id, replace(k.case, tags=tags_for(k.case, k.observation, manual, subject.assets)), k.observation, k.reason
        )
        for k in chosen
    ]
    return Suite(manifest, tests, subject.assets, [retired.case for retired in gate.corpus.retired()])


def _dropped(gate: Gate, chosen: Sequence[Kept]) -> dict[str, str]:
    """Why each former test that the gate now refuses is gone, without the output, which may vary."""
    gone = set(gate.corpus.note(FORMER_NOTE, ())) - {kept.id for kept in chosen}
    refused = {case_id(row.case): f"{row.reason}: {row.detail.partition(': ')[0]}" for row in gate.corpus.rejected()}
    return {id: refused[id] for id in sorted(gone & refused.keys())}


def _licences(source: Path) -> dict[str, bytes]:
    """Assets are upstream's files, and tests may quote its docs, its examples and its output."""
    names = [path.name for path in source.iterdir() if _LICENCE.fullmatch(path.name)] or ["debian/copyright"]
    return {path.name: path.read_bytes() for name in sorted(names) for path in files_below(source, name)}
