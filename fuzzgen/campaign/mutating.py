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

from fuzzgen.build import cache as folders
from fuzzgen.build.sources import snapshot
from fuzzgen.campaign.budget import STRENGTHENING_NOTE, Budget, Spent, Stop
from fuzzgen.campaign.explore import Exploration
from fuzzgen.campaign.finish import freeze_if_changed, last_ending, write_rejections
from fuzzgen.campaign.progress import Watcher
from fuzzgen.campaign.settings import Settings, parse_settings
from fuzzgen.campaign.workspace import Workspace, open_workspace
from fuzzgen.corpus import Kept
from fuzzgen.errors import FuzzgenError, InputError
from fuzzgen.mutation.arena import Arenas
from fuzzgen.mutation.hunt import Hunt
from fuzzgen.mutation.mutants import Mutant, find_sites, sample
from fuzzgen.mutation.score import MutationResult, summarise
from fuzzgen.mutation.scoring import KILLED, SURVIVED, Scorer
from fuzzgen.propose import Agent, Brief, Model
from fuzzgen.propose.agent import connect
from fuzzgen.propose.proposer import Proposer
from fuzzgen.report import remember_score, write_report
from fuzzgen.suite.folder import Suite
from fuzzgen.task import load_task

ROUNDS_NOTE = "strengthened"  # how often it has been done, so that no sample that was hunted is drawn again
STRENGTHENING_SECONDS = 120.0


def mutate(
    task: Path | str, *, mutants: int = 200, strengthen: bool = False, watcher: Watcher | None = None, **settings: Any
) -> MutationResult:
    """Scores a task's suite against a sample of mutants. `settings` are the other flags of `fuzzgen mutate`."""
    loaded, asked = load_task(Path(task)), parse_settings(**settings)
    if asked.time is None:
        asked = asked.model_copy(update={"time": STRENGTHENING_SECONDS})
    if mutants < 1:
        raise InputError("mutants: give 1 or more")
    model = connect(asked.model, asked.api_base) if asked.model and strengthen else None
    with open_workspace(loaded, asked, watcher or Watcher(), exclusive=True) as workspace, ExitStack() as stack:
        if not workspace.gate.kept:
            raise InputError(f"{workspace.folder} holds no suite to score: use `fuzzgen run` first")
        trials = Trials(workspace, asked, stack)
        result = trials.score(mutants)
        if strengthen:
            spent = trials.strengthen(model)
            tokens = spent.input_tokens + spent.output_tokens
            cost = spent.dollars if model is None or model.priced else None
            result = replace(trials.score(mutants), before=result, tokens=tokens, cost=cost)
        remember_score(workspace.gate, result.as_json())
        write_rejections(workspace)
        write_report(workspace.gate, trials.suite, workspace.manual, workspace.folder)
        return result


class Trials:
    def __init__(self, workspace: Workspace, settings: Settings, stack: ExitStack) -> None:
        self._workspace, self._settings, self._stack = workspace, settings, stack
        self._arenas = cache(self._open_arenas)
        self._scorer = Scorer(workspace.gate, self._arenas, settings.jobs)
        self._survivors: list[Mutant] = []
        self._undrawn: list[Mutant] = []
        self.suite = self._freeze()

    def score(self, wanted: int) -> MutationResult:
        workspace, tests = self._workspace, self._tests()
        task, covered = workspace.task, BitMap().union(*(test.points for test in tests))
        sites = find_sites(workspace.gate.subject.build, task.language, covered)
        drawing = sample(sites, f"{self._settings.seed or 0} {workspace.gate.corpus.note(ROUNDS_NOTE, 0)}")

        def progress(counts: Counter[str]) -> None:
            status = workspace.status("mutating", (counts[KILLED] + counts[SURVIVED]) / min(wanted, len(sites)))
            workspace.watcher.show(replace(status, detail=f"{counts[KILLED]} killed, {counts[SURVIVED]} survived"))

        fates = self._scorer.score(drawing, wanted, tests, progress)
        self._survivors = [mutant for mutant, fate in fates.items() if fate == SURVIVED]
        self._undrawn = [mutant for mutant in dict.fromkeys(chain(drawing, *sites)) if mutant not in fates]
        result = summarise(task.name, len(tests), len(sites), fates)
        if not result.killed + result.survived:
            raise FuzzgenError("no mutant changed the program: check that build.command compiles the source itself")
        return result

    def strengthen(self, model: Model | None) -> Spent:
        """Hunts the survivors of the last sample, then those of further mutants."""
        workspace, settings, corpus = self._workspace, self._settings, self._workspace.gate.corpus
        budget = Budget(settings, corpus, model is None or model.priced, STRENGTHENING_NOTE)
        seed = (settings.seed or 0) + (len(workspace.gate.kept) << 32)
        brief = Brief(
            workspace.gate, workspace.manual, budget, workspace.folder, seed, settings.examples, workspace.watcher.say
        )
        hunt = Hunt(brief, self._arenas(), self._scorer, self._survivors, self._undrawn)
        hunters: list[Proposer] = [hunt, *([Agent(replace(brief, quarry=hunt), model)] if model else [])]
        stop = Exploration(workspace, budget, hunters, "strengthening").run(settings.jobs)
        self.suite = self._freeze()
        if stop is Stop.INTERRUPTED:
            raise KeyboardInterrupt
        corpus.set_note(ROUNDS_NOTE, corpus.note(ROUNDS_NOTE, 0) + 1)
        corpus.set_note(STRENGTHENING_NOTE, {})
        return budget.spent

    def _freeze(self) -> Suite:
        return freeze_if_changed(self._workspace, self._settings.jobs, last_ending(self._workspace.gate.corpus))

    def _tests(self) -> list[Kept]:
        ids = {test.id for test in self.suite.tests}
        return [kept for kept in self._workspace.gate.kept if kept.id in ids]

    def _open_arenas(self) -> Arenas:
        workspace, folder = self._workspace, self._workspace.folder.resolve() / "mutants"
        workspace.watcher.say("building a copy of the program for each job")
        folders.start(folder)
        self._stack.callback(folders.remove, folder)
        source = snapshot(workspace.task, folder.parent, workspace.watcher.say)
        arenas = self._stack.enter_context(closing(Arenas(workspace.gate.subject, source, folder, self._settings.jobs)))
        say = cache(workspace.watcher.say)  # each arena would say the same
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda arena: arena.prepare(self._tests(), say), arenas.all))
        return arenas
