"""The loop of search at a terminal. Each new kind of screen gets a sweep of the keys, and kept cases are mutated."""

import re
import threading
import zlib
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from fuzzgen.executor import Execution
from fuzzgen.feedback.behaviour import Behaviour, BehaviourKind, Claim
from fuzzgen.harness import Action, Case, Keys, Resize, Screen, describe_action
from fuzzgen.manual import files_below
from fuzzgen.proposers import policies
from fuzzgen.proposers.candidate import Candidate, Verdict
from fuzzgen.proposers.proposer import Proposals, ProposerContext
from fuzzgen.proposers.search.mutation_context import MutationContext
from fuzzgen.proposers.search.option_uses import variable_sweep
from fuzzgen.proposers.search.stock.repositories import repositories
from fuzzgen.proposers.search.sweeping_search import Sweep, SweepingSearch, run_unstored
from fuzzgen.proposers.search.terminal.mutators import MAX_ACTIONS, TerminalMutator
from fuzzgen.proposers.search.terminal.starts import find_starts
from fuzzgen.proposers.search.terminal.sweeps import action_sweep, with_actions
from fuzzgen.proposers.search.terminal.vocabulary import Vocabulary
from fuzzgen.proposers.search.value_generator import ValueGenerator
from fuzzgen.triage import RefusalReason

CLAIM_CHANCE = 0.7  # that a batch has a case which is proposed again as a test
MIN_EFFECTIVE = 4  # actions that must be known, for two random ones to make a test distinct
RESIZES: list[Action] = [Resize(columns, 20) for columns in range(50, 80)]  # which serve until then
SCREEN_TEST_SHARE = 0.4  # of the suite, for tests that have only a new key or a new kind of screen
MAX_SOURCE = 4 << 20  # bytes that are searched for keys
# The share of search's time, for a program that is full-screen by default, in one mode, or only prompts for lines.
FULL_SCREEN_SHARE = 0.9
MODE_SHARE = 0.35
PROMPT_SHARE = 0.05


