"""The search proposer. For an interactive program, it shares its time between cases with a terminal and without."""

import threading
import time
from collections.abc import Sequence

from fuzzgen.executor import Execution
from fuzzgen.harness import Case
from fuzzgen.proposers.proposer import Proposals, Proposer, ProposerContext
from fuzzgen.proposers.search.command_search import CommandSearch
from fuzzgen.proposers.search.terminal import PROMPT_SHARE, TerminalSearch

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
        self._probed = threading.Event()
        self._probed_subcommands = -1
        self._probe_lock = threading.Lock()
        self._terminal_seconds = 0.0
        self._total_seconds = 1.0

    def propose(self) -> Proposals[str | None]:
        if self._is_probe_due():
            yield from self._terminal.probe()
            self._probed.set()
        if not self._probed.wait(POLL_SECONDS):
            return None
        share = self._terminal.share
        is_ready = share > PROMPT_SHARE or self._commands.generated > CASES_BEFORE_PROMPTS
        at_terminal = is_ready and self._terminal_seconds < share * self._total_seconds
        started = time.monotonic()
        finished = yield from (self._terminal if at_terminal else self._commands).propose()
        seconds = time.monotonic() - started
        self._total_seconds += seconds
        self._terminal_seconds += seconds if at_terminal else 0
        return finished

    def add_parent(self, execution: Execution) -> None:
        """Makes a case that is not in the corpus available for mutation."""
        (self._terminal if execution.case.has_terminal else self._commands).add_parent(execution)

    def mutate_near(self, point: int, parents: Sequence[Execution], count: int) -> list[Case]:
        """Returns up to `count` mutations of cases that reach a point."""
        at_terminal = [each for each in parents if each.case.has_terminal]
        others = [each for each in parents if not each.case.has_terminal]
        share = count * len(at_terminal) // len(parents)
        cases = self._terminal.mutate_some(at_terminal, share) if share else []
        return cases + (self._commands.mutate_near(point, others, count - share) if others else [])

    def helpers(self) -> list[Proposer]:
        return [_Helper(f"search helper {number}", self) for number in range(HELPERS)]

    def help_while_waiting(self) -> Proposals[str | None]:
        """Runs more cases at a terminal, for as long as those leave the processor idle."""
        if self._probed.is_set() and self._terminal.share <= PROMPT_SHARE:
            return "done"
        if self._probed.is_set() and self._terminal.mostly_waits:
            return (yield from self._terminal.propose())
        self._context.budget.stopping.wait(POLL_SECONDS)
        return None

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
