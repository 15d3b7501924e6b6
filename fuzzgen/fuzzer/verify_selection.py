"""Selects the suite's tests, and gives them the checks that admission put off. A test that fails is replaced."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from pyroaring import BitMap

from fuzzgen.case import case_id
from fuzzgen.corpus import CorpusEntry, MetadataKey, StaleCase
from fuzzgen.feedback import to_bitmap, to_features
from fuzzgen.fuzzer.loop import Evaluator
from fuzzgen.harness import Case, FileAction
from fuzzgen.proposers import policies
from fuzzgen.suite.select import select_tests
from fuzzgen.triage import Refusal, RefusalReason
from fuzzgen.triage.checks import Triage
from fuzzgen.triage.flake_risk import Risk, suspects

DEFLAKE_BATCH = 16
THREADS_IF_WAITING = 4
MAX_HIGH_RISK = 32  # tests. Further suspects get the normal number of runs.
MAX_FLAKY_EXAMPLES = 64  # refused cases that are run again, to see what they reach
CLEARED = MetadataKey[list[str]]("cleared", list[str], "[]")  # the ids of tests that have passed at high risk

Failures = list[tuple[CorpusEntry, Refusal]]


def select_verified_tests(
    evaluator: Evaluator,
    triage: Triage,
    jobs: int,
    size: int | None = None,
    replay: Callable[[Sequence[CorpusEntry]], Failures] = lambda tests: [],
    progress: Callable[[float], None] = lambda done: None,
) -> list[CorpusEntry]:
    """Returns a selection in which every test is deflaked, and which has passed `replay` as a whole."""
    flakes = _Flakes(evaluator)
    while True:
        evaluator.corpus.reload()
        with evaluator.times.measure("select"):
            tests = select_tests(evaluator.corpus.entries, size)
        with evaluator.times.measure("deflake"):
            failures = _deflake(evaluator, triage, tests, flakes, jobs, progress)
        evaluator.corpus.metadata.set(CLEARED, sorted(flakes.cleared))
        failures = failures or replay(tests)
        if not failures:
            return tests
        flakes.record(failures)
        _replace(evaluator, failures, jobs)


def threads_for(tests: Sequence[CorpusEntry], jobs: int) -> int:
    """Several tests that mostly wait can share a job."""
    return jobs * THREADS_IF_WAITING if sum(map(_mostly_waits, tests)) > len(tests) / 4 else jobs


def _mostly_waits(test: CorpusEntry) -> bool:
    """As for the frames of an animation, or for a watcher's timer."""
    is_watcher = any(isinstance(action, FileAction) for step in test.case.steps for action in step.actions)
    return is_watcher or any(screen.moving for each in test.observation for screen in each.screens)


class _Flakes:
    """The cases that have flaked, in this run or an earlier one, and the tests that resemble them."""

    def __init__(self, evaluator: Evaluator) -> None:
        self._evaluator = evaluator
        self._points: dict[str, BitMap] = {}  # by id
        self._options: list[set[bytes]] = []
        self.cleared: set[str] = set(evaluator.corpus.metadata.get(CLEARED))

    def record(self, failures: Failures) -> None:
        for entry, refusal in failures:
            if refusal.reason is RefusalReason.FLAKY:
                self._points[entry.id] = entry.points

    def risks(self, tests: Sequence[CorpusEntry]) -> dict[str, Risk]:
        """The risk of each test, by id."""
        self._read_refusals()
        stored = {entry.id: entry.points for entry in self._evaluator.corpus.entries}
        risks = {test.id: Risk.NORMAL if self._shares_an_option(test.case) else Risk.LOW for test in tests}
        suspect = [id for id in suspects(stored, list(self._points.values())) if id in risks]
        risks |= dict.fromkeys([*suspect, *(test.id for test in select_tests(tests, size=None))], Risk.NORMAL)
        return risks | dict.fromkeys(suspect[:MAX_HIGH_RISK], Risk.HIGH)

    def _read_refusals(self) -> None:
        evaluator = self._evaluator
        flaky = [refused.case for refused in evaluator.corpus.refusals() if refused.reason == RefusalReason.FLAKY]
        self._options = [_options(case) for case in flaky]
        for case in flaky[-MAX_FLAKY_EXAMPLES:]:
            if case_id(case) not in self._points:
                self._points[case_id(case)] = to_bitmap(evaluator.feedback.features(evaluator.executor.run(case)))

    def _shares_an_option(self, case: Case) -> bool:
        return any(not options or options & _options(case) for options in self._options)


