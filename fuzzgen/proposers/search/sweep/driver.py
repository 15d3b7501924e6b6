"""Runs the sweeps of all commands in turn, so that each gets a share of the suite that suits its options."""

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from fuzzgen.executor import Execution
from fuzzgen.feedback.behaviour import Behaviour, BehaviourKind, Claim
from fuzzgen.harness import Case, Step, from_name
from fuzzgen.interface import Command
from fuzzgen.proposers import policies
from fuzzgen.proposers.candidate import Candidate, Verdict
from fuzzgen.proposers.proposer import ProposerContext
from fuzzgen.proposers.search.bases import Base, Quality
from fuzzgen.proposers.search.dictionary import Dictionary
from fuzzgen.proposers.search.setup import Setup
from fuzzgen.proposers.search.stages import Stage
from fuzzgen.proposers.search.sweep.command_sweep import CommandSweep, Quota
from fuzzgen.proposers.search.sweep.setup_sweep import SetupSweep
from fuzzgen.proposers.search.sweep.variant import Variant
from fuzzgen.triage import RefusalReason

RUNS_PER_TEST = 10  # a case that is only run costs about this much less than one that is triaged and kept
MAX_REFUSALS = 12  # more than a command's kept cases, after which its results are taken to be unfit for tests
FURTHER_BASE_WEIGHT = 4  # a command's first base gets this many times the turns of a further one


@dataclass
class _Running:
    sweep: CommandSweep
    weight: float  # what a turn costs it
    stage: Stage[None]
    executions: Sequence[Execution] | None = None  # of its last batch. None before its first turn.
    cost: float = 0.0


class Sweep:
    def __init__(self, context: ProposerContext, dictionary: Dictionary, rng: random.Random) -> None:
        self._context = context
        self._dictionary = dictionary
        self._rng = rng
        self._kept: Counter[str] = Counter()  # by command
        self._refused: Counter[str] = Counter()

    def record(self, command: str, verdict: Verdict) -> None:
        """Notes the verdict on a candidate that claimed a behaviour of the command."""
        if verdict.kept:
            self._kept[command] += 1
        elif verdict.reason not in (
            RefusalReason.NO_GAIN,
            RefusalReason.DUMMY,
            RefusalReason.CRASH,
            RefusalReason.SLOW,
        ):
            self._refused[command] += 1

    def run(self, bases: Sequence[Base], setup: Setup, suite_size: int) -> Stage[None]:
        """Ends when the corpus has enough tests of behaviour for the suite, or when nothing is left to try."""
        yield self._help_and_version()
        if setup:  # without steps it holds no state, and the options matter more
            yield from SetupSweep(setup, self._dictionary, self._rng).run(suite_size // (2 if setup.steps else 8))
        running = self._start(bases, suite_size)
        while running and self._tests_in_corpus() < suite_size:
            turn = min(running, key=lambda each: each.cost)
            command = turn.sweep.plain.command.name
            try:
                batch = next(turn.stage) if turn.executions is None else turn.stage.send(turn.executions)
            except StopIteration:
                running.remove(turn)
                continue
            new = [each for each in batch if isinstance(each, Case) or not self._is_known(each)]
            kept_before = self._kept[command]
            turn.executions = yield batch if new or turn.executions is None else []  # only a first claim needs a result
            turn.cost += turn.weight * (self._kept[command] - kept_before + len(new) / RUNS_PER_TEST)
            while turn.sweep.decoders:
                decoder = turn.sweep.decoders.pop(0)
                running.append(_Running(decoder, 2 * turn.weight, decoder.run(), cost=turn.cost))
            if self._refused[command] > self._kept[command] + MAX_REFUSALS:
                running.remove(turn)

    def _help_and_version(self) -> list[Candidate]:
        """These options need no input, so no command's sweep tries them."""
        without = Case(origin="search")
        return [
            policies.bulk(
                replace(without, steps=(Step((from_name(name),)),)),
                (Claim(Behaviour(BehaviourKind.OPTION, "", name), (without,)),),
            )
            for name, option in self._dictionary.interface.root.options.items()
            if {"--help", "--version"} & {name, *option.aliases}
        ]

    def _start(self, bases: Sequence[Base], suite_size: int) -> list[_Running]:
        """Sweeps each command's first base, and a further one if it reads a format of its own."""
        usable = [
            base for base in bases if base.quality >= Quality.SUCCEEDS and base.execution.observation[-1].status == 0
        ]
        total_size = sum({base.command.path: _size(base.command) for base in usable}.values())
        running: list[_Running] = []
        for base in usable:
            earlier = [each.sweep.plain for each in running if each.sweep.plain.command is base.command]
            if any(plain.input.suffix == base.input.suffix or plain.input.is_plain_text for plain in earlier):
                continue
            share = _size(base.command) / total_size / (FURTHER_BASE_WEIGHT if earlier else 1)
            plain = Variant(self._dictionary.interface, self._context.target.task.name, base, base.form, base.input)
            quota = Quota(int(suite_size * share), len(running))
            sweep = CommandSweep(plain, self._dictionary, self._rng, quota)
            running.append(_Running(sweep, 1 / share, sweep.run(), cost=suite_size / 4 if earlier else 0))
        return running

    def _is_known(self, candidate: Candidate) -> bool:
        return all(claim.behaviour in self._context.corpus.behaviours for claim in candidate.claims)

    def _tests_in_corpus(self) -> int:
        swept = set(BehaviourKind) - {BehaviourKind.COMMAND, BehaviourKind.OPTION, BehaviourKind.HIT_COUNT}
        return sum(any(each.kind in swept for each in entry.behaviours) for entry in self._context.corpus.entries)


def _size(command: Command) -> int:
    """How much there is to test. The command's inputs count as much as two options."""
    return 2 + len(command.distinct_options)
