"""Keeps the corpus true to the task as it now stands, and settles which cases make the suite."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

from pyroaring import BitMap

from fuzzgen.case import case_id
from fuzzgen.corpus import Kept, distil
from fuzzgen.engine import triage
from fuzzgen.engine.gate import Gate
from fuzzgen.engine.novelty import to_bitmap
from fuzzgen.engine.verdict import Refusal, Why

CONFIRM_BATCH = 16
SUITE_NOTE = "suite"  # the ids of the tests that were last frozen
FORMER_NOTE = "former"  # and of all that were ever frozen or inherited


def remember_tests(gate: Gate, ids: Iterable[str]) -> None:
    gate.corpus.set_note(FORMER_NOTE, sorted({*gate.corpus.note(FORMER_NOTE, ()), *ids}))


def retry_stale(gate: Gate) -> None:
    """Takes the cases of an earlier build through the gate again. They are not shrunk, so they keep their ids."""
    for case, reason in gate.corpus.stale():
        verdict = gate.offer(case, reason, may_shrink=False, before_search=case.origin != "search")
        if not verdict.kept and verdict.why is not Why.RETIRED:
            gate.corpus.remove(case_id(case))


def apply_retirements(gate: Gate) -> None:
    """Bars what only a retired test reached, and frees a test that the task no longer retires."""
    corpus, listed = gate.corpus, gate.subject.task.retired
    for kept in gate.kept:
        if kept.id in listed:
            corpus.retire(kept.case, None)
    others = [kept for kept in gate.kept if kept.id not in listed]
    frozen = set(corpus.note(SUITE_NOTE, ()))
    tests = [kept for kept in others if kept.id in frozen or kept.reason == "inherited"] or others
    for retired in corpus.retired():
        if retired.id not in listed:
            corpus.make_stale(retired.id)
        elif retired.points is None:
            with gate.runner() as runner:
                reading = runner.measure(retired.case).reading
            reach = to_bitmap(reading.points) if reading else BitMap()
            corpus.retire(retired.case, reach.difference(BitMap(), *(kept.points for kept in tests)))
    gate.reload()
    for kept in gate.kept:
        if gate.is_retired(kept.id, kept.points):
            gate.withdraw(kept, Refusal(Why.RETIRED, "it reaches all that only a retired test reached"))
    gate.reload()


def settle(gate: Gate, jobs: int, progress: Callable[[int, int], None]) -> list[Kept]:
    """The distilled corpus, all of it confirmed. A case that fails gives way to the next best."""

    def confirm(batch: list[Kept]) -> list[tuple[Kept, Refusal]]:
        with gate.runner() as runner:
            refusals = triage.confirm(runner, batch)
        for kept in batch:
            if kept.id not in refusals:
                gate.corpus.confirm(kept.id)
        return [(kept, refusals[kept.id]) for kept in batch if kept.id in refusals]

    while True:
        gate.reload()
        chosen = distil(gate.kept)
        if not (pending := [kept for kept in chosen if not kept.confirmed]):
            return chosen
        batches = [pending[start : start + CONFIRM_BATCH] for start in range(0, len(pending), CONFIRM_BATCH)]
        failures = []
        pool = ThreadPoolExecutor(jobs)
        try:
            for done, failed in enumerate(pool.map(confirm, batches), 1):
                failures += failed
                progress(min(done * CONFIRM_BATCH, len(pending)), len(pending))
        finally:
            pool.shutdown(cancel_futures=True)
        replace_failures(gate, failures)


def replace_failures(gate: Gate, failures: list[tuple[Kept, Refusal]]) -> None:
    """Withdraws cases, and offers the reserves that reach what is lost with them."""
    for kept, refusal in failures:
        gate.withdraw(kept, refusal)
    gate.reload()
    lost = BitMap().union(*(kept.points for kept, _ in failures)) & to_bitmap(gate.novelty.wanted.nonzero()[0])
    for case in gate.corpus.reserves(lost):
        gate.corpus.remove(case_id(case))
        gate.offer(case)
