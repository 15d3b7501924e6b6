"""Scores a task's suite against mutants, strengthens it, and scores it again."""

import math
from collections import Counter
from collections.abc import Container, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from pyroaring import BitMap

from fuzzgen.corpus import CorpusEntry, MetadataKey
from fuzzgen.errors import FuzzgenError, InputError
from fuzzgen.fuzzer.budget import SPENT_STRENGTHENING, CampaignBudget, Spent, StopReason
from fuzzgen.fuzzer.finish import freeze_if_changed, suite_size, write_refusals
from fuzzgen.fuzzer.monitor import fuzz_with_monitor
from fuzzgen.fuzzer.progress import Watcher
from fuzzgen.fuzzer.result import last_summary
from fuzzgen.fuzzer.settings import Settings, parse_settings
from fuzzgen.fuzzer.workspace import Workspace, open_workspace
from fuzzgen.mutation_testing.equivalence import EquivalenceSearch
from fuzzgen.mutation_testing.killer import MutantKiller
from fuzzgen.mutation_testing.mutant_pool import MutantPool
from fuzzgen.mutation_testing.mutants import Mutant, find_sites, sample
from fuzzgen.mutation_testing.score import MutationResult, summarize
from fuzzgen.mutation_testing.scoring import KILLED, SURVIVED, Scorer
from fuzzgen.proposers.agent import Agent, Model, connect
from fuzzgen.proposers.proposer import Proposer, ProposerContext
from fuzzgen.report import save_score, write_report
from fuzzgen.suite.folder import Suite
from fuzzgen.suite.select import DEFAULT_TESTS
from fuzzgen.task import load_task

# How often the suite has been strengthened. It seeds the sample, so that each round holds out other sites.
STRENGTHENING_ROUNDS = MetadataKey[int]("strengthened", int, "0")
SPENT_ON_EQUIVALENCE = MetadataKey[Spent]("equivalence", Spent, "{}")
STRENGTHENING_SECONDS = 120.0
EQUIVALENCE_SHARE = 0.2  # of the time for strengthening, which the search for equivalent mutants takes on top
MAX_HELD_OUT_SHARE = 0.5  # of the sites
MAX_TARGETS = 20_000  # mutants that strengthening aims at. The switch has a character for each.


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
        result = campaign.strengthen(mutants, model) if strengthen else campaign.score(mutants)
        save_score(workspace.view, result.as_json())
        write_refusals(workspace)
        write_report(workspace.view, campaign.suite)
        return result


class MutationCampaign:
    def __init__(self, workspace: Workspace, settings: Settings, stack: ExitStack) -> None:
        self._workspace = workspace
        self._settings = settings
        self.suite = self._freeze()
        self._pool = cache(lambda: MutantPool(workspace, self._tests(), settings.jobs, stack))
        self._scorer = Scorer(workspace.view, self._pool, settings.jobs)
        covered = BitMap().union(*(test.points for test in self._tests()))
        self._sites = find_sites(workspace.target.build, workspace.task.language, covered)
        rounds = workspace.corpus.metadata.get(STRENGTHENING_ROUNDS)
        self._mutants = list(sample(self._sites, f"{settings.seed or 0} {rounds}"))  # one for each site

    def score(self, wanted: int) -> MutationResult:
        return self._summarize(self._statuses(self._mutants, wanted))

    def strengthen(self, wanted: int, model: Model | None) -> MutationResult:
        """Scores a sample, adds tests that kill the mutants of other sites, and scores the same sample again."""
        wanted = min(wanted, math.ceil(len(self._mutants) * MAX_HELD_OUT_SHARE))
        held_out = self._statuses(self._mutants, wanted)
        before = self._summarize(held_out)
        spent = self._kill(self._mutants[len(held_out) :][:MAX_TARGETS], model)
        after = self._statuses(list(held_out), wanted)
        equivalent = self._likely_equivalent([mutant for mutant in after if after[mutant] == SURVIVED])
        metadata = self._workspace.corpus.metadata
        metadata.set(STRENGTHENING_ROUNDS, metadata.get(STRENGTHENING_ROUNDS) + 1)
        metadata.delete(SPENT_STRENGTHENING)
        tokens = spent.input_tokens + spent.output_tokens
        cost = spent.dollars if model is None or model.priced else None
        return replace(self._summarize(after, equivalent), before=before, tokens=tokens, cost=cost)

    def _statuses(self, mutants: Sequence[Mutant], wanted: int) -> dict[Mutant, str]:
        workspace = self._workspace

        def progress(counts: Counter[str]) -> None:
            status = workspace.status("mutating", (counts[KILLED] + counts[SURVIVED]) / min(wanted, len(mutants)))
            workspace.watcher.show(replace(status, detail=f"{counts[KILLED]} killed, {counts[SURVIVED]} survived"))

        return self._scorer.score(mutants, wanted, self._tests(), progress)

    def _summarize(self, statuses: Mapping[Mutant, str], equivalent: Container[Mutant] = ()) -> MutationResult:
        result = summarize(self._workspace.task.name, len(self.suite.tests), len(self._sites), statuses, equivalent)
        if not result.killed + result.survived:
            raise FuzzgenError("no mutant changed the program: check that build.command compiles the source itself")
        return result

    def _kill(self, targets: Sequence[Mutant], model: Model | None) -> Spent:
        metadata = self._workspace.corpus.metadata
        budget = CampaignBudget(self._settings, metadata, model is None or model.priced, SPENT_STRENGTHENING)
        context = self._context(budget)
        self._pool().build_together(targets)
        killer = MutantKiller(context, self._pool(), self._tests(), targets)
        proposers: list[Proposer] = [killer, Agent(replace(context, survivors=killer), model)] if model else [killer]
        result = fuzz_with_monitor(self._workspace, budget, proposers, self._settings.jobs, "strengthening")
        self.suite = self._freeze()
        if result.stop_reason is StopReason.INTERRUPTED:
            raise KeyboardInterrupt
        return budget.spent

    def _likely_equivalent(self, survivors: Sequence[Mutant]) -> set[Mutant]:
        if not survivors:
            return set()
        metadata = self._workspace.corpus.metadata
        settings = self._settings.model_copy(update={"time": (self._settings.time or 0) * EQUIVALENCE_SHARE})
        metadata.delete(SPENT_ON_EQUIVALENCE)
        budget = CampaignBudget(settings, metadata, key=SPENT_ON_EQUIVALENCE)
        self._pool().build_together(survivors)
        search = EquivalenceSearch(self._context(budget), self._pool(), survivors)
        fuzz_with_monitor(self._workspace, budget, [search], settings.jobs, "looking for equivalent mutants")
        return search.likely_equivalent()

    def _context(self, budget: CampaignBudget) -> ProposerContext:
        entries = len(self._workspace.corpus.entries)
        seed = (self._settings.seed or 0) + (entries << 32)
        return self._workspace.proposer_context(budget, seed, self._settings.examples, entries + DEFAULT_TESTS)

    def _freeze(self) -> Suite:
        metadata = self._workspace.corpus.metadata
        size = suite_size(self._settings, metadata)
        return freeze_if_changed(self._workspace, self._settings.jobs, last_summary(metadata), size)

    def _tests(self) -> list[CorpusEntry]:
        ids = {test.id for test in self.suite.tests}
        return [entry for entry in self._workspace.corpus.entries if entry.id in ids]
