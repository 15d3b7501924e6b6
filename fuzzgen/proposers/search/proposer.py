"""The search proposer. It shares its time between plain commands, cases at a terminal, and scenarios."""

import threading
import time
from collections import Counter
from collections.abc import Sequence

from fuzzgen.executor import Execution
from fuzzgen.harness import Case
from fuzzgen.proposers.proposer import Proposals, Proposer, ProposerContext
from fuzzgen.proposers.search.command_search import CommandSearch
from fuzzgen.proposers.search.delegation import Jobs
from fuzzgen.proposers.search.dictionary import Dictionary
from fuzzgen.proposers.search.scenarios import ScenarioSearch
from fuzzgen.proposers.search.sweeping_search import SweepingSearch
from fuzzgen.proposers.search.terminal import PROMPT_SHARE, TerminalSearch

SCENARIO_SHARE = 0.8
SECONDARY_SCENARIO_SHARE = 0.4  # for a program that also works on plain input
HELPERS = 3  # further threads for each job, while cases mostly wait
POLL_SECONDS = 0.25
CASES_BEFORE_PROMPTS = 3_000  # A program that only prompts may need no terminal, so the cases without one go first.


class Search:
    name = "search"
    parallel = True
    uses_model = False

    def __init__(self, context: ProposerContext, recombines: bool = False) -> None:
        """`recombines` is for a caller that wants varied cases, and not tests that are easy to read."""
        self._context = context
        self._commands = CommandSearch(context, recombines)
        self._terminal = TerminalSearch(context, self._commands.generator, self._commands.lock)
        self._scenarios = ScenarioSearch(context, self._commands.generator, self._commands.lock)
        self._probed = threading.Event()
        self._is_scenario_probe_taken = False
        self._scenarios_probed = threading.Event()
        self._probed_subcommands = -1
        self._probe_lock = threading.Lock()
        self._milliseconds: Counter[object] = Counter({None: 1_000})  # that each search has had

    def propose(self) -> Proposals[str | None]:
        if self._is_probe_due():
            yield from self._terminal.probe()
            self._probed.set()
        if not self._probed.wait(POLL_SECONDS):
            return None
        if self._take_scenario_probe():
            yield from self._scenarios.probe()
            if self._scenarios.is_client:
                self._commands.adapt = self._scenarios.clients.with_own_urls
            self._scenarios_probed.set()
        search = self._next_search()
        started = time.monotonic()
        finished = yield from search.propose()
        self._milliseconds[search] += round(1_000 * (time.monotonic() - started))
        return finished

    def add_parent(self, execution: Execution) -> None:
        """Makes a case that is not in the corpus available for mutation."""
        (self._live_owner(execution.case) or self._commands).add_parent(execution)

    def mutate_near(self, point: int, parents: Sequence[Execution], count: int) -> list[Case]:
        """Returns up to `count` mutations of cases that reach a point."""
        cases = []
        for search in (self._terminal, self._scenarios):
            own = [each for each in parents if self._live_owner(each.case) is search]
            cases += search.mutate_some(own, count * len(own) // len(parents)) if own else []
        others = [each for each in parents if not self._live_owner(each.case)]
        return cases + (self._commands.mutate_near(point, others, count - len(cases)) if others else [])

    @property
    def dictionary(self) -> Dictionary:
        return self._commands.generator.dictionary

    def delegate_to(self, jobs: Jobs) -> None:
        """Has other processes make the mutations of plain commands."""
        self._commands.jobs = jobs

    def helpers(self) -> list[Proposer]:
        return [_Helper(f"search helper {number}", self) for number in range(HELPERS)]

    def help_while_waiting(self) -> Proposals[str | None]:
        """Runs more cases with actions, for as long as those leave the processor idle."""
        is_used = {self._terminal: self._terminal.share > PROMPT_SHARE, self._scenarios: self._scenarios.is_active}
        if self._scenarios_probed.is_set() and not any(is_used.values()):
            return "done"
        for search in is_used:
            if is_used[search] and search.mostly_waits:
                return (yield from search.propose())
        self._context.budget.stopping.wait(POLL_SECONDS)
        return None

    def _live_owner(self, case: Case) -> SweepingSearch | None:
        return (self._terminal if case.has_terminal else self._scenarios) if case.is_live else None

    def _next_search(self) -> SweepingSearch | CommandSearch:
        """Scenarios get their share of what the terminal leaves."""
        total = self._milliseconds.total()
        share = self._terminal.share
        is_ready = share > PROMPT_SHARE or self._commands.generated > CASES_BEFORE_PROMPTS
        if is_ready and self._milliseconds[self._terminal] < share * total:
            return self._terminal
        is_secondary = self._commands.has_real_use or self._scenarios.needs_only_a_store
        share = SECONDARY_SCENARIO_SHARE if is_secondary else SCENARIO_SHARE
        is_due = self._milliseconds[self._scenarios] < share * (total - self._milliseconds[self._terminal])
        return self._scenarios if self._scenarios.is_active and is_due else self._commands

    def _take_scenario_probe(self) -> bool:
        with self._probe_lock:
            is_due = self._commands.knows_interface and not self._is_scenario_probe_taken
            self._is_scenario_probe_taken |= is_due
        return is_due

    def _is_probe_due(self) -> bool:
        """A program is probed again once its subcommands are known, as one of them may be interactive."""
        with self._probe_lock:
            subcommands = len(self._commands.generator.dictionary.interface.subcommands)
            is_due = subcommands > self._probed_subcommands and not self._terminal.share
            self._probed_subcommands = subcommands
        return is_due


class _Helper:
    parallel = True
    uses_model = False

    def __init__(self, name: str, search: Search) -> None:
        self.name = name
        self._search = search

    def propose(self) -> Proposals[str | None]:
        return self._search.help_while_waiting()
