"""Writes selected corpus entries as a draft suite, replays it, and installs it in place of the old suite."""

import hashlib
import re
import shutil
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from importlib.metadata import version
from pathlib import Path

from fuzzgen.case import case_id
from fuzzgen.corpus import CorpusEntry, CorpusView, Metadata, MetadataKey, RetiredCase
from fuzzgen.corpus.blocked import find_blocked
from fuzzgen.coverage.model import OfficialReport
from fuzzgen.errors import InputError
from fuzzgen.harness import Json
from fuzzgen.harness.formats import harness_for
from fuzzgen.manual import files_below
from fuzzgen.sandbox import Mount, SystemRequirements
from fuzzgen.suite.folder import DRAFT, SHARES, SUITE, Suite, Test, read_suite, write_suite
from fuzzgen.suite.health import Evidence, Health, assess
from fuzzgen.suite.install import install
from fuzzgen.suite.replay import PROGRAM_FOLDER, replay_tests
from fuzzgen.suite.tags import CHALLENGE_TAG, tags_for
from fuzzgen.target import FuzzTarget, TargetInfo
from fuzzgen.triage import Refusal, RefusalReason
from fuzzgen.view import TaskView

_LICENCE = re.compile(r"(licen[cs]e|copying|copyright|notice|unlicense)([-._].*)?", re.IGNORECASE)


@dataclass(frozen=True)
class SuiteCounts:
    """The official tool's count for each line, branch and function, as in `OfficialReport`."""

    hits: Mapping[str, Mapping[int, int]]
    taken: Mapping[str, Mapping[int, Sequence[int]]]
    calls: Mapping[str, Sequence[tuple[str, int, int]]]


SUITE_IDS = MetadataKey[list[str]]("suite", list[str], "[]")  # of the tests that were last frozen
FORMER_IDS = MetadataKey[list[str]]("former", list[str], "[]")  # of all tests that were ever frozen or inherited
SUITE_COUNTS = MetadataKey[SuiteCounts | None]("official", SuiteCounts | None)  # of the suite that was last frozen


@dataclass(frozen=True)
class Draft:
    """A suite that has been written to the draft folder, and is not yet installed."""

    suite: Suite
    coverage: OfficialReport


def write_draft(
    view: TaskView,
    retired: Sequence[RetiredCase],
    entries: Sequence[CorpusEntry],
    coverage: OfficialReport,
    provenance: Mapping[str, Json],
    grading_seconds: float = 0.0,
) -> Draft:
    """Writes the draft and reads it back. `provenance` goes into the manifest."""
    target = view.target
    interface = view.interface
    tests = []
    for entry in entries:
        tags = tags_for(entry.case, entry.observation, interface, target.assets)
        if entry.reason == "challenge" and CHALLENGE_TAG not in tags:
            tags += (CHALLENGE_TAG,)
        tests.append(Test(entry.id, replace(entry.case, tags=tags), entry.observation, entry.reason))
    blocked = find_blocked(view.corpus)
    evidence = Evidence(
        interface,
        behaviours={behaviour for entry in entries for behaviour in entry.behaviours},
        blocked_lines=blocked.lines,
        reached_lines=blocked.reached_lines,
        grading_seconds=grading_seconds,
        refusal_causes=blocked.causes,
        reads=target.task.program.reads,
    )
    manifest = {**_manifest(view, entries, coverage, provenance), "health": assess(tests, evidence).as_json()}
    retired_cases = [test.case for test in retired]
    harness = harness_for([*(test.case.expecting(test.expected) for test in tests), *retired_cases])
    suite = Suite(manifest, tests, target.assets, retired_cases, harness)
    shutil.rmtree(view.folder / DRAFT, ignore_errors=True)
    write_suite(suite, view.folder / DRAFT, _licences(target.build.source))
    return Draft(read_suite(view.folder / DRAFT, target.assets), coverage)


def replay_on_gold(target: FuzzTarget, suite: Suite, jobs: int) -> tuple[dict[str, Refusal], float]:
    """Grades the gold binary as `check` would. Returns a refusal for each failing test, by id, and the total time."""
    gold = Mount(target.build.gold, f"{PROGRAM_FOLDER}/executable")
    results = replay_tests(suite, suite.tests, target.sandbox.locate(gold), [gold], target.sandbox, jobs)
    refusals = {
        result.test.id: Refusal(
            RefusalReason.HARNESS_ERROR if result.harness_error else RefusalReason.FLAKY,
            f"it failed when the suite was replayed: {result.failure}",
        )
        for result in results
        if result.failure is not None
    }
    return refusals, sum(result.seconds for result in results)


