"""Strengthening: looks for cases that tell a surviving mutant from gold."""

import random
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import takewhile

from pyroaring import BitMap

from fuzzgen.case import case_size
from fuzzgen.corpus import Kept
from fuzzgen.engine import Verdict, Why
from fuzzgen.engine.minimise import Foil
from fuzzgen.engine.novelty import to_bitmap
from fuzzgen.engine.runner import SCOUTING_SECONDS
from fuzzgen.engine.upkeep import SUITE_NOTE
from fuzzgen.mismatch import excerpt
from fuzzgen.mutation.arena import Arena, Arenas, NoMutant
from fuzzgen.mutation.mutants import Mutant
from fuzzgen.mutation.scoring import SURVIVED, Scorer
from fuzzgen.propose import Brief
from fuzzgen.propose.search import Search
from fuzzgen.records import dumps, encode_inputs
from fuzzgen.replay import Case, Observation

BATCH = 32
PATIENCE = 12  # batches, after which a new mutant is likelier to pay than more tries at this one
BANK, BANK_CASE = 4_000, 16 << 10  # how many cases that ran are kept for other survivors, and their largest size
PARENTS = 40
SHOWINGS = 2  # after which a model is taken to have passed a survivor over
WORTH_A_REQUEST, GATHERING = 25, 90.0  # new survivors, and the seconds that a model waits for so many
TICK = 0.25
HASTE = 5 * SCOUTING_SECONDS


@dataclass(frozen=True)
class Shot:
    """A case that has run on the instrumented binary."""

    case: Case
    observation: Observation
    points: BitMap


@dataclass(eq=False)
class Prey:
    mutant: Mutant
    batches: int = 0
    shown: int = 0  # to a model
    parents: deque[Shot] = field(default_factory=lambda: deque(maxlen=PARENTS))


