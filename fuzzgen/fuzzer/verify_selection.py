"""Selects the suite's tests, and gives them the checks that admission put off. A test that fails is replaced."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from pyroaring import BitMap

from fuzzgen.case import case_id
from fuzzgen.corpus import CorpusEntry
from fuzzgen.feedback import to_bitmap, to_features
from fuzzgen.fuzzer.loop import Evaluator
from fuzzgen.harness import Case
from fuzzgen.proposers import policies
from fuzzgen.suite.select import select_tests
from fuzzgen.triage import Refusal, RefusalReason
from fuzzgen.triage.checks import Triage

DEFLAKE_BATCH = 16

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
    while True:
        evaluator.corpus.reload()
        with evaluator.times.measure("select"):
            tests = select_tests(evaluator.corpus.entries, size)
        with evaluator.times.measure("deflake"):
            failures = _deflake(evaluator, triage, tests, jobs, progress)
        failures = failures or replay(tests)
        if not failures:
            return tests
        _replace(evaluator, failures)


def _deflake(
    evaluator: Evaluator, triage: Triage, tests: Sequence[CorpusEntry], jobs: int, progress: Callable[[float], None]
) -> Failures:
    """The tests that coverage needs get every run, and so do those that resemble a flaky case. The rest get a few."""
    corpus = evaluator.corpus
    pending = [test for test in tests if not test.deflaked]
    flaky = [_options(refused.case) for refused in corpus.refusals() if refused.reason == RefusalReason.FLAKY]
    needed = {test.id for test in select_tests(tests, size=None)}
    needed |= {test.id for test in pending if any(not each or each & _options(test.case) for each in flaky)}
    done = 0

    def deflake_batch(batch: Sequence[CorpusEntry], quick: bool) -> Failures:
        refusals = triage.deflake([entry.execution for entry in batch], quick)
        for entry, refusal in zip(batch, refusals, strict=True):
            if refusal is None and not quick:
                corpus.store.mark_deflaked(entry.id)
        return [(entry, refusal) for entry, refusal in zip(batch, refusals, strict=True) if refusal]

    def deflake_all(entries: Sequence[CorpusEntry], quick: bool) -> Failures:
        nonlocal done
        batches = [entries[start : start + DEFLAKE_BATCH] for start in range(0, len(entries), DEFLAKE_BATCH)]
        failures: Failures = []
        pool = ThreadPoolExecutor(jobs)
        try:
            for batch, failed in zip(batches, pool.map(partial(deflake_batch, quick=quick), batches), strict=True):
                failures += failed
                done += len(batch)
                progress(done / len(pending))
        finally:
            pool.shutdown(cancel_futures=True)
        return failures

    if failures := deflake_all([test for test in pending if test.id in needed], quick=False):
        return failures
    others = [test for test in pending if test.id not in needed]
    failures = deflake_all(others, quick=True)
    if all(refusal.reason is not RefusalReason.FLAKY for _, refusal in failures):
        for id in {test.id for test in others} - {test.id for test, _ in failures}:
            corpus.store.mark_deflaked(id)
    return failures


def _options(case: Case) -> set[bytes]:
    return {arg for step in case.steps for arg in step.args if arg.startswith(b"-")}


def _replace(evaluator: Evaluator, failures: Failures) -> None:
    """Withdraws the failed entries, and evaluates the backup cases that reach what was lost with them."""
    corpus = evaluator.corpus
    for entry, refusal in failures:
        evaluator.admission.withdraw(entry, refusal)
    corpus.reload()
    lost = corpus.novel(to_features(BitMap().union(*(entry.points for entry, _ in failures))))
    for case in corpus.store.backups(to_bitmap(lost)):
        corpus.store.remove(case_id(case))
        evaluator.evaluate_one(policies.single(case))