def _deflake(
    evaluator: Evaluator,
    triage: Triage,
    tests: Sequence[CorpusEntry],
    flakes: _Flakes,
    jobs: int,
    progress: Callable[[float], None],
) -> Failures:
    """Deflakes the riskiest tests first. One at high risk is run again even if it has been deflaked before."""
    corpus = evaluator.corpus
    risks = flakes.risks(tests)
    pending = [
        test for test in tests if not test.deflaked or (risks[test.id] is Risk.HIGH and test.id not in flakes.cleared)
    ]
    done = 0

    def deflake_batch(batch: Sequence[CorpusEntry], risk: Risk) -> Failures:
        refusals = triage.deflake([entry.execution for entry in batch], risk)
        for entry, refusal in zip(batch, refusals, strict=True):
            if refusal is None and risk is not Risk.LOW:
                corpus.store.mark_deflaked(entry.id)
        return [(entry, refusal) for entry, refusal in zip(batch, refusals, strict=True) if refusal]

    def deflake_all(risk: Risk) -> Failures:
        nonlocal done
        entries = [test for test in pending if risks[test.id] is risk]
        threads = threads_for(entries, jobs)
        size = DEFLAKE_BATCH if threads == jobs else 1
        batches = [entries[start : start + size] for start in range(0, len(entries), size)]
        failures: Failures = []
        pool = ThreadPoolExecutor(threads)
        try:
            for batch, failed in zip(batches, pool.map(partial(deflake_batch, risk=risk), batches), strict=True):
                failures += failed
                done += len(batch)
                progress(done / len(pending))
        finally:
            pool.shutdown(cancel_futures=True)
        return failures

    failures = deflake_all(Risk.HIGH)
    if all(refusal.reason is not RefusalReason.FLAKY or refusal.may_be_masked for _, refusal in failures):
        # Otherwise the rest may only have been lucky, and are run again.
        flakes.cleared |= {test.id for test in pending if risks[test.id] is Risk.HIGH} - {
            test.id for test, _ in failures
        }
    if failures := failures + deflake_all(Risk.NORMAL):
        return failures
    failures = deflake_all(Risk.LOW)
    if all(refusal.reason is not RefusalReason.FLAKY for _, refusal in failures):
        for id in {test.id for test in pending if risks[test.id] is Risk.LOW} - {test.id for test, _ in failures}:
            corpus.store.mark_deflaked(id)
    return failures


def _options(case: Case) -> set[bytes]:
    return {arg for step in case.steps for arg in step.args if arg.startswith(b"-")}


def _replace(evaluator: Evaluator, failures: Failures, jobs: int) -> None:
    """Withdraws the failed entries, tries them with masks, and evaluates the backups that reach what is still lost."""
    corpus = evaluator.corpus
    for entry, refusal in failures:
        evaluator.admission.withdraw(entry, refusal)
    corpus.reload()
    for entry, refusal in failures:
        if refusal.may_be_masked:
            evaluator.evaluate_one(policies.stale(StaleCase(entry.case, entry.reason, entry.behaviours)))
    lost = corpus.novel(to_features(BitMap().union(*(entry.points for entry, _ in failures))))

    def try_backup(case: Case) -> None:
        """In a large program most backups reach other new code too, which is no reason to go on exploring."""
        corpus.store.remove(case_id(case))
        features = evaluator.feedback.features(evaluator.executor.run(case))
        if to_bitmap(corpus.novel(lost)).intersect(to_bitmap(features)):
            evaluator.evaluate_one(policies.backup(case))

    pool = ThreadPoolExecutor(jobs)
    try:
        list(pool.map(try_backup, list(corpus.store.backups(to_bitmap(lost)))))
    finally:
        pool.shutdown(cancel_futures=True)
