"""Finds the values and spellings of one option that have an effect."""

import itertools
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from fuzzgen.executor import Execution
from fuzzgen.feedback.behaviour import BehaviourKind, is_clean_success
from fuzzgen.harness import from_name, to_name
from fuzzgen.interface.help_text import reports_unknown_option
from fuzzgen.options import Option
from fuzzgen.proposers.candidate import Candidate
from fuzzgen.proposers.search.dictionary import Dictionary
from fuzzgen.proposers.search.option_values import Value, likely_values
from fuzzgen.proposers.search.stages import Stage
from fuzzgen.proposers.search.sweep.errors import ErrorFilter
from fuzzgen.proposers.search.sweep.input_classes import large_input
from fuzzgen.proposers.search.sweep.input_sweep import InputSweep
from fuzzgen.proposers.search.sweep.variant import Use, Variant, run_variants

NOT_A_VALUE = b"qzxv"  # shows what the option does with a word that means nothing to it
NUMBERS = (0, 1, 2, 3, 4, 5, 7, 8, 10, 15, 16, 17, 20, 24, 32, 40, 50, 63, 64, 79, 100, 128, 256, 1000, -1, -2)
SPELLED_NUMBERS = (b"0x1b", b"013", b"+6", b"2.5")  # none of them has the value of one above
GUESSED_VALUE = "N"  # the placeholder for an option that the docs mention without saying whether it takes a value
VARIABLE_VALUES = (b"1", b"0", b"")
FIRST_VALUES = 3
MAX_LIKELY_VALUES = 40
MAX_ASSETS = 60
MAX_FREE_TEXTS = 4  # of an option that takes any word
MAX_GAP = 24  # between two numbers, in which every number is tried for the one at which the output changes shape
MAX_UNITS = 24

_NUMBER = re.compile(rb"-?\d+")
_UNIT = re.compile(rb"(?i)[kmgt]i?b?|b|blocks?|[mun]?s|h|d|%")

Probe = tuple[Variant, Execution]


@dataclass
class OptionResult:
    """What one option did in one context."""

    effective: list[Probe] = field(default_factory=list)  # uses that change the result, the most natural first
    inert: list[Probe] = field(default_factory=list)  # uses that are accepted, and change nothing here
    claims: list[Candidate] = field(default_factory=list)
    with_units: list[Probe] = field(default_factory=list)  # uses whose value has a unit


