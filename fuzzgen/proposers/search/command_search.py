"""Search without a terminal: makes a batch of cases from seeds and mutations, and learns from their verdicts."""

import itertools
import math
import random
import re
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from hypothesis.configuration import set_hypothesis_home_dir
from platformdirs import user_cache_path
from pyroaring import BitMap

from fuzzgen.case import case_size
from fuzzgen.coverage.model import Coverage
from fuzzgen.executor import Execution
from fuzzgen.feedback.behaviour import Claim
from fuzzgen.harness import Case, Entry, Outcome
from fuzzgen.interface.help_text import reports_unknown_option
from fuzzgen.proposers import policies
from fuzzgen.proposers.candidate import Candidate, Verdict
from fuzzgen.proposers.proposer import Proposals, ProposerContext
from fuzzgen.proposers.search.bases import Base, Quality, find_bases
from fuzzgen.proposers.search.constant_swaps import swap_constant
from fuzzgen.proposers.search.delegation import Jobs, ProgramUsage
from fuzzgen.proposers.search.dictionary import Dictionary
from fuzzgen.proposers.search.directed import DirectedScheduler, Direction
from fuzzgen.proposers.search.distinct_results import DistinctResults
from fuzzgen.proposers.search.help_probe import probe_help, probe_unknown_options
from fuzzgen.proposers.search.hit_counts import HitCountSteering
from fuzzgen.proposers.search.keyword_swaps import keyword_swaps
from fuzzgen.proposers.search.mutable_case import MutableCase
from fuzzgen.proposers.search.mutation_context import MutationContext
from fuzzgen.proposers.search.mutators import MUTATORS, Mutator
from fuzzgen.proposers.search.postponed import Postponed
from fuzzgen.proposers.search.print_templates import PrintTemplates
from fuzzgen.proposers.search.recombination import Recombiner
from fuzzgen.proposers.search.repair import repair_from_message, supply_files
from fuzzgen.proposers.search.scheduler import Bandit, Parent, ParentScheduler, is_real_use
from fuzzgen.proposers.search.seeds import SEED_SOURCES, documented_commands, initial_seeds, upstream_test_sources
from fuzzgen.proposers.search.setup_search import find_setup
from fuzzgen.proposers.search.stages import Stage, StagedCase, StageRunner
from fuzzgen.proposers.search.sweep import RUNS_PER_TEST, Sweep
from fuzzgen.proposers.search.value_generator import ValueGenerator
from fuzzgen.triage import RefusalReason
from fuzzgen.view import HELP_TEXTS, UNKNOWN_OPTIONS

BATCH = 16
REWEIGHT_INTERVAL = 256  # cases
TIMEOUT_COST = 80.0  # in runs of a usual case
MAX_STACKED_MUTATIONS = 4
SWEEP_SHARE = 0.6  # of the cost of all cases, while the sweep has any
# The sweep has less while this share of the other cases is kept for new lines. It makes up for that later.
HIGH_YIELD = 0.2
SWEEP_SHARE_AT_HIGH_YIELD = 0.2
YIELD_MEMORY = 60  # cases
MAX_REPAIRS_IF_SLOW = 2  # of one case
RECOMBINED_SHARE = 0.4  # of the cases, if there are any such
SWEPT_PARENT_WEIGHT = 0.1  # of a case that has no code of its own. There are hundreds, and they are much alike.
CASES_BEFORE_JOBS = 2_000  # A shorter search would not repay the start of their sandboxes.
_PLAIN_NAME = re.compile(rb"\w[\w.-]{0,99}")

SeedSource = Iterator[MutableCase]
MutatorArm = tuple[Mutator, bool]  # a mutator, and whether it is directed at an uncovered line


@dataclass(frozen=True)
class Generated:
    """A case, and what should get the credit if it is kept."""

    case: Case
    claims: tuple[Claim, ...] = field(default=(), kw_only=True)
    seed_source: SeedSource | None = None
    parent: Parent | None = None
    arms: tuple[MutatorArm, ...] = ()
    on_execution: Callable[[Execution], None] | None = None  # for a case that a stage is waiting for
    is_swept: bool = False
    is_recombined: bool = False


