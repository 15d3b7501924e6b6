"""Brings the corpus up to date after a change to the build, to triage, or to the task's retired tests."""

from collections import Counter
from collections.abc import Callable, Mapping

from pyroaring import BitMap

from fuzzgen.case import case_id
from fuzzgen.feedback import to_bitmap
from fuzzgen.fuzzer.admit import REPLACES_RETIRED
from fuzzgen.fuzzer.loop import Evaluator
from fuzzgen.fuzzer.repair import WAS_REPAIRED
from fuzzgen.proposers import policies
from fuzzgen.suite.freeze import SUITE_IDS
from fuzzgen.triage import Refusal, RefusalReason
from fuzzgen.triage.checks import TRIAGE_VERSION


def revalidate(evaluator: Evaluator, retired: Mapping[str, str], say: Callable[[str], None]) -> None:
    """Stale cases go first: what was unique to a retired test is known only when the others have been measured."""
    corpus = evaluator.corpus
    outdated = [entry for entry in corpus.entries if entry.triage_version < TRIAGE_VERSION]
    for entry in outdated:
        corpus.store.mark_stale(entry.id)
    if outdated:
        corpus.reload()
    if stale := corpus.store.stale():
        cause = "triage has become stricter" if outdated else "the task has changed"
        if corpus.metadata.get(WAS_REPAIRED):
            cause = "the corpus has been repaired"
        say(f"{cause}: checking {len(stale)} stored cases again")
        _evaluate_stale(evaluator, say)
    if corpus.metadata.get(WAS_REPAIRED):
        corpus.metadata.delete(WAS_REPAIRED)
    apply_retirements(evaluator, retired)
    _evaluate_stale(evaluator, say)  # those that are no longer retired


def apply_retirements(evaluator: Evaluator, retired: Mapping[str, str]) -> None:
    """Excludes the code that was unique to each retired test. A test that is no longer retired becomes stale."""
    corpus = evaluator.corpus
    for entry in corpus.entries:
        if entry.id in retired:
            corpus.store.retire(entry.case, None)
    others = [entry for entry in corpus.entries if entry.id not in retired]
    frozen = set(corpus.metadata.get(SUITE_IDS))
    tests = [entry for entry in others if entry.id in frozen or entry.reason in ("inherited", "pinned")] or others
    for test in corpus.store.retired():
        if test.id not in retired:
            corpus.store.mark_stale(test.id)
        elif test.points is None:
            execution = evaluator.executor.run(test.case)
            if execution.harness_error:  # it is measured again the next time
                continue
            reached = to_bitmap(evaluator.feedback.features(execution))
            corpus.store.retire(test.case, reached.difference(BitMap(), *(entry.points for entry in tests)))
    corpus.reload()
    for entry in corpus.entries:
        if corpus.replaces_retired_test(entry.points):
            evaluator.admission.withdraw(entry, Refusal(RefusalReason.RETIRED, REPLACES_RETIRED))
    corpus.reload()


def _evaluate_stale(evaluator: Evaluator, say: Callable[[str], None]) -> None:
    """A case that is refused is set aside, as the change that caused that may be undone."""
    store = evaluator.corpus.store
    set_aside = Counter[str]()
    for stored in store.stale():
        id = case_id(stored.case)
        reason = evaluator.evaluate_one(policies.stale(stored)).reason
        is_kept = reason is None or evaluator.corpus.get(id)  # another process may have evaluated it meanwhile
        if not is_kept and reason not in (RefusalReason.RETIRED, RefusalReason.HARNESS_ERROR):
            store.set_aside(id)
            set_aside[str(reason)] += 1
    if set_aside:
        reasons = ", ".join(f"{reason}: {count}" for reason, count in set_aside.most_common())
        say(
            f"set aside {set_aside.total()} of the stored cases, which are now refused ({reasons}). "
            "They are tried again when the task next changes"
        )