class OptionSweep:
    def __init__(self, dictionary: Dictionary, inputs: InputSweep, errors: ErrorFilter, max_values: int) -> None:
        self._dictionary = dictionary
        self._inputs = inputs
        self._errors = errors
        self._max_values = max_values

    def examine(self, option: Option, context: Variant, reference: Execution) -> Stage[OptionResult]:
        """Tries the option with its likely values. `reference` is the execution of `context`."""
        if not option.value:
            return (yield from self._examine_flag(option, context, reference))
        values = likely_values(option, context.input.data, self._dictionary)[:MAX_LIKELY_VALUES]
        probes = yield from self._run_values(option, context, [*values, Value(NOT_A_VALUE)])
        accepted = [_value(variant) for variant, execution in probes if is_clean_success(execution.observation)]
        if not accepted and option.value == GUESSED_VALUE and not option.words:
            return OptionResult()
        if not accepted:  # the docs may only seem to give it a value
            return (yield from self._examine_as_flag(option, context, reference, probes))
        more = self._similar_assets(accepted)
        takes_numbers = self._takes_numbers(probes, reference)
        if takes_numbers:
            more += [*(b"%d" % number for number in _numbers(option, context, reference)), *SPELLED_NUMBERS]
        tried = {_value(variant) for variant, _ in probes}
        probes += yield from self._run_values(
            option, context, [Value(v) for v in dict.fromkeys(more) if v not in tried]
        )
        if not takes_numbers:
            return self.judge(probes, reference)
        boundaries = yield from self._boundaries(option, context, probes)
        result = self.judge([*probes[:2], *boundaries, *probes[2:]], reference)
        yield from self._add_units(option, context, result)
        return result

    def claim_one_use_each(self, options: Sequence[Option], contexts: Sequence[Variant]) -> Stage[None]:
        """Tries a few values of each option in the first context, and then one that is accepted in each other.

        It stops at the first use with an effect, as a slow program may get no further than this.
        """
        remaining = {option.name: self._likeliest_uses(option, contexts[0])[:FIRST_VALUES] for option in options}
        for context, reference in zip(contexts, (yield from run_variants(contexts)), strict=True):
            accepted: dict[str, list[Use]] = {}  # the first use of each option that succeeds without an effect
            for rank in range(FIRST_VALUES if is_clean_success(reference.observation) else 0):
                uses = [each[rank] for each in remaining.values() if rank < len(each)]
                claims = [context.using(use).claim(BehaviourKind.VALUE, use.label, [context]) for use in uses]
                _, *executions = yield [context.case, *claims]  # a batch of known claims alone would not be run
                for use, execution in zip(uses, executions, strict=True):
                    if execution.observation == reference.observation:
                        accepted.setdefault(use.option.name, [use])
                    elif is_clean_success(execution.observation):
                        del remaining[use.option.name]
            remaining = {name: accepted.get(name, each) for name, each in remaining.items()}

    def run(self, context: Variant, uses: Sequence[Use]) -> Stage[list[Probe]]:
        variants = [context.using(use) for use in uses]
        return list(zip(variants, (yield from run_variants(variants)), strict=True))

    def judge(self, probes: Sequence[Probe], reference: Execution) -> OptionResult:
        """Sorts the trials of one option, and claims each value that means something to it."""
        result = OptionResult()
        junk = next((execution for variant, execution in probes if _value(variant) == NOT_A_VALUE), None)
        takes_any_word = junk is not None and is_clean_success(junk.observation)
        results_of_numbers = []
        counts = {"number": 0, "text": 0}
        for variant, execution in probes:
            value = _value(variant)
            if not is_clean_success(execution.observation):
                self._errors.add(variant, execution)
                continue
            kind = "number" if _NUMBER.fullmatch(value) or value in SPELLED_NUMBERS else "text"
            is_named = self._is_named(variant, takes_any_word)
            if (
                takes_any_word
                and kind == "text"
                and not is_named
                and junk
                and execution.observation == junk.observation
            ):
                continue
            if execution.observation == reference.observation:
                result.inert.append((variant, execution))
                continue
            if kind == "number" and not is_named and execution.observation in results_of_numbers:
                continue
            results_of_numbers += [execution.observation] if kind == "number" else []
            counts[kind] += 0 if is_named else 1
            if is_named or counts[kind] <= (self._max_values if kind == "number" else MAX_FREE_TEXTS):
                is_synonym = any(execution.observation == other.observation for _, other in result.effective)
                result.effective += [] if is_synonym else [(variant, execution)]
                tested = self._inputs.unique(variant) if is_synonym else variant
                result.claims.append(
                    tested.claim(BehaviourKind.VALUE, variant.uses[-1].label, [tested.without_last_use])
                )
        if result.effective and not takes_any_word:  # a named value that equals the default must still be accepted
            context = result.effective[0][0].without_last_use
            for use in (variant.uses[-1] for variant, _ in result.inert[:MAX_FREE_TEXTS]):
                tested = self._inputs.unique(context.using(use))
                result.claims.append(tested.claim(BehaviourKind.VALUE, use.label, same_as=tested.without_last_use))
        return result

    def examine_variable(self, name: bytes, context: Variant, reference: Execution) -> Stage[OptionResult]:
        """An environment variable is swept like an option."""
        uses = [Use(Option(to_name(name)), (), env={name: value}) for value in VARIABLE_VALUES]
        return self.judge((yield from self.run(context, uses)), reference)

    def _examine_flag(self, option: Option, context: Variant, reference: Execution) -> Stage[OptionResult]:
        """An option that the docs only mention, such as an alias, is also tried with a value if it fails without."""
        probes = yield from self.run(context, [Use(option, (from_name(option.name),))])
        last = probes[0][1].observation[-1]
        if last.status and not option.words and not reports_unknown_option(last.stderr):
            with_value = yield from self.examine(replace(option, value=GUESSED_VALUE), context, reference)
            if with_value.effective:
                return with_value
        return self.judge(probes, reference)

    def _examine_as_flag(
        self, option: Option, context: Variant, reference: Execution, failed: Sequence[Probe]
    ) -> Stage[OptionResult]:
        probes = yield from self.run(
            context, [Use(replace(option, value=None), (from_name(option.name),), trailing=True)]
        )
        is_flag = is_clean_success(probes[0][1].observation)
        return (
            (yield from self.examine(replace(option, value=None), context, reference))
            if is_flag
            else self.judge(failed, reference)
        )

    def _is_named(self, variant: Variant, takes_any_word: bool) -> bool:
        """Whether the use is a flag, an asset, an unusually spelled number, or a documented or known value."""
        use = variant.uses[-1]
        value = _value(variant)
        if not use.option.value or value in self._dictionary.assets or value in SPELLED_NUMBERS:
            return True
        if value in self._dictionary.documented_values.of(use.option):
            return True
        is_listed = value.decode(errors="replace") in use.option.choices
        return is_listed or (not takes_any_word and value.isalpha() and value in self._dictionary.literals.strings)

    def _run_values(self, option: Option, context: Variant, values: Sequence[Value]) -> Stage[list[Probe]]:
        return (yield from self.run(context, [_use(option, value) for value in values]))

    def _likeliest_uses(self, option: Option, context: Variant) -> list[Use]:
        if not option.value:
            return [Use(option, (from_name(option.name),))]
        return [_use(option, value) for value in likely_values(option, context.input.data, self._dictionary)]

    def _similar_assets(self, accepted: Sequence[bytes]) -> list[bytes]:
        assets = self._dictionary.assets
        suffixes = {os.path.splitext(value)[1] for value in accepted if value in assets}
        return [name for name in assets if os.path.splitext(name)[1] in suffixes][:MAX_ASSETS]

    def _takes_numbers(self, probes: Sequence[Probe], reference: Execution) -> bool:
        """Whether a number is accepted, and is not just any word, such as the name of a file to write."""
        junk = probes[-1][1].observation[-1]
        is_free_text = junk.status == 0 and (NOT_A_VALUE in junk.stdout or NOT_A_VALUE in junk.effects)
        accepted = (variant for variant, execution in probes if is_clean_success(execution.observation))
        return not is_free_text and any(_NUMBER.fullmatch(_value(variant)) for variant in accepted)

    def _boundaries(self, option: Option, context: Variant, probes: Sequence[Probe]) -> Stage[list[Probe]]:
        """Finds the two neighbouring numbers between which the output last changes its number of lines."""
        shapes = {
            int(_value(variant)): _shape(execution)
            for variant, execution in probes
            if _NUMBER.fullmatch(_value(variant))
        }
        numbers = sorted(shapes)
        gaps = [(low, high) for low, high in itertools.pairwise(numbers) if 1 < high - low <= MAX_GAP]
        changing = [(low, high) for low, high in gaps if shapes[low] != shapes[high]]
        if not changing:
            return []
        low, high = changing[-1]
        dense = yield from self._run_values(option, context, [Value(b"%d" % n) for n in range(low, high + 1)])
        steps = [pair for pair in itertools.pairwise(dense) if _shape(pair[0][1]) != _shape(pair[1][1])]
        return [probe for pair in steps[:1] + steps[1:][-1:] for probe in pair]

    def _add_units(self, option: Option, context: Variant, result: OptionResult) -> Stage[None]:
        """Tries the units that the source or the option's description has, on an input that is large enough."""
        words = [*map(from_name, option.words), *self._dictionary.literals.strings]
        units = [re.sub(rb"^\d+", b"", word) for word in words if len(word) < 8]
        units = [unit for unit in dict.fromkeys(units) if _UNIT.fullmatch(unit)]
        spelled = list(dict.fromkeys([*units, *(unit.upper() for unit in units)]))[:MAX_UNITS]
        if not spelled:
            return
        large = context.reading(large_input(context.input.data), "a large input")
        (on_large,) = yield from run_variants([large])
        context = large if is_clean_success(on_large.observation) else context
        (plain, _), *probes = yield from self._run_values(option, context, [Value(b"2" + u) for u in (b"", *spelled)])
        for variant, execution in probes:
            if is_clean_success(execution.observation):
                is_synonym = any(execution.observation == other.observation for _, other in result.with_units)
                result.with_units += [] if is_synonym else [(variant, execution)]
                tested = self._inputs.unique(variant) if is_synonym else variant
                control = replace(tested, uses=plain.uses)
                result.claims.append(tested.claim(BehaviourKind.VALUE, variant.uses[-1].label, differs_from=[control]))


def _use(option: Option, value: Value) -> Use:
    name = from_name(option.name)
    return Use(option, (name + value.text,) if option.value == "#" else (name, value.text), value.files)


def _value(variant: Variant) -> bytes:
    return variant.uses[-1].value


def _shape(execution: Execution) -> tuple[int, int]:
    last = execution.observation[-1]
    return last.status, last.stdout.count(b"\n")


def _numbers(option: Option, context: Variant, reference: Execution) -> list[int]:
    """The edge cases first: zero, one, and the numbers around those of the description, the input and the output."""
    data = context.input.data
    output_width = max(map(len, reference.observation[-1].stdout.split(b"\n")))
    documented = [int(word) for word in option.words if word.isdigit() and len(word) < 7][:3]
    edges = [len(data), data.count(b"\n"), *documented, output_width]
    return [0, 1, -1, *edges, *(edge + step for edge in edges for step in (1, -1)), *NUMBERS]