class TerminalSearch(SweepingSearch):
    def __init__(self, context: ProposerContext, generator: ValueGenerator, lock: threading.Lock) -> None:
        super().__init__(context, generator, lock)
        self.share = 0.0  # of search's time. It stays 0 unless the program is interactive.
        self._to_claim: deque[Candidate] = deque()
        self._effective: dict[Action, None] = {}  # the actions that change a start's screen, in order
        self._kinds: set[str] = set()
        self._transitions: set[tuple[str, str, str]] = set()

    def owns(self, case: Case) -> bool:
        return case.has_terminal

    def probe(self) -> Proposals[None]:
        """Finds out whether the program is interactive. Its few runs do not count against the budget."""
        dictionary = self._generator.dictionary
        fixture = next(iter(repositories().values())) if dictionary.mentions_repositories else {}
        stage = find_starts(dictionary, self._context.manual.text, self._context.target.may_be_interactive, fixture)
        starts = yield from run_unstored(stage)
        if not starts:
            return
        best = starts[0]
        is_full_screen = best.observation[-1].screens[0].fills_terminal
        command, _ = dictionary.interface.locate(best.case.steps[-1].args)
        is_mode = bool(command.path) or any(arg.startswith(b"-") for arg in best.case.steps[-1].args)
        with self._lock:
            self._add_starts(starts)
            self._sweeps += [
                Sweep(self._option_sweeps(best.case), gains=20),
                Sweep(variable_sweep(best.case, dictionary), gains=8),
            ]
            for number, start in enumerate(starts):
                self._kinds.add(self._kind(start.observation[-1].screens[-1]))
                self._sweeps.append(Sweep(action_sweep(start.case, self._vocabulary), gains=4 if number else 20))
        self.share = PROMPT_SHARE if not is_full_screen else MODE_SHARE if is_mode else FULL_SCREEN_SHARE

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        build = self._context.target.build
        paths = (
            path
            for file in dict.fromkeys(point.file for point in build.points)
            for path in files_below(build.tree, file)
        )
        headers = (path for path in files_below(build.source, ".") if path.suffix == ".h")
        source = b"\n".join(path.read_bytes() for path in {*paths, *headers})[:MAX_SOURCE]
        return Vocabulary(self._generator.dictionary, self._context.manual.text, source.decode(errors="replace"))

    @cached_property
    def _mutator(self) -> TerminalMutator:
        return TerminalMutator(MutationContext(self._generator, self._scheduler, ()), self._vocabulary)

    @cached_property
    def _source_words(self) -> frozenset[str]:
        text = b" ".join(self._generator.dictionary.literals.strings).decode(errors="replace")
        return frozenset(re.findall(r"[A-Za-z]{3,}", text))

    def _mutate(self, case: Case) -> Case:
        return self._mutator.mutate(case)

    def _kind(self, screen: Screen) -> str:
        """Screens are of one kind if they show the same words of the program's own, in the same styles."""
        words = self._source_words.intersection(re.findall(r"[A-Za-z]{3,}", screen.text))
        looks = {name for *_, name in screen.styles}
        parts = (sorted(words), sorted(looks), screen.traits, screen.cursor is None, screen.moving, screen.running)
        return f"{zlib.crc32(repr(parts).encode()):08x}"

    def _observe(self, sweep: Sweep | None, verdict: Verdict) -> None:
        execution = verdict.unminimized or verdict.execution
        last = execution.observation[-1]
        if not last.screens or verdict.reason not in (None, RefusalReason.NO_GAIN):
            return
        has_new_code = verdict.kept and bool(verdict.lines or verdict.branches)
        actions = execution.case.steps[-1].actions
        kind = self._kind(last.screens[-1])
        is_new_kind = kind not in self._kinds
        self._kinds.add(kind)
        if sweep:
            sweep.gains += min(verdict.lines, 10) / 5 + 0.5 if has_new_code else 0.2 * is_new_kind
        if has_new_code and actions and isinstance(actions[-1], Keys):
            self._vocabulary.reward(actions[-1].keys[-1])
        if is_new_kind:
            self._vocabulary.learn(last.screens[-1].text)
        shortest = verdict.execution
        can_go_on = shortest.observation[-1].running and len(shortest.case.steps[-1].actions) < MAX_ACTIONS
        if can_go_on and (is_new_kind or (has_new_code and verdict.lines > 2)):
            expected = (2 if is_new_kind else 0.5) * (1 + min(verdict.lines, 30) / 10 if has_new_code else 0.25)
            self._sweeps.append(Sweep(action_sweep(shortest.case, self._vocabulary), expected))
        if len(actions) == 1 and last.running and last.screens[0] != last.screens[-1]:
            self._effective[actions[0]] = None
        if self.share > PROMPT_SHARE and self._context.suite_size and not verdict.kept:
            self._claim_if_new(execution, kind, is_new_kind)

    def _with_other_results(self, case: Case) -> Iterator[Case]:
        """Adds actions that are known to change a screen."""
        while self.share > PROMPT_SHARE and len(case.steps[-1].actions) <= MAX_ACTIONS:
            actions = list(self._effective) if len(self._effective) >= MIN_EFFECTIVE else RESIZES
            yield with_actions(case, *self._rng.sample(actions, 2))

    def _next_claim(self) -> Candidate | None:
        return self._to_claim.popleft() if self._to_claim and self._rng.random() < CLAIM_CHANCE else None

    def _claim_if_new(self, execution: Execution, kind: str, is_new_kind: bool) -> None:
        """Proposes a case again, as a test, if its last action has a new visible effect."""
        last = execution.observation[-1]
        actions = execution.case.steps[-1].actions
        has_room = len(self._transitions) < SCREEN_TEST_SHARE * (self._context.suite_size or 0)
        if not has_room or not actions or len(last.screens) != len(actions) + 1:
            return
        before, after = last.screens[-2:]
        if before == after and not (after.running and last.effects and is_new_kind):
            return
        action = "typing" if _only_types(actions[-1], before, after) else describe_action(actions[-1])
        transition = (self._kind(before), action, kind)
        is_tested = sum(each[1] == action for each in self._transitions) >= (6 if is_new_kind else 3)
        if transition not in self._transitions and not is_tested:
            self._transitions.add(transition)
            behaviour = Behaviour(BehaviourKind.SCREEN, "", action, f"{transition[0]} to {kind}")
            self._to_claim.append(policies.bulk(replace(execution.case, name=""), (Claim(behaviour),)))


def _only_types(action: Action, before: Screen, after: Screen) -> bool:
    """Whether a single character was typed, and merely appeared."""
    if not isinstance(action, Keys) or len(action.keys) != 1 or len(action.keys[0]) != 1:
        return False
    has_moved_on = bool(before.cursor and after.cursor == (before.cursor[0] + 1, before.cursor[1]))
    return has_moved_on and after.text.count(action.keys[0]) != before.text.count(action.keys[0])
