"""Runs the fuzzing loop on a workspace, while it shows progress and records the history of coverage."""

from collections.abc import Sequence
from dataclasses import replace

from fuzzgen.corpus.history import HISTORY, Moment, lines_by_origin
from fuzzgen.fuzzer.budget import CampaignBudget
from fuzzgen.fuzzer.loop import LoopResult, fuzz
from fuzzgen.fuzzer.workspace import Workspace
from fuzzgen.proposers.proposer import Proposer
from fuzzgen.suite.health import blocked_problems

EXPLORING = "exploring"  # the phase whose history is recorded
SAMPLE_SPACING = 1.05  # each sample of the history is this much later than the last, so an hour has about 200
BLOCKED_INTERVAL = 2.0  # seconds between looks at what refusals withhold


def fuzz_with_monitor(
    workspace: Workspace, budget: CampaignBudget, proposers: Sequence[Proposer], jobs: int, phase: str = EXPLORING
) -> LoopResult:
    monitor = _Monitor(workspace, budget, phase, has_model=any(proposer.uses_model for proposer in proposers))
    budget.on_charge = monitor.show  # so that a batch's coordinator knows of a model's call before it is made
    if budget.seconds:  # so that deferred deflaking takes less time than exploring, however slow the program is
        workspace.evaluator.admission.limit_deferred_deflaking(jobs * (budget.seconds - budget.spent.seconds))
    monitor.record_sample()
    result = fuzz(proposers, workspace.evaluator, budget, jobs, monitor.on_tick, monitor.on_finish)
    monitor.record_sample()
    return result


class _Monitor:
    def __init__(self, workspace: Workspace, budget: CampaignBudget, phase: str, has_model: bool) -> None:
        self._workspace = workspace
        self._budget = budget
        self._phase = phase
        self._has_model = has_model
        self._next_sample = 0.0
        self._next_blocked_check = budget.spent.seconds + BLOCKED_INTERVAL
        self._were_blocking: set[str] = set()  # reasons of refusal, at the last check
        self._reported: set[str] = set()

    def on_tick(self) -> None:
        if self._budget.spent.seconds >= self._next_sample:
            self.record_sample()
        if self._budget.spent.seconds >= self._next_blocked_check:
            self._report_blocking_refusals()
        self.show()

    def _report_blocking_refusals(self) -> None:
        """Reports each reason once, and only if it lasts for two checks, as other cases often reach the lines soon."""
        workspace = self._workspace
        self._next_blocked_check = self._budget.spent.seconds + BLOCKED_INTERVAL
        problems = blocked_problems(workspace.blocked(), workspace.task.program.reads)
        for reason in sorted(self._were_blocking.intersection(problems) - self._reported):
            workspace.watcher.say(f"so far, {problems[reason]}")
            self._reported.add(reason)
        self._were_blocking = set(problems)

    def on_finish(self, proposer: Proposer, reason: str) -> None:
        if proposer.uses_model:
            self._workspace.watcher.say(f"the model has finished ({reason})")

    def record_sample(self) -> None:
        corpus = self._workspace.corpus
        spent = self._budget.spent
        self._next_sample = spent.seconds * SAMPLE_SPACING
        if self._phase == EXPLORING:
            lines = lines_by_origin(corpus.entries, corpus.coverage.all_lines)
            sample = Moment(round(spent.seconds, 2), spent.input_tokens + spent.output_tokens, spent.dollars, lines)
            corpus.metadata.set(HISTORY, [*corpus.metadata.get(HISTORY), sample])

    def show(self) -> None:
        spent = self._budget.spent
        done = spent.seconds / self._budget.seconds if self._budget.seconds else None
        status = self._workspace.status(self._phase, done)
        if self._has_model:
            dollars = spent.dollars if self._budget.priced else None
            status = replace(status, dollars=dollars, tokens=spent.input_tokens + spent.output_tokens)
        self._workspace.watcher.show(status)
