"""Admission: checks an execution, minimizes its case, triages it, and stores it in the corpus."""

import logging
import math
import threading
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from fuzzgen.case import case_id
from fuzzgen.corpus import Corpus, CorpusEntry, RefusedCase
from fuzzgen.coverage.model import Point
from fuzzgen.executor import Execution, Executor
from fuzzgen.executor.conditions import DEFLAKE_RUNS
from fuzzgen.feedback import Features, Feedback, to_bitmap
from fuzzgen.harness import Case, printable
from fuzzgen.proposers.candidate import Policy, Verdict
from fuzzgen.timing import StageTimes
from fuzzgen.triage import Refusal, RefusalReason
from fuzzgen.triage.checks import TRIAGE_VERSION, Triage, require_clean_end, require_no_simple_dummy
from fuzzgen.triage.minimize import NO_EFFORT, QUICK, Goal, minimize
from fuzzgen.triage.naming import describe
from fuzzgen.triage.packed_cases import require_one_behaviour

logger = logging.getLogger(__name__)

MAX_LOGGED_REFUSALS = 20  # of each reason, for cases whose policy does not ask for all of them
# Waiting for a hang under the full timeout costs as much as thousands of cases, so very few bulk cases get that.
CASES_BEFORE_FIRST_RERUN = 2_000
CASES_PER_RERUN = 40_000

NO_GAIN = "it reaches no new line or branch"
NO_COUNTERS = "it ends without writing its coverage, as by _exit or exec"
REPLACES_RETIRED = "it covers all the code that was unique to a retired test"


