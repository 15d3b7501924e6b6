"""The main job: build, take in the given cases, explore, freeze."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace

from fuzzgen.campaign.assignment import Assignment, Offer
from fuzzgen.campaign.budget import SPENT_NOTE, Budget, Spent, Stop
from fuzzgen.campaign.explore import Exploration
from fuzzgen.campaign.finish import REFUSALS_FILE, Ending, finish, last_ending, write_rejections
from fuzzgen.campaign.progress import Watcher
from fuzzgen.campaign.result import RunResult
from fuzzgen.campaign.settings import Settings
from fuzzgen.campaign.workspace import FINISHED_NOTE, Workspace, open_workspace
from fuzzgen.case import case_id
from fuzzgen.engine import Verdict, Why
from fuzzgen.engine.upkeep import apply_retirements, remember_tests
from fuzzgen.errors import FuzzgenError, InputError
from fuzzgen.mismatch import printable
from fuzzgen.propose import proposers
from fuzzgen.propose.agent import Model, connect
from fuzzgen.propose.proposer import Brief
from fuzzgen.suite.folder import SUITE
from fuzzgen.task import Task

PROPOSERS = ("search", "agent")


def carry_out(assignment: Assignment, watcher: Watcher, harmless: bool = False) -> RunResult:
    task, settings, model = assignment.task, assignment.settings, connect_model(assignment.settings)
    with open_workspace(task, settings, watcher, exclusive=True, harmless=harmless) as workspace:
        if assignment.spent:
            workspace.gate.corpus.set_note(SPENT_NOTE, asdict(assignment.spent))
        try:
            for verdict in take_in(workspace, assignment.given, freezing_follows=True):
                if verdict.why not in (None, Why.NO_GAIN):
                    watcher.say(f"{printable(verdict.case.name) or case_id(verdict.case)}: {verdict}")
            ending = _explore(workspace, settings, model, assignment.ceiling)
        except KeyboardInterrupt:
            ending = replace(last_ending(workspace.gate.corpus), stop_reason=Stop.INTERRUPTED)
        interrupted = ending.stop_reason == Stop.INTERRUPTED
        if not workspace.gate.kept:
            _refuse_empty_suite(workspace, searched=not interrupted and Spent.load(workspace.gate.corpus).runs > 0)
        if interrupted:
            watcher.say("interrupted: freezing what there is. Press Ctrl-C again to leave that to the next run")
        return finish(workspace, settings, ending)


def freeze_task(task: Task, settings: Settings, watcher: Watcher) -> RunResult:
    with open_workspace(task, settings, watcher, exclusive=True) as workspace:
        if not workspace.gate.kept:
            raise InputError(f"{workspace.folder} holds no case to freeze: use `fuzzgen run` or `fuzzgen add` first")
        return finish(workspace, settings, replace(last_ending(workspace.gate.corpus), stop_reason="frozen"))


def connect_model(settings: Settings) -> Model | None:
    if not settings.model or settings.time == 0:
        return None
    model = connect(settings.model, settings.api_base)
    if settings.total_cost is not None and not model.priced:
        raise InputError(f"--total-cost cannot hold, as the price of {model.name} is unknown: limit --tokens instead")
    return model


def take_in(workspace: Workspace, given: Sequence[Offer], freezing_follows: bool = False) -> Iterator[Verdict]:
    """Offers cases in order, so that the first to reach a line gets the credit."""
    remember_tests(workspace.gate, (case_id(case) for case, reason in given if reason == "inherited"))
    for done, (case, reason) in enumerate(given):
        workspace.watcher.show(workspace.status("taking in", done / len(given)))
        proven = case.origin in PROPOSERS  # an earlier gate has shrunk it, and it is likely to pass again
        yield workspace.gate.offer(case, reason, may_shrink=not proven, may_defer=proven and freezing_follows)
    apply_retirements(workspace.gate)


def _explore(workspace: Workspace, settings: Settings, model: Model | None, ceiling: float | None) -> Ending:
    gate, last = workspace.gate, last_ending(workspace.gate.corpus)
    finished = gate.corpus.note(FINISHED_NOTE)
    cut_short = last.stop_reason == Stop.INTERRUPTED or (last.model_stop_reason or "").startswith("provider-")
    if finished and finished["asked"] == settings.asked and not cut_short:
        _say_spent(workspace, settings)
        return last
    cost = min(limit for limit in (settings.cost, settings.total_cost, ceiling) if limit is not None)
    budget = Budget(settings.model_copy(update={"cost": cost}), gate.corpus, priced=model is None or model.priced)
    if reason := budget.reason_to_stop(gate.novelty.lines.percent, model_is_working=model is not None):
        _say_spent(workspace, settings)
        return replace(last, stop_reason=reason)
    seed = settings.seed or 0
    # A resumed run must not try the same cases again.
    brief = Brief(
        gate, workspace.manual, budget, workspace.folder, seed + (budget.spent.runs << 32), settings.examples,
        workspace.watcher.say,
    )  # fmt: skip
    exploration = Exploration(workspace, budget, proposers(brief, model))
    ending = replace(last, stop_reason=exploration.run(settings.jobs), seed=seed)
    if model:
        stopped = exploration.finished.get("agent", ending.stop_reason)
        ending = replace(ending, model=model.name, model_stop_reason=stopped, priced=model.priced)
    gate.corpus.set_note(FINISHED_NOTE, {"asked": settings.asked, "ending": vars(ending)})
    return ending


def _say_spent(workspace: Workspace, settings: Settings) -> None:
    if (spent := Spent.load(workspace.gate.corpus)).runs and settings.time != 0:
        earlier = f"earlier runs tried {spent.runs:,} cases in {spent.seconds:.0f} s"
        workspace.watcher.say(f"nothing is left to explore, as {earlier}: give a larger budget, or --fresh")


def _refuse_empty_suite(workspace: Workspace, searched: bool) -> None:
    """An empty suite is frozen only where nothing was looked for, and no other suite would be lost."""
    suite = workspace.folder / SUITE
    if searched or suite.exists():
        write_rejections(workspace)
        spared = f", so {suite} stays as it was" if suite.exists() else ""
        raise FuzzgenError(f"no case passed the gate{spared}: see why in {workspace.folder / REFUSALS_FILE}")