def install_draft(view: TaskView, draft: Draft) -> None:
    """Makes the draft the task's suite, and records in the corpus what it holds."""
    view.corpus.metadata.delete(SUITE_COUNTS)  # or after a kill, the old suite's counts could pass for the new one's
    install(view.folder)
    ids = [test.id for test in draft.suite.tests]
    remember_test_ids(view.corpus.metadata, ids)
    view.corpus.metadata.set(SUITE_IDS, ids)
    view.corpus.metadata.set(SUITE_COUNTS, SuiteCounts(draft.coverage.hits, draft.coverage.taken, draft.coverage.calls))


def remember_test_ids(metadata: Metadata, ids: Iterable[str]) -> None:
    """Records that these were tests, so that a later manifest can say why one was dropped."""
    metadata.set(FORMER_IDS, sorted({*metadata.get(FORMER_IDS), *ids}))


def frozen_suite(view: TaskView) -> Suite:
    """Reads the task's suite. Raises InputError unless it was frozen from this corpus, for the task as it is now."""
    suite = current_suite(view.target, view.folder)
    metadata = view.corpus.metadata
    if {test.id for test in suite.tests} != set(metadata.get(SUITE_IDS)) or not metadata.get(SUITE_COUNTS):
        raise InputError(f"{view.folder / SUITE} was not frozen from this corpus: use `fuzzgen freeze` first")
    return suite


def current_suite(target: TargetInfo, folder: Path) -> Suite:
    """Reads the suite below a task's `folder`. Raises InputError if the task has changed since it was frozen."""
    suite = read_suite(folder / SUITE, target.assets)
    gold = hashlib.sha256(target.build.gold.read_bytes()).hexdigest()
    recorded = (suite.manifest["gold_sha256"], suite.manifest["program"], suite.assets, suite.manifest["retired"])
    if recorded != (gold, target.settings, target.assets, target.task.retired):
        raise InputError(f"the task has changed since {folder / SUITE} was frozen: use `fuzzgen freeze` or `run` first")
    return suite


def frozen_health(suite: Suite) -> Health:
    """The health in the suite's manifest. A suite of an earlier release has none, so its tests alone are judged."""
    return Health.from_json(suite.manifest["health"]) if "health" in suite.manifest else assess(suite.tests)


def _manifest(
    view: TaskView, entries: Sequence[CorpusEntry], coverage: OfficialReport, provenance: Mapping[str, Json]
) -> dict[str, Json]:
    task = view.target.task
    build = view.target.build
    shares = {kind: getattr(coverage, kind) for kind in SHARES}
    figures = {kind: share and asdict(share) for kind, share in shares.items()}
    optimization = {"optimization": build.optimization} if build.optimization else {}
    return {
        "task": task.name,
        "language": task.language,
        "fuzzgen": version("fuzzgen"),
        "source": build.revision,
        "toolchain": build.toolchain,
        "build": asdict(SystemRequirements.of(task)),
        "gold_sha256": hashlib.sha256(build.gold.read_bytes()).hexdigest(),
        **provenance,
        "coverage": {"tool": coverage.tool, **figures, **optimization},
        "checks": view.target.checks,
        "program": view.target.settings,
        "other_programs": sorted({name for entry in entries for name in entry.programs}),
        "retired": dict(sorted(task.retired.items())),
        "dropped": _dropped(view.corpus, entries),
    }


def _dropped(corpus: CorpusView, entries: Sequence[CorpusEntry]) -> dict[str, str]:
    """Why triage now refuses each former test. The quoted output is left out, as it may vary."""
    gone = set(corpus.metadata.get(FORMER_IDS)) - {entry.id for entry in entries}
    refused = {case_id(row.case): f"{row.reason}: {row.detail.partition(': ')[0]}" for row in corpus.refusals()}
    return {id: refused[id] for id in sorted(gone & refused.keys())}


def _licences(source: Path) -> dict[str, bytes]:
    """Assets are upstream's files, and tests may quote its docs, its examples and its output."""
    names = [path.name for path in source.iterdir() if _LICENCE.fullmatch(path.name)] or ["debian/copyright"]
    return {path.name: path.read_bytes() for name in sorted(names) for path in files_below(source, name)}
