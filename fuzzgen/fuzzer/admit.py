"""Admission: checks an execution, minimizes its case, triages it, and stores it in the corpus."""

import logging
import math
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
from pyroaring import BitMap

from fuzzgen.case import case_id
from fuzzgen.corpus import Corpus, CorpusEntry, MetadataKey, RefusedCase
from fuzzgen.corpus.blocked import RefusalCounter
from fuzzgen.executor import Execution, Executor
from fuzzgen.feedback import Features, Feedback, to_bitmap
from fuzzgen.feedback.behaviour import Behaviour, BehaviourFeedback, is_clean_success
from fuzzgen.harness import Case, printable
from fuzzgen.proposers.candidate import NO_GAIN, Policy, Verdict
from fuzzgen.timing import StageTimes
from fuzzgen.triage import Refusal, RefusalReason
from fuzzgen.triage.checks import (
    TRIAGE_VERSION,
    Screening,
    Triage,
    require_no_screen_codes,
    require_no_simple_dummy,
)
from fuzzgen.triage.flake_risk import likely_runs
from fuzzgen.triage.minimize import NO_EFFORT, QUICK, Goal, minimize
from fuzzgen.triage.naming import describe
from fuzzgen.triage.packed_cases import require_not_packed
from fuzzgen.triage.reads import suggested_reads
from fuzzgen.triage.reruns import require_clean_end

logger = logging.getLogger(__name__)

MAX_LOGGED_REFUSALS = 20  # of each reason, for cases whose policy does not ask for all of them
# Waiting for a hang under the full timeout costs as much as thousands of cases, so very few bulk cases get that.
CASES_BEFORE_FIRST_RERUN = 2_000
CASES_PER_RERUN = 40_000

NO_COUNTERS = "it ends without writing its coverage, as by _exit or exec"
MUCH_OUTPUT = "more output than search allows"
REPLACES_RETIRED = "it covers all the code that was unique to a retired test"


@dataclass(frozen=True)
class Gain:
    """What an execution has that the corpus lacks."""

    features: Features
    behaviours: frozenset[Behaviour] = frozenset()
    is_distinct_success: bool = False  # see `Policy.keep_distinct_success`

    def __bool__(self) -> bool:
        return bool(len(self.features) or self.behaviours or self.is_distinct_success)


@dataclass(frozen=True)
class _Accepted:
    """A case that has passed triage."""

    execution: Execution
    features: Features
    gain: Gain
    screening: Screening
    deflaked: bool


