"""The loop of search in scenarios. Each start gets sweeps of its options and its surroundings, as does each gain."""

import threading
from collections.abc import Iterator
from functools import cached_property

from fuzzgen.executor import Execution
from fuzzgen.feedback.behaviour import Behaviour, BehaviourKind, Claim
from fuzzgen.harness import Case, to_name
from fuzzgen.proposers import policies
from fuzzgen.proposers.candidate import Candidate, Verdict
from fuzzgen.proposers.proposer import Proposals, ProposerContext
from fuzzgen.proposers.search import argument_mutators
from fuzzgen.proposers.search.mutable_case import MutableCase
from fuzzgen.proposers.search.mutation_context import MutationContext
from fuzzgen.proposers.search.option_uses import variable_sweep
from fuzzgen.proposers.search.scenarios.clients import Clients
from fuzzgen.proposers.search.scenarios.repositories import Repositories
from fuzzgen.proposers.search.scenarios.scenario import Scenario, with_last_step
from fuzzgen.proposers.search.scenarios.servers import Servers
from fuzzgen.proposers.search.scenarios.stores import Stores
from fuzzgen.proposers.search.scenarios.watchers import Watchers
from fuzzgen.proposers.search.starts import best_starts
from fuzzgen.proposers.search.sweeping_search import Sweep, SweepingSearch, run_unstored
from fuzzgen.proposers.search.value_generator import ValueGenerator
from fuzzgen.triage import RefusalReason

MAX_TRIALS = 10  # of the cases that could be a scenario's starts
MAX_ACTIONS = 8
_COMMAND_MUTATORS = (
    *[argument_mutators.add_option] * 5,
    *[argument_mutators.splice_arguments] * 3,
    argument_mutators.change_value,
    argument_mutators.change_environment,
)


class ScenarioSearch(SweepingSearch):
    def __init__(self, context: ProposerContext, generator: ValueGenerator, lock: threading.Lock) -> None:
        super().__init__(context, generator, lock)
        target = context.target
        dictionary = generator.dictionary
        self.clients = Clients(target, dictionary)
        self._scenarios: list[Scenario] = [
            self.clients,
            Servers(target, dictionary),
            Watchers(target, dictionary),
            Repositories(dictionary),
            Stores(dictionary),
        ]
        self._starts: dict[Scenario, Case] = {}  # the best of each
        self._swept: set[object] = set()

    @property
    def is_active(self) -> bool:
        return bool(self._starts)

    @property
    def needs_only_a_store(self) -> bool:
        """The other commands of such a program work without any surroundings."""
        return all(isinstance(scenario, Stores) for scenario in list(self._starts))

    @property
    def is_client(self) -> bool:
        return self.clients in self._starts

    def owns(self, case: Case) -> bool:
        return any(scenario.owns(case) for scenario in self._scenarios)

    def probe(self) -> Proposals[None]:
        """Finds out which surroundings the program uses."""
        dictionary = self._generator.dictionary
        for scenario in self._scenarios:
            found = (yield from run_unstored(scenario.find_starts()))[:MAX_TRIALS]
            verdicts = (yield [policies.trial(each.case) for each in found]) if found else []
            pairs = zip(found, verdicts, strict=True)
            starts = best_starts([each for each, verdict in pairs if verdict.reason is not RefusalReason.ESCAPES])
            if not starts:
                continue
            with self._lock:
                self._add_starts(starts)
                self._sweeps += [
                    Sweep(self._option_sweeps(starts[0].case), gains=30),
                    Sweep(variable_sweep(starts[0].case, dictionary), gains=6),
                ]
                for number, start in enumerate(starts):
                    self._sweeps.append(Sweep(self._variants(scenario, start, None), gains=4 if number else 25))
                self._starts[scenario] = starts[0].case

    @cached_property
    def _mutation(self) -> MutationContext:
        return MutationContext(self._generator, self._scheduler, ())

    def _scenario_of(self, case: Case) -> Scenario | None:
        return next((scenario for scenario in self._scenarios if scenario.owns(case)), None)

    def _mutate(self, case: Case) -> Case:
        scenario = self._scenario_of(case)
        mutable = MutableCase(case)
        for _ in range(self._rng.choice((1, 1, 2, 2, 3))):
            if scenario and self._rng.random() < 0.5:
                scenario.mutate(mutable, self._mutation)
            else:
                self._rng.choice(_COMMAND_MUTATORS)(mutable, self._mutation)
        del mutable.actions[MAX_ACTIONS:]
        return self.clients.with_own_urls(mutable.case()) if scenario is self.clients else mutable.case()

    def _with_other_results(self, case: Case) -> Iterator[Case]:
        """Adds the arguments of other kept cases, or changes the surroundings."""
        while True:
            yield self._mutate(case)

    def _variants(self, scenario: Scenario, execution: Execution, start: Case | None) -> Iterator[Candidate]:
        """Each is claimed as a test. One that has more options than its `start` must differ from what that gives."""
        args = execution.case.steps[-1].args
        command, _ = self._generator.dictionary.interface.locate(args)
        usual = start.steps[-1].args if start else args
        options = " ".join(to_name(arg) for arg in args if arg.startswith(b"-") and arg not in usual)
        for description, case in scenario.variants(execution):
            controls = (with_last_step(case, args=usual),) if options else ()
            claim = Claim(Behaviour(BehaviourKind.EXCHANGE, command.name, options, description), controls)
            yield policies.bulk(case, (claim,) if self._context.suite_size else ())

    def _observe(self, sweep: Sweep | None, verdict: Verdict) -> None:
        has_new_code = verdict.kept and bool(verdict.lines or verdict.branches)
        if sweep and has_new_code:
            sweep.gains += min(verdict.lines, 10) / 5 + 0.5
        execution = verdict.unminimized or verdict.execution
        scenario = self._scenario_of(execution.case)
        step = execution.case.steps[-1]
        key = (scenario, step.args, *step.env.items(), step.tty, step.terminal)
        is_promising = has_new_code or (verdict.kept and verdict.behaviours)
        if scenario in self._starts and is_promising and key not in self._swept and _is_used(execution):
            assert scenario
            self._swept.add(key)
            gains = 0.4 + min(verdict.lines, 30) / 8
            self._sweeps.append(Sweep(self._variants(scenario, execution, self._starts[scenario]), gains))


def _is_used(execution: Execution) -> bool:
    """Whether the program got as far as its surroundings."""
    last = execution.observation[-1]
    return last.status == 0 or bool(last.messages)