class Hunt:
    """A proposer, and the `Quarry` of a model. Between survivors, it tries `further` mutants to find more."""

    name = "search"
    parallel = True

    def __init__(
        self, brief: Brief, arenas: Arenas, scorer: Scorer, survivors: Iterable[Mutant], further: Iterable[Mutant]
    ) -> None:
        self._gate, self._allowance, self._arenas, self._scorer = brief.gate, brief.allowance, arenas, scorer
        self._search, self._rng, self._lock = Search(brief), random.Random(brief.seed), threading.Lock()
        self._prey, self._further = [Prey(mutant) for mutant in survivors], deque(further)
        self._patience = PATIENCE
        self._bank = deque((Shot(kept.case, kept.observation, kept.points) for kept in brief.gate.kept), BANK)
        self._spare = {kept.id for kept in brief.gate.kept} - set(brief.gate.corpus.note(SUITE_NOTE, ()))

    def step(self) -> str | None:
        with self._lock:
            prey = min(self._prey, key=lambda each: each.batches, default=None)
            mutant = self._further.popleft() if self._further and (not prey or prey.batches >= self._patience) else None
            if prey and not mutant:
                prey.batches += 1
        if mutant:
            if self._scorer.fate(mutant, self._suite()) == SURVIVED:
                self._prey.append(Prey(mutant))
        elif prey:
            self._shoot(prey, self._from_bank(prey) if not prey.parents else self._from_search(prey))
        return None if mutant or prey else "done"

    def wait(self) -> bool:
        """Meanwhile search tries only the bank on each, and goes on to find more. The first showing needs just one."""
        self._patience = 1
        deadline = time.monotonic() + (GATHERING if any(prey.shown for prey in self._prey.copy()) else 0)
        while self._further and not self._allowance.stopping.wait(TICK):
            unseen = sum(not prey.shown for prey in self._prey.copy())
            if unseen >= (WORTH_A_REQUEST if time.monotonic() < deadline else 1):
                break
        self._patience = PATIENCE
        return bool(self._news())

    def describe(self) -> Iterator[str]:
        """The survivors that a model has seen least, each with the smallest case that reaches it."""
        for prey in sorted(self._news(), key=lambda each: (each.shown, each.mutant.file, each.mutant.start)):
            reaching = (kept.case for kept in self._gate.kept if prey.mutant.point in kept.points)
            nearest = excerpt(dumps(encode_inputs(min(reaching, key=case_size, default=Case()))))
            function = self._gate.subject.build.meter.points[prey.mutant.point].function
            changes = prey.mutant.diff(context=5).split("\n", 3)[3].expandtabs(1)
            yield f"{prey.mutant.file}:{prey.mutant.line} {function}\n{changes}\nreached by: {nearest}"
            prey.shown += 1

    def follow_up(self, verdict: Verdict) -> Verdict:
        """A model's case is tried on every survivor that it reaches."""
        if verdict.kept:
            with self._arenas.borrow() as arena:
                self._sweep(arena, verdict)
        if verdict.why is not Why.NO_GAIN or not verdict.reading:
            return verdict
        shot = Shot(verdict.case, verdict.observation, to_bitmap(verdict.reading.points))
        outcomes = (self._shoot(prey, [shot]) for prey in self._prey.copy() if prey.mutant.point in shot.points)
        outcome = next(filter(None, outcomes), verdict)
        self._bank.append(shot)  # only now, or search might win with a nameless copy
        return outcome

    def _news(self) -> list[Prey]:
        return [prey for prey in self._prey.copy() if prey.shown < SHOWINGS]

    def _suite(self) -> list[Kept]:
        return [kept for kept in self._gate.kept if kept.id not in self._spare or kept.reason == "mutant"]

    def _from_bank(self, prey: Prey) -> list[Shot]:
        """Cases that have run for other survivors cost only a run of the mutant."""
        shots = [shot for shot in self._bank.copy() if prey.mutant.point in shot.points]
        shots = self._rng.sample(shots, min(len(shots), BATCH * PATIENCE // 2))
        tests = [Shot(k.case, k.observation, k.points) for k in self._gate.kept if prey.mutant.point in k.points]
        prey.parents.extend(self._rng.sample(tests, min(len(tests), PARENTS // 2)) + shots[: PARENTS // 2])
        return shots

    def _from_search(self, prey: Prey) -> list[Shot]:
        """Each case that still reaches the line, and does something new, is a parent of the next."""
        parents = [(shot.case, shot.observation) for shot in prey.parents.copy()]
        cases = self._search.around(prey.mutant.point, parents, self._allowance.take_runs(BATCH))
        seen, shots = [observation for _, observation in parents], []
        for verdict in self._gate.sift(cases):
            if verdict.reading and verdict.why in (None, Why.NO_GAIN) and case_size(verdict.case) < BANK_CASE:
                shot = Shot(verdict.case, verdict.observation, to_bitmap(verdict.reading.points))
                shots += [shot] if prey.mutant.point in shot.points else []
                if shot.observation not in seen:
                    seen.append(shot.observation)
                    self._bank.append(shot)
                    prey.parents.extend([shot] if prey.mutant.point in shot.points else [])
        return shots

    def _shoot(self, prey: Prey, shots: Sequence[Shot]) -> Verdict | None:
        """The verdict on the first that kills it, if any does."""
        with self._arenas.borrow() as arena:
            foil = Foil(prey.mutant.point, partial(self._kills, arena, prey))
            going = takewhile(lambda _: prey in self._prey and not self._allowance.stopping.is_set(), shots)
            if not (hit := next((shot for shot in going if foil.is_killed(shot.case, shot.observation)), None)):
                return None
            if not (verdict := self._gate.offer_for(foil, hit.case)).kept:
                prey.batches += 1  # a refusal costs as much as a batch
                return verdict
            self._release(prey)
            self._sweep(arena, verdict)
            return replace(verdict, detail=f"it kills the mutant at {prey.mutant.file}:{prey.mutant.line}")

    def _sweep(self, arena: Arena, kept: Verdict) -> None:
        """A new test often kills more than the mutant that it was kept for."""
        points = to_bitmap(kept.reading.points) if kept.reading else BitMap()
        for prey in self._prey.copy():
            if prey.mutant.point in points and self._kills(arena, prey, kept.case, kept.observation):
                self._release(prey)

    def _kills(self, arena: Arena, prey: Prey, case: Case, observation: Observation) -> bool:
        try:
            return arena.differs(arena.build(prey.mutant), case, observation, HASTE)
        except NoMutant:  # it built when it was scored, so the build is at fault
            self._release(prey)
            return False

    def _release(self, prey: Prey) -> None:
        with self._lock:
            if prey in self._prey:
                self._prey.remove(prey)
