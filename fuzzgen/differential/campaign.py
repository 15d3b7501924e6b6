"""One challenge from start to finish: grade the rewrites, search for differences, add tests, and report."""

import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fuzzgen.case import case_id
from fuzzgen.corpus import MetadataKey
from fuzzgen.differential.challenger import Challenger
from fuzzgen.differential.comparison import Comparison
from fuzzgen.differential.findings import confirm_groups, describe, new_tests
from fuzzgen.differential.profile import Profile, Profiler
from fuzzgen.differential.result import ChallengeResult, RewriteResult, TestOutcomes
from fuzzgen.differential.review import ReviewingAgent, SourceReview
from fuzzgen.differential.rewrite import Rewrite, open_rewrite
from fuzzgen.differential.symptom import Kind
from fuzzgen.errors import InputError
from fuzzgen.executor import Execution
from fuzzgen.fuzzer.budget import CampaignBudget, Spent
from fuzzgen.fuzzer.campaign import connect_model
from fuzzgen.fuzzer.finish import freeze_if_changed, suite_size, write_refusals
from fuzzgen.fuzzer.monitor import fuzz_with_monitor
from fuzzgen.fuzzer.progress import Watcher
from fuzzgen.fuzzer.result import last_summary
from fuzzgen.fuzzer.settings import Settings, parse_settings
from fuzzgen.fuzzer.workspace import Workspace, open_workspace
from fuzzgen.proposers import policies
from fuzzgen.proposers.agent import Agent, Model
from fuzzgen.proposers.proposer import Proposer
from fuzzgen.report import save_challenge, write_report
from fuzzgen.suite.folder import Suite
from fuzzgen.suite.freeze import frozen_suite
from fuzzgen.suite.select import DEFAULT_TESTS
from fuzzgen.task import Task, load_task
from fuzzgen.triage.minimize import THOROUGH, Effort, Goal, minimize

DEFAULT_SECONDS = 60.0
SPENT_CHALLENGING = MetadataKey[Spent]("challenging", Spent, "{}")
MIN_INPUT = 12  # bytes that minimizing keeps of an input. Less data leaves less room for a second cause.
MAX_HANGS_IN_SUITE = 12  # after which a rewrite that hangs on most tests is given no more of them


def challenge(
    task: Path | str,
    programs: Path | str | Iterable[Path | str],
    *,
    dry_run: bool = False,
    watcher: Watcher | None = None,
    **settings: Any,
) -> ChallengeResult:
    """Finds how each program differs from the task's gold binary. `settings` are the flags of `fuzzgen challenge`."""
    loaded_task = load_task(Path(task))
    paths = list(dict.fromkeys(map(Path, [programs] if isinstance(programs, str | os.PathLike) else programs)))
    if not paths:
        raise InputError("give at least one program to challenge")
    options = parse_settings(**settings)
    if options.time is None and options.runs is None:
        options = options.model_copy(update={"time": DEFAULT_SECONDS})
    return challenge_task(loaded_task, paths, options, watcher or Watcher(), dry_run=dry_run)


def challenge_task(
    task: Task,
    paths: Sequence[Path],
    settings: Settings,
    watcher: Watcher,
    *,
    dry_run: bool = False,
    allow_missing_tools: bool = False,
) -> ChallengeResult:
    model = connect_model(settings, watcher)
    with ExitStack() as stack:
        workspace = stack.enter_context(
            open_workspace(task, settings, watcher, exclusive=True, allow_missing_tools=allow_missing_tools)
        )
        if not workspace.corpus.entries:
            raise InputError(f"{workspace.folder} holds no suite to challenge: use `fuzzgen run` first")
        campaign = ChallengeCampaign(workspace, settings, dry_run)
        rewrites = [stack.enter_context(open_rewrite(path, workspace.target, campaign.suite)) for path in paths]
        result = campaign.run(rewrites, model)
        save_challenge(workspace.view, result.as_json())
        write_refusals(workspace)
        write_report(workspace.view, campaign.suite)
        return result


