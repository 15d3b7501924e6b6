"""The fuzzing loop: propose cases, run them, look for new features, admit the cases that have some, and repeat."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from typing import TypeVar

from fuzzgen.case import case_id
from fuzzgen.corpus import Corpus
from fuzzgen.executor import Execution, Executor
from fuzzgen.feedback import Feedback
from fuzzgen.feedback.behaviour import Behaviour, BehaviourFeedback, BehaviourKind, Claim
from fuzzgen.fuzzer.admit import Admission, Gain, observed
from fuzzgen.fuzzer.budget import CampaignBudget, StopReason
from fuzzgen.harness import Case
from fuzzgen.proposers.candidate import Candidate, Policy, Verdict
from fuzzgen.proposers.proposer import Proposals, Proposer, drive
from fuzzgen.timing import StageTimes
from fuzzgen.triage import RefusalReason
from fuzzgen.triage.minimize import NO_EFFORT
from fuzzgen.triage.round_trips import decoding_cases

T = TypeVar("T")

TICK = 0.25  # seconds between progress reports, and so the most of a budget that `kill -9` can leave unrecorded


@dataclass(frozen=True)
class Evaluator:
    """Takes candidates to their verdicts. Every case goes through `evaluate`, whoever proposed it. Thread-safe."""

    executor: Executor
    feedback: Feedback
    behaviour_feedback: BehaviourFeedback
    corpus: Corpus
    admission: Admission
    check_case: Callable[[Case], None]  # raises ValueError for a case that cannot be run
    times: StageTimes
    prepare: Callable[[Case], Case] = lambda case: case  # runs a setup. It raises ValueError if that fails.

    def evaluate(self, candidates: Sequence[Candidate]) -> list[Verdict]:
        candidates = list(map(_alone_if_unprepared, candidates))
        bulk_cases = [candidate.case for candidate in candidates if candidate.policy.bulk and not candidate.execution]
        with self.times.measure("execute"):
            batch = iter(self.executor.run_batch(bulk_cases) if bulk_cases else ())
        return [
            self._judge(candidate, candidate.execution or next(batch))
            if candidate.policy.bulk
            else self._run_and_judge(candidate)
            for candidate in candidates
        ]

    def evaluate_one(self, candidate: Candidate) -> Verdict:
        return self.evaluate([candidate])[0]

    def evaluate_proposals(self, proposals: Proposals[T]) -> T:
        with self.times.measure("propose and evaluate"):
            return drive(proposals, self.evaluate)

    def _run_and_judge(self, candidate: Candidate) -> Verdict:
        try:
            candidate = replace(candidate, case=self.prepare(candidate.case))
            self.check_case(candidate.case)
        except ValueError as error:
            return Verdict(Execution(candidate.case), RefusalReason.INVALID, str(error))
        with self.times.measure("execute"):
            execution = self.executor.run(candidate.case)
        return self._judge(candidate, execution)

    def _judge(self, candidate: Candidate, execution: Execution) -> Verdict:
        policy = candidate.policy
        if policy.observe_only:
            return observed(execution)
        if policy.bulk and self.admission.take_rerun_without_batch_limits(execution):
            # Now and then, a case that hit the batch's lower limits runs again, to tell a hang from a slow case.
            execution = self.executor.run(candidate.case)
            policy = replace(policy, bulk=False)
        new = self.corpus.novel(self.feedback.features(execution), policy.ignore_search_coverage)
        claims = [claim for claim in candidate.claims if claim.behaviour not in self.corpus.behaviours]
        behaviours = self._prove(execution, claims) if claims else frozenset()
        if behaviours and execution.is_forked:  # its result may differ from the controls' only by being forked
            return self._judge(candidate, self.executor.run(candidate.case))
        gain = Gain(new if behaviours or len(new) >= candidate.min_gain else new[:0], behaviours)
        if policy.bulk and (verdict := self.admission.drop_early(execution, gain, policy)):
            return verdict
        verdict = self.admission.admit(execution, gain, policy)
        if verdict.kept and policy.store and any(outcome.rules.encoded for outcome in verdict.observation):
            self._add_decoding_test(verdict, policy)
        return verdict

    def _prove(self, execution: Execution, claims: Sequence[Claim]) -> frozenset[Behaviour]:
        with self.times.measure("prove behaviours"):
            return self.behaviour_feedback.prove(execution, claims)

    def _add_decoding_test(self, round_trip: Verdict, policy: Policy) -> None:
        """A rewrite could pass a round trip with a format of its own, so it must also read what the original wrote."""
        for case in decoding_cases(self.executor.run(round_trip.case), round_trip.observation):
            claim = Claim(Behaviour(BehaviourKind.INPUT, "", "", f"the bytes of {case_id(round_trip.case)}"))
            unminimized = Policy(effort=NO_EFFORT, defer_deflaking=policy.defer_deflaking, authored=policy.authored)
            self._run_and_judge(Candidate(case, unminimized, (claim,)))


def _alone_if_unprepared(candidate: Candidate) -> Candidate:
    """A batch runs no setup."""
    if candidate.case.setup and not candidate.case.fixture:
        return replace(candidate, policy=replace(candidate.policy, bulk=False))
    return candidate


@dataclass(frozen=True)
class LoopResult:
    stop_reason: StopReason
    finished: Mapping[str, str]  # why each proposer that finished by itself did so, by its name


def fuzz(
    proposers: Sequence[Proposer],
    evaluator: Evaluator,
    budget: CampaignBudget,
    jobs: int,
    on_tick: Callable[[], None] = lambda: None,
    on_finish: Callable[[Proposer, str], None] = lambda proposer, reason: None,
) -> LoopResult:
    """Runs the proposers until the budget is exhausted, all of them have finished, or the user interrupts.

    Each proposer runs on its own threads. The calling thread reports progress. Any thread can stop the loop,
    but only the calling thread sets the stop reason, so an interruption is never overwritten.
    """
    corpus = evaluator.corpus
    finished: dict[str, str] = {}

    def exhausted() -> StopReason | None:
        model_is_working = any(proposer.uses_model and proposer.name not in finished for proposer in proposers)
        budget.record_corpus_size(len(corpus.entries))
        return budget.exhausted(corpus.coverage.lines.percent, model_is_working)

    def run_job(proposer: Proposer, job: int) -> StopReason | None:
        """Returns the reason if this job was the one that found the budget exhausted."""
        while proposer.name not in finished and not budget.stopping.is_set():
            if reason := exhausted():
                budget.stopping.set()
                return reason
            if job == 0 and not budget.job_zero_may_run.wait(TICK):  # it pauses while the model runs cases
                continue
            if finish_reason := evaluator.evaluate_proposals(proposer.propose()):
                finished[proposer.name] = finish_reason
                on_finish(proposer, finish_reason)
        return None

    threads = [(proposer, job) for proposer in proposers for job in range(jobs if proposer.parallel else 1)]
    stop_reason: StopReason | None = None
    futures = []

    def must_stop_now() -> bool:
        """After any other stop, the cases under way are minimized in full, so that a run with --runs repeats."""
        return stop_reason is StopReason.INTERRUPTED or budget.is_out_of_time

    budget.start()
    with evaluator.admission.minimizing_until(must_stop_now), ThreadPoolExecutor(len(threads)) as pool:
        try:
            for proposer, job in threads:
                futures.append(pool.submit(run_job, proposer, job))
            while not budget.stopping.is_set():
                done, running = wait(futures, TICK, FIRST_EXCEPTION)
                corpus.sync()
                budget.save()
                on_tick()
                stop_reason = exhausted()
                if stop_reason or not running or any(future.exception() for future in done):
                    break
            budget.stopping.set()
            wait(futures)
        except KeyboardInterrupt:
            stop_reason = StopReason.INTERRUPTED
        finally:
            budget.stopping.set()
    budget.save()
    job_reasons = [future.result() for future in futures]  # raises a job's error
    return LoopResult(next(filter(None, [stop_reason, *job_reasons]), StopReason.PLATEAU), finished)
