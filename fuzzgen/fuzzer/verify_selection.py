"""Selects the suite's tests, and gives them the checks that admission put off. A test that fails is replaced."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from pyroaring import BitMap

from fuzzgen.case import case_id
from fuzzgen.corpus import CorpusEntry
from fuzzgen.feedback import to_bitmap, to_features
from fuzzgen.fuzzer.loop import Evaluator
from fuzzgen.proposers import policies
from fuzzgen.suite.select import select_tests
from fuzzgen.triage import Refusal
from fuzzgen.triage.checks import Triage

DEFLAKE_BATCH = 16

Failures = list[tuple[CorpusEntry, Refusal]]


def select_verified_tests(
    evaluator: Evaluator,
    triage: Triage,
    jobs: int,
    replay: Callable[[Sequence[CorpusEntry]], Failures] = lambda tests: [],
    progress: Callable[[float], None] = lambda done: None,
) -> list[CorpusEntry]:
    """Returns a selection in which every test is deflaked, and which has passed `replay` as a whole."""
    while True:
        evaluator.corpus.reload()
        with evaluator.times.measure("select"):
            tests = select_tests(evaluator.corpus.entries)
        with evaluator.times.measure("deflake"):
            failures = _deflake(evaluator, triage, [test for test in tests if not test.deflaked], jobs, progress)
        failures = failures or replay(tests)
        if not failures:
            return tests
        _replace(evaluator, failures)


def _deflake(
    evaluator: Evaluator, triage: Triage, entries: Sequence[CorpusEntry], jobs: int, progress: Callable[[float], None]
) -> Failures:
    def deflake_batch(batch: Sequence[CorpusEntry]) -> Failures:
        results = list(zip(batch, triage.deflake([entry.execution for entry in batch]), strict=True))
        for entry, refusal in results:
            if refusal is None:
                evaluator.corpus.store.mark_deflaked(entry.id)
        return [(entry, refusal) for entry, refusal in results if refusal]

    batches = [entries[start : start + DEFLAKE_BATCH] for start in range(0, len(entries), DEFLAKE_BATCH)]
    failures: Failures = []
    pool = ThreadPoolExecutor(jobs)
    try:
        for done, failed in enumerate(pool.map(deflake_batch, batches), 1):
            failures += failed
            progress(done / len(batches))
    finally:
        pool.shutdown(cancel_futures=True)
    return failures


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
