"""The sweep of one command on one base."""

import itertools
import random
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from fuzzgen.executor import Execution
from fuzzgen.feedback import CoverageFeedback, to_bitmap
from fuzzgen.feedback.behaviour import BehaviourKind, is_clean_success
from fuzzgen.harness import from_name, to_name
from fuzzgen.interface.help_text import HELP_FLAGS
from fuzzgen.options import Option
from fuzzgen.proposers.candidate import Candidate
from fuzzgen.proposers.search.dictionary import Dictionary
from fuzzgen.proposers.search.interleave import interleave
from fuzzgen.proposers.search.stages import Stage
from fuzzgen.proposers.search.sweep.decoders import find_decoders, round_trip_claims
from fuzzgen.proposers.search.sweep.errors import ErrorFilter
from fuzzgen.proposers.search.sweep.example_sweep import example_claims
from fuzzgen.proposers.search.sweep.input_classes import MANY_LINES
from fuzzgen.proposers.search.sweep.input_sweep import InputSweep
from fuzzgen.proposers.search.sweep.option_sweep import OptionResult, OptionSweep, Probe
from fuzzgen.proposers.search.sweep.syntax_sweep import SyntaxSweep
from fuzzgen.proposers.search.sweep.variant import Use, Variant, run_variants

BATCH = 16  # claims at a time, so that the sweeps of other commands get their turn
MAX_PAIRS = 500  # that are run in one round
PAIR_ROUNDS = 10  # after the first, each takes random values of the options
FIRST_SWEEPS = 2  # that also test what all commands share
MANY_OPTIONS = 15  # with this many, each gets one test before any gets all of its values
MAX_VARIABLES = 5
MAX_TRIPLES = 150
MAX_CONTEXT_RUNS = 250  # that are spent on finding where one option has an effect
CLASSES_FOR_EVERY_OPTION = 2
MAX_INPUT_FOR_OPTIONS = 8_000  # bytes. A larger input is tested without options only.


@dataclass(frozen=True)
class Quota:
    """How much of the suite one sweep may expect to fill."""

    tests: int
    number: int  # of the sweep. Sweeps that cannot have every class of input take different ones.