class Admission:
    """Thread-safe. If it is `deterministic`, its verdicts depend on the cases alone, and never on measured time."""

    def __init__(
        self,
        executor: Executor,
        feedback: Feedback,
        behaviour_feedback: BehaviourFeedback,
        triage: Triage,
        corpus: Corpus,
        *,
        program: str,
        retired: Mapping[str, str],
        times: StageTimes,
        deterministic: bool = False,
    ) -> None:
        """`program` is its name. `retired` is the task's table of retired tests: the reason for each, by id."""
        self._executor = executor
        self._feedback = feedback
        self._behaviour_feedback = behaviour_feedback
        self._triage = triage
        self._corpus = corpus
        self._program = program
        self.refusal_counter = RefusalCounter(corpus)
        self._retired = retired
        self._times = times
        self._deferrable_seconds = 0.0 if deterministic else math.inf
        self._should_stop: Callable[[], bool] = lambda: False
        self._refusal_counts: Counter[RefusalReason] = Counter()
        self._bulk_cases = 0
        self._reruns_used = 0
        self._lock = threading.Lock()  # for the counts above

    def limit_deferred_deflaking(self, seconds: float) -> None:
        """Once the deflaking runs that were put off would take this long, every further case is deflaked at once."""
        self._deferrable_seconds = min(self._deferrable_seconds, seconds)

    @contextmanager
    def minimizing_until(self, should_stop: Callable[[], bool]) -> Iterator[None]:
        """Within this context, minimizing ends once `should_stop` holds, and the smallest case so far is triaged."""
        before = self._should_stop
        self._should_stop = should_stop
        try:
            yield
        finally:
            self._should_stop = before

    def count_bulk_cases(self, count: int) -> None:
        """Counts those that a job's process has run and dropped."""
        with self._lock:
            self._bulk_cases += count

    def take_rerun_without_batch_limits(self, execution: Execution) -> bool:
        """Counts a bulk execution. Returns True if it hit a batch's limit on time or output, and a rerun is due."""
        with self._lock:
            self._bulk_cases += 1
            affordable = (self._bulk_cases - CASES_BEFORE_FIRST_RERUN) / CASES_PER_RERUN
            if not execution.observation[-1].fault or self._reruns_used > affordable:
                return False
            self._reruns_used += 1
            return True

    def drop_early(self, execution: Execution, gain: Gain, policy: Policy) -> Verdict | None:
        """The quick path for bulk cases. Returns a verdict, or None if the case is worth passing to `admit`."""
        try:
            require_clean_end(execution)
            _require_coverage(execution)
        except Refusal as error:
            refusal = error
            if execution.observation[-1].fault:  # it only hit the lower limits of a batch
                subject = MUCH_OUTPUT if error.reason is RefusalReason.FLOOD else ""
                refusal = Refusal(RefusalReason.SLOW, f"in search, {error.detail}", subject)
            self.log_refusal(execution.case, refusal, policy.always_log_refusal, to_bitmap(gain.features))
            return Verdict(execution, refusal.reason, refusal.detail)
        if not gain:
            self._corpus.add_backup_if_needed(execution.case, self._feedback.features(execution))
            return Verdict(execution, RefusalReason.NO_GAIN, NO_GAIN)
        if not gain.behaviours and not self._corpus.record_sighting(gain.features):
            detail = "what it reaches has been reached before, by cases that were refused"
            return Verdict(execution, RefusalReason.NO_GAIN, detail)
        return None

    def admit(self, execution: Execution, gain: Gain, policy: Policy) -> Verdict:
        """Stores the case if it is wanted and is a fair test. Each check raises Refusal if it fails."""
        verdict = Verdict(execution)
        try:
            self._require_not_retired(execution.case)
            require_clean_end(execution)
            _require_coverage(execution)
            lines, branches = self._corpus.coverage.count(gain.features)
            verdict = Verdict(execution, lines=lines, branches=branches)
            gain = self._add_authored_gain(execution, gain, policy)
            self._require_wanted(execution, gain, policy)
            goal = _goal(gain, policy)
            minimized = self._minimize(execution, goal, gain, policy)
            accepted = self._triage_minimized_or_original(minimized, execution, goal, gain, policy)
            if not policy.store:
                return replace(verdict, execution=accepted.execution)
            stored = self._store(accepted, policy)
            if policy.keep_distinct_success and accepted.execution.case is not execution.case:
                self._corpus.metadata.set(_minimized_id(execution.case), case_id(stored.case))
            return replace(stored, unminimized=execution)
        except Refusal as refusal:
            self.log_refusal(execution.case, refusal, policy.always_log_refusal, to_bitmap(gain.features))
            return replace(verdict, reason=refusal.reason, detail=refusal.detail)

    def _add_authored_gain(self, execution: Execution, gain: Gain, policy: Policy) -> Gain:
        """A case that someone wrote also gains by a new effect of an option, or as a success unlike their others."""
        if len(gain.features) or not policy.keep_distinct_success:
            return gain
        if self._corpus.get(self._corpus.metadata.get(_minimized_id(execution.case))):
            return gain
        on_same_path = self._corpus.authored_with_points(to_bitmap(self._feedback.features(execution)))
        is_distinct = is_clean_success(execution.observation) and not any(
            _arguments(entry.case) == _arguments(execution.case) or entry.observation == execution.observation
            for entry in on_same_path
        )
        return Gain(gain.features, gain.behaviours | self._own_behaviours(execution, only_new=True), is_distinct)

    def _own_behaviours(self, execution: Execution, only_new: bool) -> frozenset[Behaviour]:
        """The effects of the case's command and options. Each takes a run to prove."""
        known = self._corpus.behaviours if only_new else frozenset()
        claims = [claim for claim in self._behaviour_feedback.claims_of(execution.case) if claim.behaviour not in known]
        with self._times.measure("prove behaviours"):
            return self._behaviour_feedback.prove(execution, claims)

    def _require_not_retired(self, case: Case) -> None:
        id = case_id(case)
        if id not in self._retired:
            return
        if all(retired.id != id for retired in self._corpus.store.retired()):
            self._corpus.store.retire(case, None)  # its inputs are needed to measure what only it reached
        raise Refusal(RefusalReason.RETIRED, f"the task has retired it: {self._retired[id]}")

    def _require_wanted(self, execution: Execution, gain: Gain, policy: Policy) -> None:
        features = self._feedback.features(execution)
        if self._corpus.replaces_retired_test(to_bitmap(features)):
            raise Refusal(RefusalReason.RETIRED, REPLACES_RETIRED)
        # A stored case is admitted again only for a new behaviour, or a new reason to keep it, such as a mutant.
        stored = self._corpus.get(case_id(execution.case))
        if stored and policy.store and policy.reason in (stored.reason, "coverage") and not gain.behaviours:
            raise Refusal(RefusalReason.NO_GAIN, "the corpus has it already")
        require_no_simple_dummy(execution)
        if policy.reason not in ("inherited", "pinned"):
            require_no_screen_codes(execution)
        if not gain and not policy.keep_without_gain:
            self._corpus.add_backup_if_needed(execution.case, features)
            raise Refusal(RefusalReason.NO_GAIN, NO_GAIN)

    def _minimize(self, execution: Execution, goal: Goal, gain: Gain, policy: Policy) -> Execution:
        """A case with no feature to preserve stays as it is. So does a bulk case that could lose a new behaviour."""
        should_minimize = len(goal.features) > 0 and not (gain.behaviours and policy.bulk)
        with self._times.measure("minimize"):
            effort = policy.effort if should_minimize else NO_EFFORT
            return minimize(self._executor, self._feedback, execution, goal, effort, self._should_stop)

    def _triage_minimized_or_original(
        self, minimized: Execution, original: Execution, goal: Goal, gain: Gain, policy: Policy
    ) -> _Accepted:
        """Minimizing may cause a refusal, so the original is tried next. A case with deferred checks gets one try."""
        # A case with no new feature is deflaked with few runs, so it may always wait.
        deflake_now = not policy.defer_deflaking or (self._deferrable_seconds <= 0 and len(goal.features) > 0)
        self._require_not_packed(minimized, goal, policy)
        if minimized is not original:
            try:
                return self._run_triage(minimized, Gain(gain.features), policy, deflake_now)
            except Refusal as refusal:
                if not deflake_now or refusal.reason is RefusalReason.RETIRED:
                    raise
            self._require_not_packed(original, goal, policy)
        return self._run_triage(original, gain, policy, deflake_now)

    def _require_not_packed(self, execution: Execution, goal: Goal, policy: Policy) -> None:
        if policy.preserve_intent and policy.effort is not NO_EFFORT:
            features = goal.features if len(goal.features) else self._feedback.features(execution)
            require_not_packed(self._executor, self._feedback, execution, features)

    def _run_triage(self, execution: Execution, gain: Gain, policy: Policy, deflake_now: bool) -> _Accepted:
        """Reruns the case, screens it, and deflakes it if that is not deferred."""
        self._require_not_retired(execution.case)
        is_only_for_behaviour = policy.bulk and not len(gain.features)
        needs_rerun = execution.is_forked or not (is_only_for_behaviour or execution.work > QUICK.work)
        execution, features = self._rerun(execution) if needs_rerun else (execution, self._feedback.features(execution))
        self._require_gain(features, gain, policy, otherwise="it does not reach the same code each time")
        try:
            screened, screening = self._screen_and_deflake(execution, deflake_now)
        except Refusal as refusal:
            if not refusal.may_be_masked:
                raise
            screened, screening = self._screen_and_deflake(execution, deflake_now)
        return _Accepted(screened, features, gain, screening, deflake_now)

    def _screen_and_deflake(self, execution: Execution, deflake_now: bool) -> tuple[Execution, Screening]:
        with self._times.measure("screen"):
            screening = self._triage.screen(execution)
        execution = replace(execution, observation=screening.observation or execution.observation)
        if deflake_now:
            with self._times.measure("deflake"):
                (refusal,) = self._triage.deflake([execution])
            if refusal:
                raise refusal
        return execution, screening

    def _store(self, accepted: _Accepted, policy: Policy) -> Verdict:
        execution = accepted.execution
        entry = CorpusEntry(
            id=case_id(execution.case),
            case=execution.case,
            reason=policy.reason,
            points=to_bitmap(accepted.features),
            observation=execution.observation,
            work=execution.work,
            programs=accepted.screening.programs,
            deflaked=accepted.deflaked,
            authored=policy.authored,
            triage_version=TRIAGE_VERSION,
            behaviours=accepted.gain.behaviours | self._own_behaviours(execution, only_new=policy.bulk),
        )
        with self._corpus.lock, self._times.measure("store"):
            self._corpus.sync()
            new = self._require_gain(accepted.features, accepted.gain, policy, otherwise="another case got there first")
            behaviours = len(entry.behaviours - self._corpus.behaviours)
            entry = self._named(self._merged_with_stored(entry))
            self._corpus.add(entry)
            if not accepted.deflaked and (len(new) or policy.mutant):
                self._deferrable_seconds -= likely_runs(execution) * accepted.screening.seconds
        lines, branches = self._corpus.coverage.count(new)
        logger.debug("kept %s (+%d lines, +%d branches): %s", entry.id, lines, branches, printable(entry.case.name))
        return Verdict(
            replace(execution, case=entry.case),
            lines=lines,
            branches=branches,
            behaviours=behaviours,
            missing_files=accepted.screening.missing_files,
        )

    def _rerun(self, execution: Execution) -> tuple[Execution, Features]:
        """Returns the first execution that the harness made, and the features that both runs have."""
        rerun = self._executor.run(execution.case)
        require_clean_end(rerun)
        _require_coverage(rerun)
        stable = np.intersect1d(self._feedback.features(execution), self._feedback.features(rerun), assume_unique=True)
        if execution.is_forked:
            require_no_simple_dummy(rerun)
        return rerun if execution.is_forked else execution, stable

    def _require_gain(self, features: Features, gain: Gain, policy: Policy, otherwise: str) -> Features:
        """Returns the features that are still new."""
        new = self._corpus.novel(features, policy.ignore_search_coverage)
        if (
            not Gain(new, gain.behaviours - self._corpus.behaviours, gain.is_distinct_success)
            and not policy.keep_without_gain
        ):
            raise Refusal(RefusalReason.NO_GAIN, otherwise)
        return new

    def _merged_with_stored(self, entry: CorpusEntry) -> CorpusEntry:
        """If the corpus has the same inputs already, what it knows about them is kept."""
        stored = self._corpus.get(entry.id)
        if stored is None:
            return entry
        if not entry.case.name or (stored.authored and not entry.authored):
            entry = replace(entry, case=stored.case, authored=stored.authored)
        if entry.reason == "coverage" or (entry.reason in ("mutant", "challenge") and stored.reason != "coverage"):
            entry = replace(entry, reason=stored.reason)
        return replace(
            entry, behaviours=entry.behaviours | stored.behaviours, deflaked=entry.deflaked or stored.deflaked
        )

    def _named(self, entry: CorpusEntry) -> CorpusEntry:
        if entry.case.name:
            return entry
        name = describe(entry.case, entry.observation, self._behaviour_feedback.interface(), self._program)
        return replace(entry, case=replace(entry.case, name=name))

    def log_refusal(self, case: Case, refusal: Refusal, always: bool, points: BitMap | None = None) -> None:
        """Counts a refusal, and stores it for the user to read. `points` are those that the case would have covered.

        Without `always`, only the first few of each reason are stored.
        """
        if refusal.reason is RefusalReason.NO_GAIN:
            return
        withheld = points if points and refusal.reason is not RefusalReason.RETIRED else BitMap()
        self.refusal_counter.add(str(refusal.reason), refusal.subject, withheld, suggested_reads(refusal.reads))
        with self._lock:
            self._refusal_counts[refusal.reason] += 1
            count = self._refusal_counts[refusal.reason]
        if always or count <= MAX_LOGGED_REFUSALS:
            logger.debug("refused %s (%s): %s", case_id(case), refusal.reason, printable(refusal.detail))
            refused = RefusedCase(case, refusal.reason, refusal.detail)
            self._corpus.store.add_refusal(refused, None if always else MAX_LOGGED_REFUSALS)

    def withdraw(self, entry: CorpusEntry, refusal: Refusal) -> None:
        """Sets aside an entry that failed a later check. Reload the corpus afterwards, to remove its coverage."""
        always_log = entry.authored or entry.reason in ("inherited", "pinned")
        self.log_refusal(entry.case, refusal, always_log, entry.points)
        if refusal.reason is RefusalReason.HARNESS_ERROR:  # not the case's fault, so the next run tries it again
            self._corpus.store.mark_stale(entry.id)
        else:
            self._corpus.store.set_aside(entry.id)


def observed(execution: Execution) -> Verdict:
    """The verdict on a case that is only run."""
    try:
        require_clean_end(execution)
    except Refusal as refusal:
        return Verdict(
            execution, RefusalReason.SLOW if execution.observation[-1].fault else refusal.reason, refusal.detail
        )
    return Verdict(execution, RefusalReason.NO_GAIN, NO_GAIN)


def _minimized_id(case: Case) -> MetadataKey[str]:
    """The id under which an authored case was stored after minimizing, so that giving it again adds nothing."""
    return MetadataKey[str](f"minimized {case_id(case)}", str, '""')


def _arguments(case: Case) -> list[tuple[bytes, ...]]:
    return [step.args for step in case.steps]


def _goal(gain: Gain, policy: Policy) -> Goal:
    """What minimizing must preserve."""
    if policy.mutant is None:
        return Goal(gain.features, policy.preserve_intent)
    features = np.union1d(gain.features, [policy.mutant.point])
    return Goal(features, policy.preserve_intent, policy.mutant.is_killed_by)


def _require_coverage(execution: Execution) -> None:
    if execution.coverage is None:
        raise Refusal(RefusalReason.UNMEASURED, NO_COUNTERS)