class Admission:
    """Thread-safe. If it is `deterministic`, it never defers a check, so its verdicts depend on the cases alone."""

    def __init__(
        self,
        executor: Executor,
        feedback: Feedback,
        triage: Triage,
        corpus: Corpus,
        *,
        points: Sequence[Point],
        retired: Mapping[str, str],
        times: StageTimes,
        deterministic: bool = False,
    ) -> None:
        """`retired` is the task's table of retired tests: the reason for each, by id."""
        self._executor = executor
        self._feedback = feedback
        self._triage = triage
        self._corpus = corpus
        self._point_table = points
        self._retired = retired
        self._times = times
        self._deferrable_seconds = 0.0 if deterministic else math.inf
        self._refusal_counts: Counter[RefusalReason] = Counter()
        self._bulk_cases = 0
        self._reruns_used = 0
        self._lock = threading.Lock()  # for the counts above

    def limit_deferred_deflaking(self, seconds: float) -> None:
        """Once the deflaking runs that were put off would take this long, every further case is deflaked at once."""
        self._deferrable_seconds = min(self._deferrable_seconds, seconds)

    def admit(self, execution: Execution, new: Features, policy: Policy) -> Verdict:
        """Stores the case if it is wanted and is a fair test. `new` are its features that the corpus lacks."""
        verdict = Verdict(execution)
        try:
            self._require_not_retired(execution.case)
            require_clean_end(execution)
            _require_coverage(execution)
            lines, branches = self._corpus.coverage.count(new)
            verdict = Verdict(execution, lines=lines, branches=branches)
            self._require_wanted(execution, new, policy)
            return replace(self._minimize_and_store(execution, new, policy), unminimized=execution)
        except Refusal as refusal:
            self.log_refusal(execution.case, refusal, policy.always_log_refusal)
            return replace(verdict, reason=refusal.reason, detail=refusal.detail)

    def _require_not_retired(self, case: Case) -> None:
        id = case_id(case)
        if id not in self._retired:
            return
        if all(retired.id != id for retired in self._corpus.store.retired()):
            self._corpus.store.retire(case, None)  # its inputs are needed to measure what only it reached
        raise Refusal(RefusalReason.RETIRED, f"the task has retired it: {self._retired[id]}")

    def _require_wanted(self, execution: Execution, new: Features, policy: Policy) -> None:
        features = self._feedback.features(execution)
        if self._corpus.replaces_retired_test(to_bitmap(features)):
            raise Refusal(RefusalReason.RETIRED, REPLACES_RETIRED)
        # A stored case is admitted again only to change why it is kept, as when it turns out to kill a mutant.
        stored = self._corpus.get(case_id(execution.case))
        if stored and policy.reason in (stored.reason, "coverage"):
            raise Refusal(RefusalReason.NO_GAIN, "the corpus has it already")
        require_no_simple_dummy(execution)
        if not len(new) and not policy.keep_without_gain:
            self._corpus.add_backup_if_needed(execution.case, features)
            raise Refusal(RefusalReason.NO_GAIN, NO_GAIN)

    def _minimize_and_store(self, original: Execution, new: Features, policy: Policy) -> Verdict:
        goal = Goal(new, policy.preserve_intent)
        if policy.mutant:
            goal = Goal(np.union1d(new, [policy.mutant.point]), policy.preserve_intent, policy.mutant.is_killed_by)
        with self._times.measure("minimize"):
            minimized = minimize(self._executor, self._feedback, original, goal, policy.effort)
        deflake_now = not policy.defer_deflaking or self._deferrable_seconds <= 0
        self._require_not_packed(minimized, goal, policy)
        try:
            return self._triage_and_store(minimized, policy, deflake_now)
        except Refusal as refusal:
            if minimized is original or not deflake_now or refusal.reason is RefusalReason.RETIRED:
                raise
        # Minimizing may have caused the refusal, so the original gets a chance too.
        self._require_not_packed(original, goal, policy)
        return self._triage_and_store(original, policy, deflake_now)

    def _require_not_packed(self, execution: Execution, goal: Goal, policy: Policy) -> None:
        if policy.preserve_intent and policy.effort is not NO_EFFORT:
            require_one_behaviour(self._executor, self._feedback, execution, goal.features)

    def _triage_and_store(self, execution: Execution, policy: Policy, deflake_now: bool) -> Verdict:
        self._require_not_retired(execution.case)
        features = self._stable_features(execution)
        self._require_gain(features, policy, otherwise="it does not reach the same code each time")
        with self._times.measure("screen"):
            screening = self._triage.screen(execution)
        if deflake_now:
            with self._times.measure("deflake"):
                (refusal,) = self._triage.deflake([execution])
            if refusal:
                raise refusal
        entry = CorpusEntry(
            id=case_id(execution.case),
            case=execution.case,
            reason=policy.reason,
            points=to_bitmap(features),
            observation=execution.observation,
            work=execution.work,
            programs=screening.programs,
            deflaked=deflake_now,
            authored=policy.authored,
            triage_version=TRIAGE_VERSION,
        )
        with self._corpus.lock, self._times.measure("store"):
            self._corpus.sync()
            new = self._require_gain(features, policy, otherwise="another case got there first")
            entry = self._labelled(entry, new, policy)
            self._corpus.add(entry)
            if not deflake_now:
                self._deferrable_seconds -= DEFLAKE_RUNS * screening.seconds
        lines, branches = self._corpus.coverage.count(new)
        logger.debug("kept %s (+%d lines, +%d branches): %s", entry.id, lines, branches, printable(entry.case.name))
        stored = replace(execution, case=entry.case)
        return Verdict(stored, lines=lines, branches=branches, missing_files=screening.missing_files)

    def _stable_features(self, execution: Execution) -> Features:
        """Runs the case again, unless that is expensive, and returns the features that both runs have."""
        rerun = execution if execution.work > QUICK.work else self._executor.run(execution.case)
        require_clean_end(rerun)
        _require_coverage(rerun)
        return np.intersect1d(self._feedback.features(execution), self._feedback.features(rerun), assume_unique=True)

    def _require_gain(self, features: Features, policy: Policy, otherwise: str) -> Features:
        """Returns the features that are still new."""
        new = self._corpus.novel(features, policy.ignore_search_coverage)
        if not len(new) and not policy.keep_without_gain:
            raise Refusal(RefusalReason.NO_GAIN, otherwise)
        return new

    def _labelled(self, entry: CorpusEntry, new: Features, policy: Policy) -> CorpusEntry:
        """Names the entry. If the corpus has the same inputs already, their name, author and reason are kept."""
        stored = self._corpus.get(entry.id)
        if stored and not entry.case.name:
            entry = replace(entry, case=stored.case, authored=stored.authored)
        if stored and entry.reason == "coverage":
            entry = replace(entry, reason=stored.reason)
        if entry.case.name:
            return entry
        points = (self._point_table[number] for number in ([policy.mutant.point] if policy.mutant else new))
        return replace(entry, case=replace(entry.case, name=describe(entry.case, entry.observation, points)))

    def claim_full_limit_rerun(self, execution: Execution) -> bool:
        """Counts a bulk execution. Returns True if it hit a batch's limit on time or output, and a rerun is due."""
        with self._lock:
            self._bulk_cases += 1
            affordable = (self._bulk_cases - CASES_BEFORE_FIRST_RERUN) / CASES_PER_RERUN
            if not execution.observation[-1].fault or self._reruns_used > affordable:
                return False
            self._reruns_used += 1
            return True

    def drop_early(self, execution: Execution, new: Features, policy: Policy) -> Verdict | None:
        """The quick path for bulk cases. Returns a verdict, or None if the case is worth passing to `admit`."""
        try:
            require_clean_end(execution)
            _require_coverage(execution)
        except Refusal as error:
            refusal = error
            if execution.observation[-1].fault:  # it only hit the lower limits of a batch
                refusal = Refusal(RefusalReason.SLOW, f"in search, {error.detail}")
            self.log_refusal(execution.case, refusal, policy.always_log_refusal)
            return Verdict(execution, refusal.reason, refusal.detail)
        if not len(new):
            self._corpus.add_backup_if_needed(execution.case, self._feedback.features(execution))
            return Verdict(execution, RefusalReason.NO_GAIN, NO_GAIN)
        if not self._corpus.attempt_is_due(new):
            detail = "what it reaches has been reached before, by cases that were refused"
            return Verdict(execution, RefusalReason.NO_GAIN, detail)
        return None

    def log_refusal(self, case: Case, refusal: Refusal, always: bool) -> None:
        """Stores a refusal for the user to read. Without `always`, only the first few of each reason are stored."""
        if refusal.reason is RefusalReason.NO_GAIN:
            return
        with self._lock:
            self._refusal_counts[refusal.reason] += 1
            count = self._refusal_counts[refusal.reason]
        if always or count <= MAX_LOGGED_REFUSALS:
            logger.debug("refused %s (%s): %s", case_id(case), refusal.reason, printable(refusal.detail))
            refused = RefusedCase(case, refusal.reason, refusal.detail)
            self._corpus.store.add_refusal(refused, None if always else MAX_LOGGED_REFUSALS)

    def withdraw(self, entry: CorpusEntry, refusal: Refusal) -> None:
        """Removes an entry that failed a later check. Reload the corpus afterwards, to remove its coverage."""
        self.log_refusal(entry.case, refusal, always=entry.authored or entry.reason == "inherited")
        if refusal.reason is RefusalReason.HARNESS_ERROR:  # not the case's fault, so the next run tries it again
            self._corpus.store.mark_stale(entry.id)
        else:
            self._corpus.store.remove(entry.id)


def _require_coverage(execution: Execution) -> None:
    if execution.coverage is None:
        raise Refusal(RefusalReason.UNMEASURED, NO_COUNTERS)