class ChallengeCampaign:
    def __init__(self, workspace: Workspace, settings: Settings, dry_run: bool) -> None:
        self._workspace = workspace
        self._settings = settings
        self._dry_run = dry_run
        self._profiler = Profiler(len(workspace.target.build.points))
        self._should_stop: Callable[[], bool] = lambda: False
        self.suite = frozen_suite(workspace.view) if dry_run else self._freeze()

    def run(self, rewrites: Sequence[Rewrite], model: Model | None) -> ChallengeResult:
        workspace = self._workspace
        old_ids = {test.id for test in self.suite.tests}
        tests = [entry.execution for entry in workspace.corpus.entries if entry.id in old_ids]
        comparisons = [Comparison(each, self._profiler.slots, self._profile, self._minimize) for each in rewrites]
        passed = [self._grade(comparison, tests) for comparison in comparisons]
        spent = self._search(comparisons, old_ids, model)

        workspace.watcher.show(workspace.status("checking the differences"))
        with ThreadPoolExecutor(self._settings.jobs) as pool:
            findings = list(pool.map(lambda each: list(confirm_groups(each, workspace, old_ids)), comparisons))
        examples = (example for found in findings for finding in found for example in new_tests(finding, old_ids))
        added = {case_id(example.execution.case): example.execution for example in examples}
        if not self._dry_run:
            added = self._add_tests(added)
        results = []
        for comparison, count, found in zip(comparisons, passed, findings, strict=True):
            described = (describe(finding, comparison, workspace, old_ids) for finding in found)
            differences = tuple(replace(each, tests=tuple(filter(added.get, each.tests))) for each in described)
            results.append(
                RewriteResult(comparison.rewrite.name, count, len(tests), len(comparison.passes), differences)
            )
        outcomes = self._outcomes(comparisons, tests, list(added.values())) if len(comparisons) > 1 else []
        return ChallengeResult(
            task=workspace.task.name,
            rewrites=tuple(results),
            added=0 if self._dry_run else len(added),
            dry_run=self._dry_run,
            seconds=round(spent.seconds, 1),
            executions=spent.runs,
            distinguishing=tuple(each for each in outcomes if 0 < len(each.passed_by) < len(comparisons)),
            passed_by_none=tuple(each for each in outcomes if not each.passed_by),
            tokens=spent.input_tokens + spent.output_tokens,
            cost=spent.dollars if model is None or model.priced else None,
        )

    def _grade(self, comparison: Comparison, tests: Sequence[Execution]) -> int:
        """Returns how many tests the rewrite passes."""
        workspace = self._workspace
        hangs = 0
        passed = 0
        pool = ThreadPoolExecutor(self._settings.jobs)
        try:
            for done, mismatch in enumerate(pool.map(comparison.grade, tests), 1):
                workspace.watcher.show(workspace.status(f"grading {comparison.rewrite.name}", done / len(tests)))
                if mismatch is None:
                    passed += 1
                elif mismatch.symptom.kind is Kind.HANG:
                    hangs += 1
                if hangs >= MAX_HANGS_IN_SUITE and hangs > done / 2:
                    workspace.watcher.say(f"{comparison.rewrite.name} hangs on most tests, so the rest count as failed")
                    break
        finally:
            pool.shutdown(cancel_futures=True)
        return passed

    def _search(self, comparisons: Sequence[Comparison], suite_ids: set[str], model: Model | None) -> Spent:
        workspace = self._workspace
        settings = self._settings
        entries = workspace.corpus.entries
        workspace.corpus.metadata.delete(SPENT_CHALLENGING)
        budget = CampaignBudget(settings, workspace.corpus.metadata, model is None or model.priced, SPENT_CHALLENGING)
        self._should_stop = budget.stopping.is_set
        seed = (settings.seed or 0) + (len(entries) << 32)
        context = workspace.proposer_context(budget, seed, settings.examples, len(entries) + DEFAULT_TESTS)
        challenger = Challenger(context, self._profiler, comparisons)
        for entry in (entry for entry in entries if entry.id not in suite_ids):
            challenger.offer(entry.execution)
        proposers: list[Proposer] = [challenger]
        if model:
            review = SourceReview(comparisons, self._profile)
            proposers.append(ReviewingAgent(Agent(replace(context, survivors=review), model)))
        fuzz_with_monitor(workspace, budget, proposers, settings.jobs, "challenging")
        return budget.spent

    def _add_tests(self, found: dict[str, Execution]) -> dict[str, Execution]:
        """Returns those that are in the new suite."""
        candidates = [policies.challenge(execution.case) for execution in found.values()]
        with ThreadPoolExecutor(self._settings.jobs) as pool:
            list(pool.map(self._workspace.evaluator.evaluate_one, candidates))
        self.suite = self._freeze()
        return {test.id: replace(found[test.id], case=test.case) for test in self.suite.tests if test.id in found}

    def _outcomes(
        self, comparisons: Sequence[Comparison], old: Sequence[Execution], new: Sequence[Execution]
    ) -> list[TestOutcomes]:
        for comparison in comparisons:
            self._grade(comparison, new)
        return [
            TestOutcomes(id, test.case.name, tuple(each.rewrite.name for each in comparisons if each.passes.get(id)))
            for id, test in ((case_id(test.case), test) for test in (*old, *new))
        ]

    def _profile(self, execution: Execution) -> Profile:
        return self._profiler.profile(execution, self._workspace.view.interface)

    def _minimize(self, execution: Execution, still_differs: Callable[[Execution], bool], runs: int) -> Execution:
        evaluator = self._workspace.evaluator
        goal = Goal(np.zeros(0, np.intp), predicate=still_differs, min_input=MIN_INPUT)
        effort = Effort(runs, THOROUGH.work)
        return minimize(evaluator.executor, evaluator.feedback, execution, goal, effort, self._should_stop)

    def _freeze(self) -> Suite:
        metadata = self._workspace.corpus.metadata
        size = suite_size(self._settings, metadata)
        return freeze_if_changed(self._workspace, self._settings.jobs, last_summary(metadata), size)
