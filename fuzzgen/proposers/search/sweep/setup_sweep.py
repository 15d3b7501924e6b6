"""Sweeps a program that keeps state: its documented commands with other operands, and one command after another."""

import itertools
import os
import random
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

from fuzzgen.case import WORKING_FOLDER
from fuzzgen.executor import Execution
from fuzzgen.feedback.behaviour import Behaviour, BehaviourKind, Claim
from fuzzgen.harness import Case, Outcome, Step, excerpt
from fuzzgen.interface.help_text import reports_unknown_option
from fuzzgen.proposers import policies
from fuzzgen.proposers.candidate import Candidate
from fuzzgen.proposers.search.dictionary import Dictionary
from fuzzgen.proposers.search.setup import Setup, documented_calls
from fuzzgen.proposers.search.setup_search import works
from fuzzgen.proposers.search.stages import Stage

T = TypeVar("T")

BATCH = 32
MAX_KNOWN_WORDS = 10
MAX_ERRORS = 3  # of one command
NEW_WORDS = (b"harbour", b"two words", "café".encode(), b"a.b", b"sub/item", b"..", b"", WORKING_FOLDER)


class SetupSweep:
    def __init__(self, setup: Setup, dictionary: Dictionary, rng: random.Random) -> None:
        self._setup = setup
        self._dictionary = dictionary
        self._rng = rng
        self._results: list[Outcome] = []  # of the last steps that have been claimed, or that need no setup
        self._errors: list[str] = []  # the command of each claimed error
        self._working: list[tuple[Case, Outcome]] = []  # calls, with what they do after the setup alone

    def run(self, limit: int) -> Stage[None]:
        """Claims about `limit` cases at most, each with a result of its own."""
        calls = documented_calls(self._dictionary)
        without_setup = [execution.observation[-1] for execution in (yield calls)]
        self._results += without_setup  # a test should not rely on a setup that it does not need
        executions = yield from self._try(calls)
        results = (execution.observation[-1] for execution in executions)
        worth_varying = [call for call, last in zip(calls, results, strict=True) if not last.fault]
        varied = list(self._with_other_operands(worth_varying))
        self._rng.shuffle(varied)
        for batch in _batches(varied[:limit]):
            yield from self._try(batch)
            if len(self._results) > limit // 2:
                break
        yield from self._sequences(limit)

    def _try(self, calls: Sequence[Case]) -> Stage[Sequence[Execution]]:
        executions = yield [self._setup.before(call) for call in calls]
        new = [(call, each) for call, each in zip(calls, executions, strict=True) if self._is_new(each)]
        self._working += [(call, execution.observation[-1]) for call, execution in new if works(execution)]
        yield list(self._claims([execution for _, execution in new], BehaviourKind.VALUE))
        return executions

    def _sequences(self, limit: int) -> Stage[None]:
        """A call that changes files, and then one whose result it changes. Calls that only report come first."""
        writers = [call for call, outcome in self._working if outcome.effects]
        pairs = list(itertools.product(writers, self._working))
        self._rng.shuffle(pairs)
        pairs.sort(key=lambda pair: bool(pair[1][1].effects))
        for batch in _batches(pairs[:limit]):
            executions = yield [self._setup.then(first).before(second) for first, (second, _) in batch]
            yield list(self._claims(list(filter(self._is_new, executions)), BehaviourKind.PAIR))
            if len(self._results) > limit:
                break

    def _with_other_operands(self, calls: Sequence[Case]) -> Iterator[Case]:
        """Replaces one operand, or adds one, with a word that the setup or the docs use, or with a new word."""
        locate = self._dictionary.interface.locate
        steps = [*self._setup.steps, *(call.steps[0] for call in calls)]
        operands = [arg for step in steps for arg in step.args[locate(step.args)[1] :] if not arg.startswith(b"-")]
        known = list(dict.fromkeys([*map(os.path.basename, self._setup.data_files), *operands]))[:MAX_KNOWN_WORDS]
        for call in calls:
            args = call.steps[0].args
            positions = [at for at in range(locate(args)[1], len(args)) if not args[at].startswith(b"-")]
            for at, word in itertools.product(positions or [len(args)], [*known, *NEW_WORDS]):
                yield replace(call, steps=(Step((*args[:at], word, *args[at + 1 :])),))

    def _is_new(self, execution: Execution) -> bool:
        """Records the last step's result. Only a few failures of each command count."""
        last = execution.observation[-1]
        if last in self._results or reports_unknown_option(last.stderr):
            return False
        if not works(execution):
            command = self._command(execution.case)
            if self._errors.count(command) >= MAX_ERRORS:
                return False
            self._errors.append(command)
        self._results.append(last)
        return True

    def _claims(self, executions: Sequence[Execution], kind: BehaviourKind) -> Iterator[Candidate]:
        for execution in executions:
            steps = execution.case.steps[len(self._setup.steps) :]
            name = ", then ".join(excerpt(b" ".join(step.args), 60) for step in steps)
            claimed = BehaviourKind.ERROR if execution.observation[-1].status else kind
            claim = Claim(Behaviour(claimed, self._command(execution.case), detail=name))
            yield policies.bulk(replace(execution.case, name=f"{name}, after a setup"), (claim,))

    def _command(self, case: Case) -> str:
        return self._dictionary.interface.locate(case.steps[-1].args)[0].name


def _batches(items: Sequence[T]) -> Iterator[Sequence[T]]:
    return (items[start : start + BATCH] for start in range(0, len(items), BATCH))
