"""The third stage of search: finds, for each command, a few cases in which it reads a valid input and succeeds.

Such a case is a base. It is found by trying forms of command line against kinds of input.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property

import numpy as np

from fuzzgen.executor import Execution
from fuzzgen.feedback import CoverageFeedback, Features
from fuzzgen.interface import Command
from fuzzgen.proposers.search.dictionary import Dictionary
from fuzzgen.proposers.search.forms import Form, forms_on_setup, likely_forms, other_forms
from fuzzgen.proposers.search.inputs import Input
from fuzzgen.proposers.search.setup import NO_SETUP, Setup, complaints
from fuzzgen.proposers.search.setup_search import works
from fuzzgen.proposers.search.stages import Stage

FIRST_INPUTS = 4  # that each form is tried with
FURTHER_INPUTS = 10  # that the best form is tried with, once enough commands have been tried with all
FULL_SEARCHES = 2  # commands that must show real use after being tried with all inputs
MAX_FULL_SEARCHES = 8
MAX_LINES_TO_CHECK = 60
MAX_BASES = 3  # of one command
ALMOST_AS_GOOD = 0.75  # of the best gain in coverage. A likelier form or input that reaches this is preferred.
UNLIKELY_INPUT = 0.7  # the weight of coverage from a format that nothing suggests
MIN_NEW_POINTS = 3  # that a further base must add


class Quality(IntEnum):
    FAILS = 0
    SUCCEEDS = 1  # whatever its input
    REJECTS_INPUT = 2  # it reads the input, and fails
    COMPLAINS = 3  # it reads the input and exits with 0, but warns
    RUNS = 4  # the input changes which code runs, but not the result
    REAL_USE = 5  # it succeeds without a complaint, and its result depends on the input


@dataclass(frozen=True)
class Base:
    command: Command
    form: Form
    input: Input
    execution: Execution
    control: Execution  # of the same form, with an empty input

    @property
    def points(self) -> Features:
        return CoverageFeedback().features(self.execution)

    @property
    def points_from_input(self) -> int:
        """How many more points the case reaches than its control."""
        return len(self.points) - len(CoverageFeedback().features(self.control))

    @cached_property
    def reads_input(self) -> bool:
        return _result(self.execution) != _result(self.control)

    @cached_property
    def quality(self) -> Quality:
        last = self.execution.observation[-1]
        if last.status or last.fault:
            return Quality.REJECTS_INPUT if self.reads_input else Quality.FAILS
        complains = any(word not in self.input.data.lower() for word in complaints(last))
        if self.reads_input:
            return Quality.COMPLAINS if complains else Quality.REAL_USE
        return Quality.RUNS if self.points_from_input > MIN_NEW_POINTS and not complains else Quality.SUCCEEDS


def find_bases(dictionary: Dictionary, manual_text: str, setup: Setup, bases: list[Base]) -> Stage[None]:
    """Appends each command's bases to `bases` as they are found."""
    interface = dictionary.interface
    help_text = "\n".join(command.help for command in interface.commands.values())
    inputs = dictionary.inputs.candidates(f"{help_text}\n{manual_text}")
    searches: list[list[Base]] = []
    results_of_full_searches: list[Quality] = []
    for command in (*interface.subcommands, interface.root):
        on_setup = yield from _search_on_setup(command, inputs[:FIRST_INPUTS], dictionary, setup)
        bases += on_setup
        if on_setup:
            continue
        is_full_search = (
            results_of_full_searches.count(Quality.REAL_USE) < FULL_SEARCHES
            and len(results_of_full_searches) < MAX_FULL_SEARCHES
        )
        searches.append(
            (yield from _search(command, inputs if is_full_search else inputs[:FURTHER_INPUTS], dictionary))
        )
        if is_full_search:
            best = _best(searches[-1])
            results_of_full_searches.append(best.quality)
            inputs = list(dict.fromkeys([*inputs[: FIRST_INPUTS - 1], best.input, *inputs]))

    if not searches:
        return
    winners = [_best(tried) for tried in searches]
    favourite = yield from _favourite_input(winners)
    for winner, tried in zip(winners, searches, strict=True):
        (with_favourite,) = yield from _try(winner.command, [winner.form], [favourite])
        if not favourite.is_plain_text and with_favourite.quality >= Quality.RUNS:
            tried = [base for base in tried if not base.input.is_plain_text]
        for base in (yield from _with_exact_controls(_choose([with_favourite, *tried]))):
            bases.append((yield from _at_terminal_if_different(base)))
            if base.quality is Quality.REAL_USE:
                dictionary.inputs.accept(base.input)


def _search_on_setup(
    command: Command, inputs: Sequence[Input], dictionary: Dictionary, setup: Setup
) -> Stage[list[Base]]:
    """Returns no base unless the command works after the setup, and gives another result without it."""
    if not setup:
        return []
    own = [
        Input(setup.files[name].data, os.path.splitext(name)[1], "the setup's file") for name in setup.data_files[:1]
    ]
    tried = yield from _try(
        command, forms_on_setup(command, dictionary, setup), own or [Input(b"", description="its setup")]
    )
    tried += yield from _try(
        command, [replace(form, setup=setup) for form in likely_forms(command, dictionary)], inputs
    )
    working = [
        base
        for base in tried
        if works(base.execution) and (base.reads_input or not base.execution.case.steps[-1].stdin)
    ]
    chosen = _choose(working) if working else []
    alone = yield [replace(base.form, setup=NO_SETUP).case(base.input) for base in chosen]
    pairs = zip(chosen, alone, strict=True)
    return [base for base, other in pairs if base.execution.observation[-1] != other.observation[-1]]


