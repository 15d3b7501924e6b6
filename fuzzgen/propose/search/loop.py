"""Search: proposes a batch, lets the gate sift it, and learns from the verdicts."""

import itertools
import math
import random
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from hypothesis.configuration import set_hypothesis_home_dir
from platformdirs import user_cache_path

from fuzzgen.case import check_case
from fuzzgen.engine import Verdict, Why
from fuzzgen.engine.novelty import to_numbers
from fuzzgen.propose.proposer import Brief
from fuzzgen.propose.search.aim import Sights
from fuzzgen.propose.search.draft import Draft
from fuzzgen.propose.search.lore import Lore
from fuzzgen.propose.search.moves import MOVES, Move, Scene
from fuzzgen.propose.search.openings import OPENINGS, first_tries
from fuzzgen.propose.search.pool import Bandit, Parent, Pool
from fuzzgen.propose.search.text import Writer
from fuzzgen.propose.search.voices import Voices
from fuzzgen.replay import Case, Observation, Outcome, with_parents

BATCH = 16
REWEIGH_EVERY = 256  # tries
FIRST_TRIES = 2 * BATCH  # by when help has been read, and an input that works may be known
TIMEOUT_COST = 80.0  # runs


@dataclass(frozen=True)
class Try:
    case: Case
    opening: Iterator[Draft] | None = None  # that it came from, unless it is a mutation
    parent: Parent | None = None
    arms: tuple[tuple[Move, bool], ...] = ()  # each move that made it, and whether that was aimed


class Search:
    name = "search"
    parallel = True

    def __init__(self, brief: Brief) -> None:
        set_hypothesis_home_dir(user_cache_path("fuzzgen") / "hypothesis")  # which takes seconds to fill
        self._gate, self._allowance = brief.gate, brief.allowance
        self._rng, self._lock = random.Random(brief.seed), threading.Lock()
        self._lore = Lore(brief, self._rng)
        points = brief.gate.subject.build.meter.points
        self._pool, self._writer = Pool(len(points), self._rng), Writer(self._lore, self._rng)
        self._sights = Sights(points, self._lore.literals, brief.gate.novelty, self._rng)
        self._scene = Scene(self._writer, self._pool)
        self._voices = Voices(self._writer)
        self._urgent = deque([first_tries(self._lore)])
        self._moves = Bandit[tuple[Move, bool]](self._rng)
        for arm in itertools.product(MOVES, (False, True)):
            self._moves.add(arm, cost_of_a_gain=30)
        self._sources = Bandit[Iterator[Draft] | None](self._rng, greed=2)
        self._sources.add(None, cost_of_a_gain=5)
        for opening in (*(start(self._scene) for start in OPENINGS), self._voices.calls(self._pool)):
            self._sources.add(opening, cost_of_a_gain=1)
        self._adopted: set[str] = set()
        self._tries = 0

    def step(self) -> str | None:
        if not (count := self._allowance.take_runs(BATCH)):
            return "runs"
        with self._lock:
            self._adopt()
            self._sources.reweigh()
            self._moves.reweigh()
            tries = [self._propose() for _ in range(count)]
        verdicts = self._gate.sift([attempt.case for attempt in tries])
        with self._lock:
            for attempt, verdict in zip(tries, verdicts, strict=True):
                self._learn(attempt, verdict)
        return None

    def around(self, point: int, parents: Sequence[tuple[Case, Observation]], count: int) -> list[Case]:
        """Up to `count` variations on cases that reach a point, with the constants that stand near it."""
        place = self._gate.subject.build.meter.points[point]
        with self._lock:
            self._adopt()
            near, cases = self._lore.literals.near(place.file, place.line), []
            for case, observation in self._rng.choices(parents, k=count):
                parent = Parent(case, observation, np.array([point]), 1.0, 0)
                self._writer.hints = near if self._rng.random() < 0.5 else []
                cases.append(self._mutate(parent, self._moves.pick()).case)
        return list(filter(self._is_valid, cases))

    def _adopt(self) -> None:
        """Every kept case becomes a parent, whoever proposed it."""
        for kept in itertools.takewhile(lambda kept: kept.id not in self._adopted, reversed(self._gate.kept)):
            self._adopted.add(kept.id)
            self._pool.add(kept.case, kept.observation, to_numbers(kept.points), kept.work)
            draft, last = Draft(kept.case), kept.observation[-1]
            self._voices.listen(kept.case, last)
            for slot in draft.slots() if last.succeeded else ():
                self._lore.learn_text(draft[slot], proven=True)
            if b"--help" in draft.args or b"-h" in draft.args or b"sage" in last.stdout[:200] + last.stderr[:200]:
                own = b"\n".join(line for line in last.stderr.split(b"\n") if not any(a in line for a in draft.args))
                self._lore.learn_help(last.stdout + own)

    def _propose(self) -> Try:
        while True:
            self._tries += 1
            if self._tries % (BATCH * 2 if self._tries < 2_000 else REWEIGH_EVERY) == 1:
                self._pool.reweigh()
                self._sights.survey()
            if self._is_valid((attempt := self._next()).case):
                return attempt

    def _is_valid(self, case: Case) -> bool:
        try:
            if case.files:
                check_case(case)
                with_parents({**self._gate.subject.assets, **case.files})
        except ValueError:
            return False
        return True

    def _next(self) -> Try:
        self._writer.hints = []
        while self._urgent:
            if draft := next(self._urgent[0], None):
                return Try(draft.case())
            self._urgent.popleft()
        while self._tries > FIRST_TRIES and (opening := self._sources.pick()):
            if draft := next(opening, None):
                return Try(draft.case(), opening)
            self._sources.remove(opening)
        if not self._pool.parents:  # nothing has passed yet, so the bare command must do
            self._pool.add(Case(), (Outcome(1),), np.zeros(1, dtype=np.intp), 0)
        move, aimed = self._moves.pick()
        nearest, self._writer.hints = self._sights.aim(self._pool) if aimed else (None, [])
        return self._mutate(nearest or self._pool.pick(), (move, aimed))

    def _mutate(self, parent: Parent, first: tuple[Move, bool]) -> Try:
        draft, arms, scene = Draft(parent.case), [first], Scene(self._writer, self._pool, parent)
        while len(arms) < 4 and self._rng.random() < 0.35:
            arms.append((self._moves.pick()[0], first[1]))
        for move, _ in arms:
            move(draft, scene)
        parent.children += 1
        return Try(draft.case(), None, parent, tuple(arms))

    def _learn(self, attempt: Try, verdict: Verdict) -> None:
        reading = verdict.reading
        price = (
            self._pool.cost(attempt.case, reading.work) if reading else TIMEOUT_COST if verdict.why is Why.SLOW else 1.0
        )
        gain = 0.5 + math.log2(1 + verdict.lines) if verdict.kept else 0.0
        if attempt.opening or attempt.parent:
            self._sources.record(attempt.opening, gain, price)
        for arm in attempt.arms:
            self._moves.record(arm, gain / len(attempt.arms), price / len(attempt.arms))
        if attempt.parent:
            attempt.parent.children = 0 if verdict.kept else attempt.parent.children + int(price) - 1
        if reading:
            self._pool.saw(reading)
            if verdict.why is Why.DUMMY and verdict.lines:
                self._pool.add(verdict.case, verdict.observation, reading.points, reading.work)
                self._urgent.append(self._voices.amplify(verdict.case))
