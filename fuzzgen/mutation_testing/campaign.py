"""Scores a task's suite against mutants, strengthens it, and scores it again."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

from pyroaring import BitMap

from fuzzgen.build import cache as build_cache
from fuzzgen.build.sources import snapshot
from fuzzgen.corpus import CorpusEntry, MetadataKey
from fuzzgen.errors import FuzzgenError, InputError
from fuzzgen.fuzzer.budget import SPENT_STRENGTHENING, CampaignBudget, Spent, StopReason
from fuzzgen.fuzzer.finish import freeze_if_changed, suite_size, write_refusals
from fuzzgen.fuzzer.monitor import fuzz_with_monitor
from fuzzgen.fuzzer.progress import Watcher
from fuzzgen.fuzzer.result import last_summary
from fuzzgen.fuzzer.settings import Settings, parse_settings
from fuzzgen.fuzzer.workspace import Workspace, open_workspace
from fuzzgen.mutation_testing.killer import MutantKiller
from fuzzgen.mutation_testing.mutant_runner import MutantRunner, make_runners
from fuzzgen.mutation_testing.mutants import Mutant, find_sites, sample
from fuzzgen.mutation_testing.score import MutationResult, summarize
from fuzzgen.mutation_testing.scoring import KILLED, SURVIVED, Scorer
from fuzzgen.pool import Pool
from fuzzgen.proposers.agent import Agent, Model, connect
from fuzzgen.proposers.proposer import Proposer
from fuzzgen.report import save_score, write_report
from fuzzgen.suite.folder import Suite
from fuzzgen.task import load_task

# How often the suite has been strengthened. It seeds the sample, so a score never uses a sample that was targeted.
STRENGTHENING_ROUNDS = MetadataKey[int]("strengthened", int, "0")
STRENGTHENING_SECONDS = 120.0


def mutate(
    task: Path | str, *, mutants: int = 200, strengthen: bool = False, watcher: Watcher | None = None, **settings: Any
) -> MutationResult:
    """Scores a task's suite against a sample of mutants. `settings` are the other flags of `fuzzgen mutate`."""
    loaded_task = load_task(Path(task))
    options = parse_settings(**settings)
    if options.time is None:
        options = options.model_copy(update={"time": STRENGTHENING_SECONDS})
    if mutants < 1:
        raise InputError("mutants: give 1 or more")
    watcher = watcher or Watcher()
    model = None
    if options.model and strengthen:
        model = connect(options.model, options.api_base, effort=options.effort, price=options.price, say=watcher.say)
    with open_workspace(loaded_task, options, watcher, exclusive=True) as workspace, ExitStack() as stack:
        if not workspace.corpus.entries:
            raise InputError(f"{workspace.folder} holds no suite to score: use `fuzzgen run` first")
        campaign = MutationCampaign(workspace, options, stack)
        result = campaign.score(mutants)
        if strengthen:
            spent = campaign.strengthen(model)
            tokens = spent.input_tokens + spent.output_tokens
            cost = spent.dollars if model is None or model.priced else None
            result = replace(campaign.score(mutants), before=result, tokens=tokens, cost=cost)
        save_score(workspace.view, result.as_json())
        write_refusals(workspace)
        write_report(workspace.view, campaign.suite)
        return result


class MutationCampaign:
    def __init__(self, workspace: Workspace, settings: Settings, stack: ExitStack) -> None:
        self._workspace = workspace
        self._settings = settings
        self._stack = stack
        self._runners = cache(self._open_runners)
        self._scorer = Scorer(workspace.view, self._runners, settings.jobs)
        self._survivors: list[Mutant] = []
        self._unscored: list[Mutant] = []
        self.suite = self._freeze()

    def score(self, wanted: int) -> MutationResult:
        workspace = self._workspace
        tests = self._tests()
        task = workspace.task
        covered = BitMap().union(*(test.points for test in tests))
        sites = find_sites(workspace.target.build, task.language, covered)
        sampled = sample(sites, f"{self._settings.seed or 0} {workspace.corpus.metadata.get(STRENGTHENING_ROUNDS)}")

        def progress(counts: Counter[str]) -> None:
            status = workspace.status("mutating", (counts[KILLED] + counts[SURVIVED]) / min(wanted, len(sites)))
            workspace.watcher.show(replace(status, detail=f"{counts[KILLED]} killed, {counts[SURVIVED]} survived"))

        statuses = self._scorer.score(sampled, wanted, tests, progress)
        self._survivors = [mutant for mutant, status in statuses.items() if status == SURVIVED]
        self._unscored = [mutant for mutant in dict.fromkeys(chain(sampled, *sites)) if mutant not in statuses]
        result = summarize(task.name, len(tests), len(sites), statuses)
        if not result.killed + result.survived:
            raise FuzzgenError("no mutant changed the program: check that build.command compiles the source itself")
        return result

    def strengthen(self, model: Model | None) -> Spent:
        """Looks for tests that kill the survivors of the last sample, and then those of further mutants."""
        workspace = self._workspace
        settings = self._settings
        metadata = workspace.corpus.metadata
        budget = CampaignBudget(settings, metadata, model is None or model.priced, SPENT_STRENGTHENING)
        seed = (settings.seed or 0) + (len(workspace.corpus.entries) << 32)
        context = workspace.proposer_context(budget, seed, settings.examples)
        killer = MutantKiller(context, self._runners(), self._scorer, self._survivors, self._unscored)
        proposers: list[Proposer] = [killer, Agent(replace(context, survivors=killer), model)] if model else [killer]
        result = fuzz_with_monitor(workspace, budget, proposers, settings.jobs, "strengthening")
        self.suite = self._freeze()
        if result.stop_reason is StopReason.INTERRUPTED:
            raise KeyboardInterrupt
        metadata.set(STRENGTHENING_ROUNDS, metadata.get(STRENGTHENING_ROUNDS) + 1)
        metadata.delete(SPENT_STRENGTHENING)
        return budget.spent

    def _freeze(self) -> Suite:
        metadata = self._workspace.corpus.metadata
        size = suite_size(self._settings, metadata)
        return freeze_if_changed(self._workspace, self._settings.jobs, last_summary(metadata), size)

    def _tests(self) -> list[CorpusEntry]:
        ids = {test.id for test in self.suite.tests}
        return [entry for entry in self._workspace.corpus.entries if entry.id in ids]

    def _open_runners(self) -> Pool[MutantRunner]:
        workspace = self._workspace
        folder = self._workspace.folder.resolve() / "mutants"
        workspace.watcher.say("building a copy of the program for each job")
        build_cache.start(folder)
        self._stack.callback(build_cache.remove, folder)
        source = snapshot(workspace.task, folder.parent, workspace.watcher.say)
        runners = make_runners(workspace.target, source, folder, self._settings.jobs)
        for runner in runners:
            self._stack.enter_context(closing(runner))
        say = cache(workspace.watcher.say)  # every runner would print the same messages
        with ThreadPoolExecutor() as threads:
            list(threads.map(lambda runner: runner.prepare(self._tests(), say), runners))
        return Pool(runners.pop, limit=len(runners))