def _at_terminal_if_different(base: Base) -> Stage[Base]:
    """A user who names a file has a terminal as stdin. The base gets one if that changes its result."""
    if not base.form.names_input or base.quality is not Quality.REAL_USE:
        return base
    (typed,) = yield from _try(base.command, [replace(base.form, typed_at_terminal=True)], [base.input])
    differs = typed.execution.observation != base.execution.observation
    return typed if differs and typed.quality is Quality.REAL_USE else base


def _favourite_input(winners: Sequence[Base]) -> Stage[Input]:
    """The input to prefer for every command: that of the command which does most with a format of its own.

    A command that does little with its input cannot tell a valid one from junk.
    """

    def rank(base: Base) -> tuple[bool, bool, int]:
        has_own_format = base.input.likely and not base.input.is_plain_text
        return base.quality >= Quality.COMPLAINS, has_own_format, base.points_from_input

    return (yield from _without_rejected_lines(max(winners, key=rank)))


def _without_rejected_lines(base: Base) -> Stage[Input]:
    """If the program warns about the base's input, returns it with only the lines that cause no warning alone."""
    lines = base.input.data.splitlines(keepends=True)
    if base.quality is not Quality.COMPLAINS or len(lines) > MAX_LINES_TO_CHECK:
        return base.input
    tried = yield from _try(base.command, [base.form], [replace(base.input, data=line) for line in lines])
    valid = [each.input.data for each in tried if each.quality >= Quality.RUNS]
    return replace(base.input, data=b"".join(valid)) if valid else base.input


def _search(command: Command, inputs: Sequence[Input], dictionary: Dictionary) -> Stage[list[Base]]:
    """Tries the forms with the first inputs, the best form with the other inputs, and the forms with the best input."""
    first_inputs = inputs[:FIRST_INPUTS]
    forms = likely_forms(command, dictionary)
    tried = yield from _try(command, forms, first_inputs)
    if _best(tried).quality < Quality.COMPLAINS or not command.path:
        forms = other_forms(command, dictionary)
        tried += yield from _try(command, forms, first_inputs)
    best_form = _best(tried).form
    tried += yield from _try(command, [best_form], inputs[FIRST_INPUTS:])
    best_input = _best(tried).input
    if best_input not in first_inputs:
        forms = [form for form in dict.fromkeys(base.form for base in tried) if form != best_form]
        tried += yield from _try(command, forms, [best_input])
    return tried


def _try(command: Command, forms: Sequence[Form], inputs: Sequence[Input]) -> Stage[list[Base]]:
    if not inputs:
        return []
    pairs = [(form, content) for form in forms for content in inputs]
    executions = yield [*(form.case(inputs[0], data=b"") for form in forms), *(form.case(each) for form, each in pairs)]
    controls = dict(zip(forms, executions, strict=False))
    return [
        Base(command, form, content, execution, controls[form])
        for (form, content), execution in zip(pairs, executions[len(forms) :], strict=True)
    ]


def _with_exact_controls(bases: Sequence[Base]) -> Stage[list[Base]]:
    """The arguments vary with the input, so a shared control can mislead. A further base must pass its own."""
    controls = yield [base.form.case(base.input, data=b"") for base in bases]
    checked = [replace(base, control=control) for base, control in zip(bases, controls, strict=True)]
    return [base for base in checked if base.reads_input] or checked[:1]


def _result(execution: Execution) -> object:
    """What a case did, without its own arguments, which vary with the input and may be printed back."""
    last = execution.observation[-1]
    text = last.stdout + b"\0" + last.stderr
    for word in sorted({*execution.case.steps[-1].args, *execution.case.files}, key=lambda word: (-len(word), word)):
        text = text.replace(word, b"") if len(word) > 2 else text
    return last.status, text, [entry and entry.data for entry in last.effects.values()]


def _best(tried: Sequence[Base]) -> Base:
    """The first case of the best quality that covers almost as much as any. Likelier cases are tried first."""
    quality = max(base.quality for base in tried)
    rivals = [base for base in tried if base.quality is quality]
    without_input = min(len(base.points) - max(base.points_from_input, 0) for base in rivals)
    gains = [(len(base.points) - without_input) * (1 if base.input.likely else UNLIKELY_INPUT) for base in rivals]
    return next(base for base, gain in zip(rivals, gains, strict=True) if gain >= ALMOST_AS_GOOD * max(gains))


def _choose(tried: Sequence[Base]) -> list[Base]:
    """The best case if it exits with 0, and then those of the same quality that add most to its coverage.

    A case that works on the same input with fewer options goes first, as the sweep cannot vary a base's own options.
    A lenient program covers its error handling on junk, so a further input must be one that the program is known for.
    """
    best = _best(tried)
    if best.quality in (Quality.FAILS, Quality.REJECTS_INPUT):
        return []
    same_input = [base for base in tried if base.quality is best.quality and base.input == best.input]
    plainest = min([best, *same_input], key=lambda base: base.form.option_count)
    chosen = [best] if plainest is best else [plainest, best]
    covered = np.union1d(plainest.points, best.points)
    rivals = [
        base for base in tried if base.quality is best.quality and (base.input.likely or base.input == best.input)
    ]
    while len(chosen) < MAX_BASES:
        gains = [len(np.setdiff1d(base.points, covered, assume_unique=True)) for base in rivals]
        if max(gains) < MIN_NEW_POINTS:
            break
        chosen.append(rivals[gains.index(max(gains))])
        covered = np.union1d(covered, chosen[-1].points)
    return chosen