class CommandSweep:
    def __init__(
        self,
        plain: Variant,
        dictionary: Dictionary,
        rng: random.Random,
        quota: Quota,
        round_trips: Sequence[Candidate] = (),
    ) -> None:
        """A decoder has `round_trips`: they read what the program wrote for other inputs and options."""
        self.plain = plain
        self.decoders: list[CommandSweep] = []  # of options that read another format, found as this one runs
        self._dictionary = dictionary
        self._rng = rng
        self._quota = quota
        self._errors = ErrorFilter()
        self._effective: dict[str, list[Probe]] = {}  # by the option's name
        self._accepted: dict[str, list[Probe]] = {}  # the same, and a few values that change nothing by themselves
        self._inert: dict[str, list[Use]] = {}  # options that are accepted, but have shown no effect yet
        self._failing: list[Option] = []
        self._with_units: list[Probe] = []
        self._round_trips = round_trips

    def run(self) -> Stage[None]:
        (reference,) = yield [self.plain.claim(BehaviourKind.INPUT, self.plain.input.description)]
        self._inputs = InputSweep(self.plain, reference, self._dictionary, self._errors)
        max_values = min(max(self._quota.tests // 10, 4), 14)
        self._options = OptionSweep(self._dictionary, self._inputs, self._errors, max_values)
        options = self._candidate_options()
        if len(options) >= MANY_OPTIONS:
            yield from self._options.claim_one_use_each(options, [self.plain, *self._inputs.richer_forms()])
        yield from self._inputs.find_free_tokens()
        for option in options:
            result = yield from self._options.examine(option, self.plain, reference)
            yield from self._record(option, result)
        if self._quota.number < FIRST_SWEEPS:
            yield from self._examine_variables(reference)
        yield from self._find_contexts()

        yield from self._inputs.classify(max(self._quota.tests // 5, 12), self._quota.number)
        distinct, others = yield from self._inputs.special_values(max(self._quota.tests // 5, 8), self._quota.number)
        classes = yield from self._inputs.claims()
        input_claims = list(interleave(self._round_trips, classes, distinct))
        if self._quota.tests > 100:
            input_claims += yield from self._inputs.table_words()
            yield from self._inputs.damage_samples()
            input_claims += self._zeros_on_many_lines()
        yield from self._find_decoders(reference)
        errors = self._errors.take(max(self._quota.tests // 10, 2))
        pairs = yield from self._pairs(reference, round=0)
        on_inputs = self._options_on_inputs()
        spellings = yield from self._spellings()
        uses = [*([v.uses[-1] for v, _ in probes] for probes in self._effective.values()), *self._inert.values()]
        examples = yield from example_claims(self.plain, self._dictionary, uses, self._rng)
        # The examples get two turns in each round, as they are the surest real use.
        yield from _propose(interleave(input_claims, on_inputs, pairs, spellings, errors, examples, examples))

        yield from _propose([*others, *self._errors.take(self._quota.tests // 40)])
        for round in range(1, PAIR_ROUNDS if any(len(each) > 1 for each in self._accepted.values()) else 0):
            yield from _propose((yield from self._pairs(reference, round)))
        yield from _propose(self._triples())

    def _candidate_options(self) -> list[Option]:
        """The command's own options, and with no subcommands also those that only the source has."""
        command = self.plain.command
        options = command.distinct_options
        known = {name for option in options for name in (option.name, *option.aliases)}
        if not self.plain.interface.subcommands:
            options += [option for option in self._dictionary.source_options if option.name not in command.options]
        elif command.path and self._quota.number < FIRST_SWEEPS:
            options += [option for option in self.plain.interface.root.distinct_options if option.name not in known]
        taken = {*self.plain.case.steps[-1].args, *(b"--help", b"--version")}
        return [
            option
            for option in options
            if taken.isdisjoint(map(from_name, (option.name, *option.aliases)))
            and (option.name not in HELP_FLAGS or option.words)
        ]

    def _examine_variables(self, reference: Execution) -> Stage[None]:
        for name in self._dictionary.documented_variables()[:MAX_VARIABLES]:
            result = yield from self._options.examine_variable(name, self.plain, reference)
            if result.effective or result.inert:
                yield from self._record(Option(to_name(name)), result)

    def _record(self, option: Option, result: OptionResult) -> Stage[None]:
        if result.effective:
            self._effective[option.name] = result.effective
            self._accepted[option.name] = [*result.effective, *result.inert[: len(result.effective) // 3 + 1]]
            self._inert.pop(option.name, None)
            self._with_units += result.with_units
        elif result.inert:
            self._inert.setdefault(option.name, [variant.uses[-1] for variant, _ in result.inert])
        elif option.name not in self._inert:
            self._failing.append(option)
        yield from _propose(result.claims)

    def _find_contexts(self) -> Stage[None]:
        """Looks for an input on which each inert option has an effect, and then for another option that it changes."""
        if self._inert:
            contexts = self._inputs.rich_inputs()
            yield from self._try_contexts(list(zip(contexts, (yield from run_variants(contexts)), strict=True)))
        yield from self._try_contexts([probes[0] for probes in self._effective.values()])
        yield from self._try_contexts(self._with_units)

    def _try_contexts(self, contexts: Sequence[Probe]) -> Stage[None]:
        working = [(context, reference) for context, reference in contexts if is_clean_success(reference.observation)]
        for uses in list(self._inert.values()):
            tried = working[: max(MAX_CONTEXT_RUNS // len(uses), 1)]
            variants = [context.using(use) for context, _ in tried for use in uses]
            probes = list(zip(variants, (yield from run_variants(variants)), strict=True))
            results = (
                self._options.judge(probes[number * len(uses) : (number + 1) * len(uses)], reference)
                for number, (_, reference) in enumerate(tried)
            )
            if found := next((result for result in results if result.effective), None):
                yield from self._record(uses[0].option, found)

    def _find_decoders(self, reference: Execution) -> Stage[None]:
        """An option that fails on the base may read what the program writes. If it does, it gets a sweep of its own."""
        if self.plain.uses:
            return
        with_options = [probes[0] for probes in self._effective.values()]
        for decoding in (yield from find_decoders(self.plain, reference, self._failing, self._options)):
            round_trips = yield from round_trip_claims(decoding, self._inputs.accepted, with_options)
            quota = replace(self._quota, tests=self._quota.tests // 2)
            self.decoders.append(CommandSweep(decoding, self._dictionary, self._rng, quota, round_trips))

    def _spellings(self) -> Stage[list[Candidate]]:
        """Subcommands share an argument parser, so only the first ones get its unusual forms."""
        modes = [[variant for variant, _ in probes] for probes in self._effective.values() if not self.plain.uses]
        syntax = SyntaxSweep(self._inputs, options_per_form=2 if self._quota.number < FIRST_SWEEPS else 0)
        return (yield from syntax.claims([variants for variants in modes if variants[0].uses[-1].words]))

    def _options_on_inputs(self) -> Iterator[Candidate]:
        """Each option on each accepted class of input. An option with several values takes them in turn.

        Every option gets the first few classes. Each goes through the rest in its own order, as time may run out.
        """
        classes = [variant for variant, _ in self._inputs.accepted if len(variant.input.data) < MAX_INPUT_FOR_OPTIONS]
        first, rest = classes[:CLASSES_FOR_EVERY_OPTION], classes[CLASSES_FOR_EVERY_OPTION:]
        orders = [[*first, *self._rng.sample(rest, len(rest))] for _ in self._effective]
        for number in range(len(classes)):
            for order, probes in zip(orders, self._effective.values(), strict=True):
                context = order[number]
                variant = replace(context, uses=probes[number % len(probes)][0].uses)
                detail = f"{variant.uses[-1].label} on {context.input.description}, {context.terminal}"
                if context.form == self.plain.form:
                    controls = [variant.without_last_use, replace(self.plain, uses=variant.uses)]
                else:  # the same data in another place gives the same result, which a rewrite must give too
                    variant = self._inputs.unique(variant)
                    controls = [variant.without_last_use]
                yield variant.claim(BehaviourKind.OPTION_INPUT, detail, differs_from=controls)

    def _zeros_on_many_lines(self) -> Iterator[Candidate]:
        """Zero often means no limit, which only a long input tells from a large one."""
        contexts = [variant for variant, _ in self._inputs.accepted if variant.input.description == MANY_LINES]
        zeros = [
            variant for probes in self._accepted.values() for variant, _ in probes if variant.uses[-1].value == b"0"
        ]
        for context, zero in itertools.product(contexts, zeros):
            detail = f"{zero.uses[-1].label} on {MANY_LINES}"
            yield replace(context, uses=zero.uses).claim(BehaviourKind.OPTION_INPUT, detail, differs_from=[context])

    def _pairs(self, reference: Execution, round: int) -> Stage[list[Candidate]]:
        """Runs pairs of options in both orders. Those that interact come first."""
        pairs = [
            (self._rng.choice(first), self._rng.choice(second)) if round else (first[0], second[0])
            for first, second in itertools.combinations(self._accepted.values(), 2)
            if not round or len(first) > 1 or len(second) > 1
        ]
        self._rng.shuffle(pairs)
        pairs = pairs[: min(MAX_PAIRS // 2, 2 * self._quota.tests)]
        variants = [self._combine(a, b) for (one, _), (other, _) in pairs for a, b in ((one, other), (other, one))]
        executions = yield from run_variants(variants)
        ranked: list[tuple[int, Candidate]] = []
        for number, ((_, one), (_, other)) in enumerate(pairs):
            forward, backward = executions[2 * number : 2 * number + 2]
            order_matters = forward.observation != backward.observation
            for index in (2 * number, 2 * number + 1) if order_matters else (2 * number + number % 2,):
                variant = variants[index]
                if not is_clean_success(executions[index].observation):
                    self._errors.add(variant, executions[index])
                    continue
                overrides = executions[index].observation in (one.observation, other.observation, reference.observation)
                interacts = order_matters or _has_own_code(executions[index], one, other)
                tested = self._inputs.unique(variant) if overrides else variant
                detail = " ".join(use.label for use in variant.uses)
                rank = 0 if interacts else 1 if overrides else 2
                ranked.append((rank, tested.claim(BehaviourKind.PAIR, detail)))
        return [candidate for _, candidate in sorted(ranked, key=lambda pair: pair[0])]

    def _triples(self) -> Iterator[Candidate]:
        """For a program whose pairs do not fill a suite. Each of the three options must have an effect."""
        for _ in range(MAX_TRIPLES if len(self._effective) > 2 else 0):
            chosen = [self._rng.choice(probes)[0] for probes in self._rng.sample(list(self._effective.values()), 3)]
            variant = self._combine(self._combine(chosen[0], chosen[1]), chosen[2])
            controls = [
                replace(variant, uses=tuple(u for u in variant.uses if u is not each.uses[-1])) for each in chosen
            ]
            yield variant.claim(BehaviourKind.PAIR, " ".join(use.label for use in variant.uses), controls)

    def _combine(self, first: Variant, second: Variant) -> Variant:
        """The options of both, on the input that the second needs, or else on the first's."""
        context = first if (second.input, second.terminal) == (self.plain.input, False) else second
        return replace(context, uses=(*first.uses, *(use for use in second.uses if use not in first.uses)))


def _propose(candidates: Iterable[Candidate]) -> Stage[None]:
    remaining = iter(candidates)
    while batch := list(itertools.islice(remaining, BATCH)):
        yield batch


def _has_own_code(pair: Execution, *singles: Execution) -> bool:
    """Whether two options together reach code that neither reaches alone."""
    features = CoverageFeedback().features
    return bool(to_bitmap(features(pair)).difference(*(to_bitmap(features(single)) for single in singles)))
