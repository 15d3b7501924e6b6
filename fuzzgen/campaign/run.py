"""The main job: build, take in the given cases, explore, freeze."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from fuzzgen.campaign.budget import Budget, Spent, Stop
from fuzzgen.campaign.explore import Exploration
from fuzzgen.campaign.finish import Ending, finish, write_rejections
from fuzzgen.campaign.progress import Watcher
from fuzzgen.campaign.result import RunResult
from fuzzgen.campaign.settings import Settings, parse_settings
from fuzzgen.campaign.workspace import FINISHED_NOTE, Workspace, open_workspace
from fuzzgen.case import case_id, read_cases
from fuzzgen.corpus import Reason
from fuzzgen.engine import Verdict, Why
from fuzzgen.engine.upkeep import apply_retirements, remember_tests
from fuzzgen.errors import FuzzgenError, InputError
from fuzzgen.mismatch import printable
from fuzzgen.propose import proposers
from fuzzgen.propose.agent import Model, connect
from fuzzgen.propose.proposer import Brief
from fuzzgen.replay import Case
from fuzzgen.suite.folder import read_suite
from fuzzgen.task import Task, load_task

PROPOSERS = ("search", "agent")


def run(task: Path | str, *, watcher: Watcher | None = None, **settings: Any) -> RunResult:
    """Makes a task's suite. `settings` are the flags of `fuzzgen run`, such as `time="90s"` and `examples=False`."""
    return run_task(load_task(Path(task)), parse_settings(**settings), watcher or Watcher())


def run_task(task: Task, settings: Settings, watcher: Watcher, harmless: bool = False) -> RunResult:
    given = [offer for path in settings.corpus for offer in read_corpus(path)]
    model = connect(settings.model, settings.api_base) if settings.model and settings.time != 0 else None
    with open_workspace(task, settings, watcher, exclusive=True, harmless=harmless) as workspace:
        try:
            for verdict in take_in(workspace, given, freezing_follows=True):
                if verdict.why not in (None, Why.NO_GAIN):
                    watcher.say(f"{printable(verdict.case.name) or case_id(verdict.case)}: {verdict}")
            ending = _explore(workspace, settings, model)
        except KeyboardInterrupt:
            ending = replace(_last_ending(workspace), stop_reason=Stop.INTERRUPTED)
        if ending.stop_reason == Stop.INTERRUPTED:
            watcher.say("interrupted: freezing what there is. Press Ctrl-C again to leave that to the next run")
        elif not workspace.gate.kept and Spent.load(workspace.gate.corpus).runs:
            write_rejections(workspace)
            raise FuzzgenError(f"no case passed the gate: see why in {workspace.folder / 'refusals.jsonl'}")
        return finish(workspace, settings, ending)


def freeze_task(task: Task, settings: Settings, watcher: Watcher) -> RunResult:
    with open_workspace(task, settings, watcher, exclusive=True) as workspace:
        if not workspace.gate.kept:
            raise InputError(f"{workspace.folder} holds no case to freeze: use `fuzzgen run` or `fuzzgen add` first")
        return finish(workspace, settings, replace(_last_ending(workspace), stop_reason="frozen"))


def read_corpus(path: Path) -> list[tuple[Case, Reason]]:
    """The cases of a cases file, or of an earlier suite, whose tests are inherited."""
    if not path.is_dir():
        return [(replace(case, origin=case.origin or "given"), "coverage") for case in read_cases(path)]
    suite = read_suite(path)
    return [(case, "inherited") for case in (*(test.case for test in suite.tests), *suite.retired)]


def take_in(
    workspace: Workspace, given: Sequence[tuple[Case, Reason]], freezing_follows: bool = False
) -> Iterator[Verdict]:
    """Offers cases in order, so that the first to reach a line gets the credit."""
    remember_tests(workspace.gate, (case_id(case) for case, reason in given if reason == "inherited"))
    for done, (case, reason) in enumerate(given):
        workspace.watcher.show(workspace.status("taking in", done / len(given)))
        proven = case.origin in PROPOSERS  # an earlier gate has shrunk it, and it is likely to pass again
        yield workspace.gate.offer(case, reason, may_shrink=not proven, may_defer=proven and freezing_follows)
    apply_retirements(workspace.gate)


def _last_ending(workspace: Workspace) -> Ending:
    finished = workspace.gate.corpus.note(FINISHED_NOTE)
    return Ending(**finished["ending"]) if finished else Ending()


def _explore(workspace: Workspace, settings: Settings, model: Model | None) -> Ending:
    gate, last = workspace.gate, _last_ending(workspace)
    asked = settings.model_dump(include={"model", "time", "runs", "cost", "tokens", "target", "examples"})
    finished = gate.corpus.note(FINISHED_NOTE)
    if finished and finished["asked"] == asked and last.stop_reason != Stop.INTERRUPTED:
        return last
    budget = Budget(settings, gate.corpus, priced=model is None or model.priced)
    if reason := budget.reason_to_stop(gate.novelty.lines.percent, model_is_working=model is not None):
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
    gate.corpus.set_note(FINISHED_NOTE, {"asked": asked, "ending": vars(ending)})
    return ending