class CommandSearch:
    """Thread-safe. `lock` also guards the `generator`, with its dictionary and its random numbers."""

    def __init__(
        self, context: ProposerContext, recombines: bool = False, dictionary: Dictionary | None = None
    ) -> None:
        """`recombines` is for a caller that wants varied cases, and not tests that are easy to read."""
        set_hypothesis_home_dir(user_cache_path("fuzzgen") / "hypothesis")  # which takes seconds to fill
        points = context.target.build.points
        self._context = context
        self._rng = random.Random(context.seed)
        self.lock = threading.Lock()
        self._dictionary = dictionary or Dictionary(context, self._rng)
        self._scheduler = ParentScheduler(len(points), self._rng)
        self.generator = ValueGenerator(self._dictionary, self._rng)
        self._directed = DirectedScheduler(points, self._dictionary.literals, context.corpus.coverage, self._rng)
        self._print_templates = PrintTemplates(self.generator)
        self._priority_seeds = deque([initial_seeds(self._dictionary)])
        self._mutators = Bandit[MutatorArm](self._rng)
        for arm in itertools.product(MUTATORS, (False, True)):
            self._mutators.add(arm, cost_of_a_gain=3 if arm == (swap_constant, True) else 30)
        self._sources = Bandit[SeedSource | None](self._rng, greed=2)  # None stands for mutation
        self._sources.add(None, cost_of_a_gain=5)
        self._bases: list[Base] = []
        self._mutation = MutationContext(self.generator, self._scheduler, self._bases)
        self._stage = StageRunner(self._learn_interface_and_bases())
        self._sweep = Sweep(context, self._dictionary, self._rng)
        self._sweep_stage: StageRunner | None = None  # it starts when the bases have been found
        self._distinct_results = DistinctResults(self._bases)
        self._replacements: deque[StageRunner] = deque()  # each looks for a case with a result of its own
        self._recombiner = Recombiner(self._rng) if recombines else None
        self._sweep_cost = 0  # in runs
        self._total_cost = 0
        self._yield = 0.0  # the recent share of seeds and mutations that were kept for new lines
        self._hit_counts = HitCountSteering(self._scheduler, context.suite_size)
        self._postponed = Postponed(context.corpus.coverage)
        self._only_mutates = False
        self._owed_mutations = 0  # that a job's process is to make
        self._known_ids: set[str] = set()
        self._known_points = BitMap()
        self._looked_for: dict[bytes, None] = {}  # the files that kept cases did not find, in order
        self.generated = 0
        self._next_reweighting = 0
        self.knows_interface = False
        self.adapt: Callable[[Case], Case] | None = None  # is applied to each case that claims nothing
        self.jobs: Jobs | None = None

    @property
    def has_real_use(self) -> bool:
        """Whether some command is known to work on a plain input."""
        return any(base.quality is Quality.REAL_USE and not base.execution.case.serve for base in self._bases)

    def propose(self) -> Proposals[str | None]:
        count = self._context.budget.take_runs(BATCH)
        if not count:
            return "runs"
        with self.lock:
            self._learn_from_new_entries()
            self._sources.update_weights()
            self._mutators.update_weights()
            batch = list(itertools.islice(iter(self._generate_valid, None), count))
            min_gain = self._postponed.min_gain
        verdicts = (yield [policies.bulk(each.case, each.claims, min_gain) for each in batch]) if batch else []
        with self.lock:
            for generated, verdict in zip(batch, verdicts, strict=True):
                self._observe(generated, verdict)
                self._postponed.observe(verdict, min_gain)
        if len(batch) < count:
            yield from self._delegate(count - len(batch))
        return None

    def only_mutate(self, usage: ProgramUsage) -> None:
        """For a job's process, which leaves the stages, the seeds and the sweep to the search that found `usage`."""
        self._only_mutates = True
        self._stage.finished = True
        self._priority_seeds.clear()
        self._dictionary.learn_interface(usage.interface)
        self._dictionary.inputs.accepted = list(usage.accepted_inputs)
        self._mutation = replace(self._mutation, setup=usage.setup)
        self._bases += usage.bases
        for base in self._bases:
            self._scheduler.add(base.execution)

    def _delegate(self, granted: int) -> Proposals[None]:
        """Has a job's process make a round of mutations. `granted` runs have been taken from the budget already."""
        assert self.jobs
        count = granted + self._context.budget.take_runs(max(self.jobs.round_size - granted, 0))
        inputs = self._dictionary.inputs
        usage = ProgramUsage(self._dictionary.interface, self._mutation.setup, self._bases, inputs.accepted)
        verdicts = yield from self.jobs.mutate(count, usage)
        with self.lock:
            self.generated += count
            self._postponed.record_runs(count)
            self._total_cost += count + RUNS_PER_TEST * sum(verdict.kept for verdict in verdicts)
            self._sources.record(None, sum(map(_gain, verdicts)), count)

    def add_parent(self, execution: Execution) -> None:
        """Makes a case that is not in the corpus available for mutation."""
        with self.lock:
            self._scheduler.add(execution)

    def mutate_near(self, point: int, parents: Sequence[Execution], count: int) -> list[Case]:
        """Returns up to `count` mutations of cases that reach a point, using the constants near it in the source."""
        place = self._context.target.build.points[point]
        cases = []
        with self.lock:
            self._learn_from_new_entries()
            constants = self._dictionary.literals.near(place.file, place.line)
            for execution in self._rng.choices(parents, k=count):
                parent = Parent(execution, rare=np.array([point]), score=1.0)
                self.generator.hints = constants if self._rng.random() < 0.5 else []
                cases.append(self._mutate(parent, self._mutators.pick()).case)
        return list(filter(self._is_valid, cases))

    def _learn_interface_and_bases(self) -> Stage[None]:
        manual = self._context.manual
        help_texts = yield from probe_help(self._dictionary, manual.text)
        self._context.corpus.metadata.set(HELP_TEXTS, help_texts)
        unknown = yield from probe_unknown_options(manual.options, help_texts)
        self._context.corpus.metadata.set(UNKNOWN_OPTIONS, unknown)
        self._dictionary.learn_interface(self._context.interface)
        self.knows_interface = True
        # These fill the batches of the stages below, which take much of the time of a slow program.
        early_sources = [documented_commands] if self._scheduler.is_slow else []
        for source in early_sources:
            self._sources.add(source(self._mutation), cost_of_a_gain=1)
        setup = yield from find_setup(self._dictionary, self._looked_for)
        self._mutation = replace(self._mutation, setup=setup)
        yield from find_bases(self._dictionary, manual.text, setup, self._bases)
        for base in self._bases:
            self._scheduler.add(base.execution)
        late_sources = [source(self._mutation) for source in SEED_SOURCES if source not in early_sources]
        for seeds in (*late_sources, *upstream_test_sources(self._mutation)):
            self._sources.add(seeds, cost_of_a_gain=1)
        self._sources.add(self._print_templates.function_calls(self._scheduler), cost_of_a_gain=1)
        points = self._context.target.build.points
        swaps = keyword_swaps(points, self._dictionary, self._context.corpus.coverage, self._scheduler)
        self._sources.add(swaps, cost_of_a_gain=1)
        if self._context.suite_size:
            self._sweep_stage = StageRunner(self._sweep.run(self._bases, setup, self._context.suite_size))

    def _learn_from_new_entries(self) -> None:
        """Every kept case becomes a parent, whoever proposed it."""
        newest_first = reversed(self._context.corpus.entries)
        new_entries = list(itertools.takewhile(lambda entry: entry.id not in self._known_ids, newest_first))
        for entry in reversed(new_entries):
            self._known_ids.add(entry.id)
            if entry.case.is_live:
                continue
            if self._recombiner:
                self._recombiner.learn(entry.execution, self._context.interface)
            is_from_sweep = not entry.authored and entry.points <= self._known_points
            is_repeated = self._distinct_results.is_repeated(entry)
            if is_repeated and self._context.suite_size and not (is_from_sweep or entry.authored or self._only_mutates):
                own_points = entry.points - self._known_points
                stage = self._distinct_results.replace(entry, own_points, self._dictionary.interface)
                self._replacements.append(StageRunner(stage))
            self._known_points |= entry.points
            self._scheduler.add(entry.execution, weight=SWEPT_PARENT_WEIGHT if is_from_sweep else 1.0)
            if is_from_sweep:
                continue
            mutable = MutableCase(entry.case)
            last = entry.observation[-1]
            self._print_templates.learn(entry.case, last)
            for slot in mutable.slots() if last.succeeded else ():
                self._dictionary.learn_text(mutable[slot], accepted=True)
            if b"--help" in mutable.args or b"-h" in mutable.args or b"sage" in last.stdout[:200] + last.stderr[:200]:
                not_echoed = [line for line in last.stderr.split(b"\n") if not any(arg in line for arg in mutable.args)]
                self._dictionary.learn_help(last.stdout + b"\n".join(not_echoed))

    def _generate_valid(self) -> Generated | None:
        """Returns None when a job's process is owed a round of mutations."""
        while True:
            self.generator.hints = []
            generated = self._next_planned()
            if generated is None and self._round_size:
                self._owed_mutations += 1 if self._sources.has_choice else self._round_size
                if self._owed_mutations < self._round_size:
                    continue
                self._owed_mutations = 0
                return None
            self._update_weights_if_due()
            generated = generated or self._next_mutation()
            if self.adapt and not generated.claims:
                generated = replace(generated, case=self.adapt(generated.case))
            if self._is_valid(generated.case):
                return generated
            if generated.on_execution:
                generated.on_execution(Execution(generated.case, (Outcome(1),)))

    @property
    def _round_size(self) -> int:
        """It is 0 while this search makes its own mutations."""
        is_ready = self._stage.finished and self.generated > CASES_BEFORE_JOBS and not self.adapt
        return self.jobs.round_size if self.jobs and is_ready else 0

    def _update_weights_if_due(self) -> None:
        self.generated += 1
        if self.generated >= self._next_reweighting:
            self._next_reweighting = self.generated + (BATCH * 2 if self.generated < 2_000 else REWEIGHT_INTERVAL)
            self._scheduler.update_weights()
            self._directed.update_weights()

    def _is_valid(self, case: Case) -> bool:
        try:
            has_plain_files = all(map(_is_plain_file, case.files.items()))
            if not (has_plain_files and case.fits_format_1):  # `MutableCase` keeps everything else within the limits
                self._context.target.check_case(case)
        except ValueError:
            return False
        return True

    def _next_planned(self) -> Generated | None:
        """Returns None if it is mutation's turn."""
        if self._recombiner and self._rng.random() < RECOMBINED_SHARE:
            case = self._recombiner.make(self._context.interface)
            if case:
                return Generated(case, is_recombined=True)
        staged = self._stage.next_case() or self._next_replacement()
        share = SWEEP_SHARE_AT_HIGH_YIELD if self._yield > HIGH_YIELD else SWEEP_SHARE
        is_swept = not staged and self._sweep_cost < share * self._total_cost
        if is_swept and self._sweep_stage:
            staged = self._sweep_stage.next_case()
        if staged:
            item, report = staged
            candidate = item if isinstance(item, Candidate) else Candidate(item)
            return Generated(candidate.case, claims=candidate.claims, on_execution=report, is_swept=is_swept)
        if case := self._postponed.next_case():
            return Generated(case)
        if self._hit_counts.tests:
            case, claim = self._hit_counts.tests.popleft()
            return Generated(case, claims=(claim,))
        while self._priority_seeds:
            if seed := next(self._priority_seeds[0], None):
                return Generated(seed.case())
            self._priority_seeds.popleft()
        while seed_source := self._sources.pick():
            if seed := next(seed_source, None):
                return Generated(seed.case(), seed_source)
            self._sources.remove(seed_source)
        return None

    def _next_mutation(self) -> Generated:
        if not self._scheduler.parents:  # nothing has been kept yet, so start from the command with no arguments
            self._scheduler.add(Execution(Case(), (Outcome(1),), Coverage(np.zeros(1, dtype=np.intp), work=0)))
        mutator, directed = self._mutators.pick()
        pick = self._directed.pick_swap if mutator is swap_constant else self._directed.pick
        direction = pick(self._scheduler) if directed else Direction()
        self.generator.hints = direction.hints
        return self._mutate(direction.parent or self._scheduler.pick(), (mutator, directed), direction.swaps)

    def _next_replacement(self) -> StagedCase | None:
        """Replacements wait for the bases."""
        while self._replacements and self._replacements[0].finished:
            self._replacements.popleft()
        stages = self._replacements if self._stage.finished else ()
        return next(filter(None, (stage.next_case() for stage in stages)), None)

    def _mutate(self, parent: Parent, first: MutatorArm, swaps: Sequence[tuple[bytes, bytes]] = ()) -> Generated:
        arms = [first]
        while len(arms) < MAX_STACKED_MUTATIONS and self._rng.random() < 0.35:
            arms.append((self._mutators.pick()[0], first[1]))
        mutable = MutableCase(parent.case)
        context = replace(self._mutation, parent=parent, swaps=swaps)
        for mutator, _ in arms:
            mutator(mutable, context)
        parent.children += 1
        return Generated(mutable.case(), parent=parent, arms=tuple(arms))

    def _observe(self, generated: Generated, verdict: Verdict) -> None:
        execution = verdict.unminimized or verdict.execution
        if generated.on_execution:
            generated.on_execution(execution)
        cost = RUNS_PER_TEST if verdict.kept else 1
        self._total_cost += 0 if generated.is_recombined else cost
        if self._recombiner and not generated.is_recombined:
            self._recombiner.learn(execution, self._context.interface)
        self._sweep_cost += cost if generated.is_swept else 0
        if generated.claims:
            self._sweep.record(generated.claims[0].behaviour.command, verdict)
        self._record_reward(generated, verdict)
        self._hit_counts.observe(execution, is_spare=bool(generated.parent) and verdict.reason is RefusalReason.NO_GAIN)
        last = execution.observation[-1]
        if reports_unknown_option(last.stderr):
            self._dictionary.learn_unknown_option(execution.case.steps[-1].args, last.stderr)
        elif verdict.kept and (verdict.lines or verdict.branches):
            self._follow_up(execution, verdict)
        elif verdict.reason is RefusalReason.DUMMY and verdict.lines:
            self._scheduler.add(execution)
            self._priority_seeds.append(self._print_templates.make_visible(execution.case))

    def _follow_up(self, execution: Execution, verdict: Verdict) -> None:
        """Keeps the rich form of a real use as a parent too, and queues repairs of a case that failed."""
        if is_real_use(execution) and case_size(execution.case) > 2 * case_size(verdict.case):
            self._scheduler.add(execution)
        if not execution.observation[-1].succeeded:
            limit = MAX_REPAIRS_IF_SLOW if self._scheduler.is_slow else None
            self._priority_seeds.append(itertools.islice(repair_from_message(execution, self._mutation), limit))
        missing = [name for name in verdict.missing_files if name not in self._looked_for]
        self._looked_for.update(dict.fromkeys(missing))
        self._priority_seeds.append(supply_files(execution.case, missing, self._mutation))

    def _record_reward(self, generated: Generated, verdict: Verdict) -> None:
        coverage = verdict.execution.coverage
        if coverage:
            self._scheduler.record_coverage(coverage)
            cost = self._scheduler.cost(generated.case, coverage.work)
        else:
            cost = TIMEOUT_COST if verdict.reason is RefusalReason.SLOW else 1.0
        gain = _gain(verdict)
        if generated.seed_source or generated.parent:
            self._sources.record(generated.seed_source, gain, cost)
            self._yield += (bool(verdict.kept and verdict.lines) - self._yield) / YIELD_MEMORY
        for arm in generated.arms:
            self._mutators.record(arm, gain / len(generated.arms), cost / len(generated.arms))
        if generated.parent:
            generated.parent.children = 0 if verdict.kept else generated.parent.children + int(cost) - 1


def _is_plain_file(file: tuple[bytes, Entry]) -> bool:
    name, entry = file
    return bool(_PLAIN_NAME.fullmatch(name)) and entry.kind == "file" and entry.mode == Entry.mode


def _gain(verdict: Verdict) -> float:
    return 0.5 + math.log2(1 + verdict.lines) if verdict.kept and (verdict.lines or verdict.branches) else 0.0
