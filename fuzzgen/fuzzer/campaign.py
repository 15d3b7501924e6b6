"""One run of a task from start to finish: build it, import the given cases, explore, and freeze the suite."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from fuzzgen.case import case_id
from fuzzgen.errors import FuzzgenError, InputError
from fuzzgen.fuzzer.budget import SPENT, CampaignBudget, StopReason
from fuzzgen.fuzzer.finish import REFUSALS_FILE, finish, suite_size, write_refusals
from fuzzgen.fuzzer.monitor import fuzz_with_monitor
from fuzzgen.fuzzer.progress import Watcher
from fuzzgen.fuzzer.request import CampaignRequest, GivenCase
from fuzzgen.fuzzer.result import LAST_RUN, LastRun, RunResult, RunSummary, last_summary
from fuzzgen.fuzzer.revalidate import apply_retirements
from fuzzgen.fuzzer.settings import Settings
from fuzzgen.fuzzer.workspace import Workspace, open_workspace
from fuzzgen.harness import printable
from fuzzgen.proposers import policies
from fuzzgen.proposers.agent import Agent, Model, connect
from fuzzgen.proposers.candidate import Verdict
from fuzzgen.proposers.proposer import Proposer, ProposerContext
from fuzzgen.suite.folder import SUITE
from fuzzgen.suite.freeze import remember_test_ids
from fuzzgen.suite.health import blocked_problems
from fuzzgen.task import Task
from fuzzgen.triage import RefusalReason

TEST_REASONS = ("inherited", "challenge")  # of the cases that come from an earlier suite


def run_campaign(request: CampaignRequest, watcher: Watcher, allow_missing_tools: bool = False) -> RunResult:
    settings = request.settings
    model = connect_model(settings, watcher)
    with open_workspace(
        request.task, settings, watcher, exclusive=True, allow_missing_tools=allow_missing_tools, may_fork=True
    ) as workspace:
        metadata = workspace.corpus.metadata
        if request.spent:
            metadata.set(SPENT, request.spent)
        passed_over = 0
        try:
            for verdict in import_cases(workspace, request.given, freezing_follows=True):
                if verdict.reason not in (None, RefusalReason.NO_GAIN):
                    watcher.say(f"{printable(verdict.case.name) or case_id(verdict.case)}: {verdict}")
                elif not verdict.kept and not workspace.corpus.get(case_id(verdict.case)):
                    passed_over += 1
            summary = _explore(workspace, settings, model, request.cost_limit)
        except KeyboardInterrupt:
            summary = replace(last_summary(metadata), stop_reason=StopReason.INTERRUPTED)
        interrupted = summary.stop_reason == StopReason.INTERRUPTED
        if not workspace.corpus.entries:
            _check_empty_suite_is_harmless(workspace, searched=not interrupted and metadata.get(SPENT).runs > 0)
        if interrupted:
            watcher.say("interrupted: freezing what there is. Press Ctrl-C again to leave that to the next run")
        return replace(finish(workspace, settings, summary), passed_over=passed_over)


def freeze_task(task: Task, settings: Settings, watcher: Watcher) -> RunResult:
    with open_workspace(task, settings, watcher, exclusive=True) as workspace:
        if not workspace.corpus.entries:
            raise InputError(f"{workspace.folder} holds no case to freeze: use `fuzzgen run` or `fuzzgen add` first")
        return finish(workspace, settings, replace(last_summary(workspace.corpus.metadata), stop_reason="frozen"))


def connect_model(settings: Settings, watcher: Watcher) -> Model | None:
    if not settings.model or settings.time == 0:
        return None
    model = connect(settings.model, settings.api_base, effort=settings.effort, price=settings.price, say=watcher.say)
    if settings.total_cost is not None and not model.priced:
        advice = "give --price IN,OUT, or limit --tokens instead"
        raise InputError(f"--total-cost cannot hold, as the price of {model.name} is unknown: {advice}")
    return model


def import_cases(workspace: Workspace, given: Sequence[GivenCase], freezing_follows: bool = False) -> Iterator[Verdict]:
    """Evaluates cases in order, so that the first to reach a line gets the credit."""
    remember_test_ids(workspace.corpus.metadata, (case_id(case) for case, reason in given if reason in TEST_REASONS))
    for done, (case, reason) in enumerate(given):
        workspace.watcher.show(workspace.status("importing", done / len(given)))
        yield workspace.evaluator.evaluate_one(policies.given(case, reason, freezing_follows))
    apply_retirements(workspace.evaluator, workspace.task.retired)


def _explore(workspace: Workspace, settings: Settings, model: Model | None, cost_limit: float | None) -> RunSummary:
    metadata = workspace.corpus.metadata
    last_run = metadata.get(LAST_RUN)
    summary = last_summary(metadata)
    if last_run and last_run.asked == settings.limits and not summary.was_cut_short:
        _say_budget_is_spent(workspace, settings)
        return summary
    cost = min(limit for limit in (settings.cost, settings.total_cost, cost_limit) if limit is not None)
    budget = CampaignBudget(settings.model_copy(update={"cost": cost}), metadata, priced=model is None or model.priced)
    if reason := budget.exhausted(workspace.corpus.coverage.lines.percent, model_is_working=model is not None):
        _say_budget_is_spent(workspace, settings)
        return replace(summary, stop_reason=reason)

    seed = settings.seed or 0
    resumed_seed = seed + (budget.spent.runs << 32)  # so that a resumed run does not try the same cases again
    context = workspace.proposer_context(budget, resumed_seed, settings.examples, suite_size(settings, metadata))
    agent = Agent(context, model) if model else None
    with _proposers(workspace, context, agent, settings) as proposers:
        result = fuzz_with_monitor(workspace, budget, proposers, settings.jobs)
    summary = replace(summary, stop_reason=result.stop_reason, seed=seed)
    if model and agent:
        model_stop_reason = result.finished.get(Agent.name, result.stop_reason)
        summary = replace(summary, model=model.name, model_stop_reason=model_stop_reason, priced=model.priced)
        summary = replace(summary, model_stop_detail=agent.stop_detail)
    metadata.set(LAST_RUN, LastRun(settings.limits, summary))
    return summary


@contextmanager
def _proposers(
    workspace: Workspace, context: ProposerContext, agent: Agent | None, settings: Settings
) -> Iterator[list[Proposer]]:
    from fuzzgen.fuzzer.jobs import job_processes  # these import Hypothesis, which is slow
    from fuzzgen.proposers.search import Search

    search = Search(context)
    may_be_idle = context.target.may_be_interactive or context.target.may_watch_files
    helpers = search.helpers() if may_be_idle and not settings.deterministic else []
    with ExitStack() as stack:
        if settings.jobs > 1:
            search.delegate_to(stack.enter_context(job_processes(workspace, context, search.dictionary, settings.jobs)))
        yield [search, *helpers, *([agent] if agent else [])]


def _say_budget_is_spent(workspace: Workspace, settings: Settings) -> None:
    spent = workspace.corpus.metadata.get(SPENT)
    if spent.runs and settings.time != 0:
        earlier = f"earlier runs tried {spent.runs:,} cases in {spent.seconds:.0f} s"
        workspace.watcher.say(f"nothing is left to explore, as {earlier}: give a larger budget, or --fresh")


def _check_empty_suite_is_harmless(workspace: Workspace, searched: bool) -> None:
    """An empty suite may be frozen only if nothing was searched for, and it would replace no other suite."""
    suite = workspace.folder / SUITE
    if searched or suite.exists():
        write_refusals(workspace)
        unchanged = f", so {suite} stays as it was" if suite.exists() else ""
        message = f"no case passed triage{unchanged}: see why in {workspace.folder / REFUSALS_FILE}"
        problems = blocked_problems(workspace.blocked(), workspace.task.program.reads)
        raise FuzzgenError("\n  - ".join([message, *problems.values()]))
