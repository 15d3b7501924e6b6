"""The one gate. Every case, whoever proposed it, is measured, shrunk and triaged here before it is stored."""

import math
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
from pyroaring import BitMap

from fuzzgen.case import case_id, case_size, check_case
from fuzzgen.corpus import Corpus, Kept, Reason, Rejected
from fuzzgen.engine import triage
from fuzzgen.engine.conditions import UNANIMOUS_RUNS
from fuzzgen.engine.minimise import NONE, QUICK, THOROUGH, Effort, Foil, minimise
from fuzzgen.engine.naming import describe
from fuzzgen.engine.novelty import Novelty, Numbers, to_bitmap, to_numbers
from fuzzgen.engine.packing import require_one_behaviour
from fuzzgen.engine.runner import Runner, Trial
from fuzzgen.engine.subject import Subject
from fuzzgen.engine.verdict import Refusal, Verdict, Why
from fuzzgen.replay import Case, with_parents
from fuzzgen.toolchains.coverage import Report, Share

EXAMPLES = 20  # stored for each reason, of the refusals and findings that search causes
FIRST_HANG, RUNS_PER_HANG = 2_000, 40_000  # waiting out a hang costs thousands of runs, so search seldom may
MAX_RESERVE = 64 << 10  # bytes

NO_GAIN = "it reaches no new line or branch"
UNMEASURED = "it ends without writing its coverage, as by _exit or exec"


@dataclass(frozen=True)
class Terms:
    """On which a case is judged."""

    reason: Reason = "coverage"
    shrinking: Effort = THOROUGH
    careful: bool = True  # whether the dear checks are made now, rather than at freezing
    before_search: bool = False  # whether what only search has reached counts as new
    meant: bool = True  # whether someone may ask why it was refused
    foil: Foil | None = None


SIFTING = Terms(shrinking=QUICK, careful=False, meant=False)


class Gate:
    """Safe to use from several threads, each of which borrows a runner.

    A `reproducible` gate makes every check at once and pins what it can, so that verdicts depend on the cases alone.
    """

    def __init__(self, subject: Subject, corpus: Corpus, reproducible: bool = False) -> None:
        self.subject, self.corpus, self.reproducible = subject, corpus, reproducible
        self.novelty = Novelty(subject.build.meter.points)
        self.kept: list[Kept] = []
        self.refusals: Counter[str] = Counter()
        self.deferrable = math.inf  # seconds of dear checks that may still be left until freezing
        self._barred: list[BitMap] = []
        self._runners: list[Runner] = []
        self._idle: list[Runner] = []
        self._lock = threading.RLock()
        self._scouted = self._hangs_awaited = self._newest = 0
        self.reload()

    def close(self) -> None:
        for runner in self._runners:
            runner.close()

    @property
    def runs(self) -> int:
        """How often a binary has been run, triage included."""
        return sum(runner.runs for runner in self._runners)

    @contextmanager
    def runner(self) -> Iterator[Runner]:
        with self._lock:
            if not self._idle:
                self._runners.append(Runner(self.subject, pinned=self.reproducible))
                self._idle.append(self._runners[-1])
            runner = self._idle.pop()
        try:
            yield runner
        finally:
            self._idle.append(runner)

    def reload(self) -> None:
        """Takes the corpus as it now stands: after a withdrawal, or when another process has added to it."""
        with self._lock:
            self._newest, self.kept = self.corpus.newest(), self.corpus.kept()
            self._barred = [retired.points for retired in self.corpus.retired() if retired.points]
            self.novelty.reset((kept.points for kept in self.kept), self._barred)

    def catch_up(self) -> None:
        with self._lock:
            if self.corpus.newest() != self._newest:
                self.reload()

    def offer(
        self,
        case: Case,
        reason: Reason = "coverage",
        may_shrink: bool = True,
        before_search: bool = False,
        may_defer: bool = False,
    ) -> Verdict:
        """Judges one case that someone meant. Unless it `may_defer` the dear checks, the verdict is final.

        With `before_search` it is judged as if it had come before all that search has found.
        """
        with self.runner() as runner:
            try:
                check_case(case)
                with_parents({**self.subject.assets, **case.files})
            except ValueError as error:
                return self._refuse(Verdict(case, Why.INVALID, str(error)), meant=True)
            effort = THOROUGH if may_shrink and reason != "inherited" else NONE
            terms = Terms(reason, effort, self.reproducible or not may_defer, before_search)
            return self._judge(runner, runner.measure(case), terms)

    def offer_for(self, foil: Foil, case: Case) -> Verdict:
        """Judges a valid case that kills a mutant. It needs no gain, and is shrunk only while it still kills."""
        with self.runner() as runner:
            terms = Terms("mutant", QUICK, careful=self.deferrable <= 0, meant=case.origin != "search", foil=foil)
            return self._judge(runner, runner.measure(case), terms)

    def sift(self, cases: Sequence[Case]) -> list[Verdict]:
        """Judges many valid cases, most of which gain nothing. The dear checks wait until freezing."""
        with self.runner() as runner:
            return [self._sift(runner, trial) for trial in runner.scout(cases)] if cases else []

    def measure(self, cases: Sequence[Case]) -> Report:
        """What the official tool says of the cases together."""
        if not cases:
            return Report("none", Share(0, self.novelty.lines.total), None, None, {})
        with self.runner() as runner:
            counters = runner.accumulate(cases)
        return self.subject.build.meter.report(counters)

    def withdraw(self, kept: Kept, refusal: Refusal) -> None:
        """Takes back a case that failed late. Call `reload` afterwards, to take back its coverage."""
        meant = kept.case.origin != "search" or kept.reason == "inherited"
        self._refuse(Verdict(kept.case, refusal.why, refusal.detail), meant)
        self.corpus.remove(kept.id)

    def is_retired(self, id: str, points: BitMap) -> bool:
        return id in self.subject.task.retired or any(barred <= points for barred in self._barred)

    def _sift(self, runner: Runner, trial: Trial) -> Verdict:
        self._scouted += 1
        verdict = Verdict(trial.case, Why.NO_GAIN, NO_GAIN, 0, 0, trial.run.observation, trial.reading)
        try:
            triage.require_clean_end(trial.run, self.subject.build.meter)
        except Refusal as refusal:
            if refusal.why is Why.CRASH or refusal.why is Why.LINGERS:
                return self._refuse(replace(verdict, why=refusal.why, detail=refusal.detail), meant=False)
            if self._hangs_awaited > (self._scouted - FIRST_HANG) / RUNS_PER_HANG:
                return self._refuse(replace(verdict, why=Why.SLOW, detail=f"in search, {refusal.detail}"), False)
            self._hangs_awaited += 1
            trial = runner.measure(trial.case)
        else:
            if trial.reading is None:
                return self._refuse(replace(verdict, why=Why.UNMEASURED, detail=UNMEASURED), meant=False)
            gain = self.novelty.gain(trial.reading.points)
            if not len(gain):
                self._stand_by(trial.case, trial.reading.points)
                return verdict
            if not self.novelty.worth_triage(gain):
                return replace(verdict, detail="what it reaches has been reached before, by cases that were refused")
        return self._judge(runner, trial, replace(SIFTING, careful=self.reproducible or self.deferrable <= 0))

    def _judge(self, runner: Runner, trial: Trial, terms: Terms) -> Verdict:
        reason, careful = terms.reason, terms.careful
        verdict = Verdict(trial.case, observation=trial.run.observation, reading=trial.reading)
        try:
            if (id := case_id(trial.case)) in self.subject.task.retired:
                self._retire(trial.case)
            triage.require_clean_end(trial.run, self.subject.build.meter)
            if trial.reading is None:
                raise Refusal(Why.UNMEASURED, UNMEASURED)
            gain = self._gain(trial.reading.points, terms)
            lines, branches = self.novelty.count(gain)
            verdict = replace(verdict, lines=lines, branches=branches)
            if self.is_retired(id, to_bitmap(trial.reading.points)):
                raise Refusal(Why.RETIRED, "it reaches all that only a retired test reached")
            if (known := self.corpus.reason_kept(id)) and (known == reason or reason == "coverage"):
                raise Refusal(Why.NO_GAIN, "the corpus has it already")
            triage.require_work(trial.case, trial.run.observation)
            if reason == "coverage" and not len(gain):
                self._stand_by(trial.case, trial.reading.points)
                raise Refusal(Why.NO_GAIN, NO_GAIN)
            gain = np.union1d(gain, [terms.foil.point]) if terms.foil else gain
            small = minimise(runner, trial, gain, terms.shrinking.calls(trial.case, trial.reading.work), terms.foil)
            if may_be_packed := trial.case.origin == "agent" and terms.shrinking is not NONE:
                require_one_behaviour(runner, small, gain)
            try:
                return self._admit(runner, small, terms)
            except Refusal as refusal:
                if small is trial or not careful or refusal.why is Why.RETIRED:
                    raise
                if may_be_packed:
                    require_one_behaviour(runner, trial, gain)
                return self._admit(runner, trial, terms)  # shrinking may be what spoiled it
        except Refusal as refusal:
            return self._refuse(replace(verdict, why=refusal.why, detail=refusal.detail), terms.meant)

    def _admit(self, runner: Runner, trial: Trial, terms: Terms) -> Verdict:
        reason, careful = terms.reason, terms.careful
        case, observation, id = trial.case, trial.run.observation, case_id(trial.case)
        if id in self.subject.task.retired:
            self._retire(case)
        costly = trial.reading and trial.reading.work > QUICK.work
        again = trial if costly else runner.measure(case)  # only points that both runs reach are credited
        if trial.reading is None or again.reading is None:
            raise Refusal(Why.UNMEASURED, UNMEASURED)
        points = np.intersect1d(trial.reading.points, again.reading.points, assume_unique=True)
        if reason == "coverage" and not len(self._gain(points, terms)):
            raise Refusal(Why.NO_GAIN, "it does not reach the same code each time")
        programs, seconds = triage.screen(runner, case, observation)
        kept = Kept(id, case, reason, to_bitmap(points), observation, trial.reading.work, programs, careful)
        if careful and (refusals := triage.confirm(runner, [kept])):
            raise refusals[id]
        with self._lock:
            self.catch_up()
            gain = self._gain(points, terms)
            if reason == "coverage" and not len(gain):
                raise Refusal(Why.NO_GAIN, "another case got there first")
            if not case.name:  # search may have come upon a kept case again, which keeps its name and origin
                case = next((earlier.case for earlier in self.kept if earlier.id == id), case)
            about = (self.subject.build.meter.points[n] for n in ([terms.foil.point] if terms.foil else gain))
            named = replace(case, name=case.name or describe(case, observation, about))
            standing = self.corpus.reason_kept(id) if reason == "coverage" else None  # an inherited test stays one
            self.corpus.keep(kept := replace(kept, case=named, reason=standing or reason))
            self.kept.append(kept)
            self._newest = self.corpus.newest()
            self.novelty.credit(points, careful)
            self.deferrable -= 0 if careful else UNANIMOUS_RUNS * seconds
        return Verdict(named, None, "", *self.novelty.count(gain), observation, trial.reading)

    def _gain(self, points: Numbers, terms: Terms) -> Numbers:
        if not terms.before_search:
            return self.novelty.gain(points)
        meant = (kept.points for kept in self.kept if kept.case.origin != "search")
        return to_numbers(to_bitmap(points).difference(BitMap(), *meant, *self._barred))

    def _stand_by(self, case: Case, points: Numbers) -> None:
        if self.novelty.backs_up(points) and case_size(case) < MAX_RESERVE:
            with self._lock:
                self.catch_up()
                self.corpus.reserve(case, to_bitmap(points))
                self._newest = self.corpus.newest()

    def _retire(self, case: Case) -> None:
        if all(retired.id != case_id(case) for retired in self.corpus.retired()):
            self.corpus.retire(case, None)
        raise Refusal(Why.RETIRED, f"the task has retired it: {self.subject.task.retired[case_id(case)]}")

    def _refuse(self, verdict: Verdict, meant: bool) -> Verdict:
        if verdict.why and verdict.why is not Why.NO_GAIN:
            self.refusals[verdict.why] += 1
            if verdict.why is not Why.INVALID and (meant or self.refusals[verdict.why] <= EXAMPLES):
                self.corpus.reject(Rejected(verdict.case, verdict.why, verdict.detail), None if meant else EXAMPLES)
        return verdict
