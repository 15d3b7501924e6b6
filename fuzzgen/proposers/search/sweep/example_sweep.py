"""Sweeps the example commands of the docs that come with their input, as they show options that only work together."""

import itertools
import random
from collections.abc import Iterator, Sequence
from dataclasses import replace

from fuzzgen.feedback.behaviour import BehaviourKind, is_clean_success
from fuzzgen.harness import from_name, to_name
from fuzzgen.options import Option
from fuzzgen.proposers.candidate import Candidate
from fuzzgen.proposers.search.dictionary import Dictionary
from fuzzgen.proposers.search.examples import Invocation
from fuzzgen.proposers.search.forms import Form
from fuzzgen.proposers.search.inputs import Input
from fuzzgen.proposers.search.interleave import interleave
from fuzzgen.proposers.search.stages import Stage
from fuzzgen.proposers.search.sweep.input_classes import whole_input_classes, with_varied_lines
from fuzzgen.proposers.search.sweep.variant import Use, Variant, run_variants

MAX_EXAMPLES = 60
MAX_INPUT_CLASSES = 11  # the most telling ones, none of which is large
_EXAMPLE = Option("example")  # stands for all of an example's arguments


def example_claims(
    plain: Variant, dictionary: Dictionary, uses: Sequence[Sequence[Use]], rng: random.Random
) -> Stage[Iterator[Candidate]]:
    """Each example that works, and then each in turn with one more option, another value, or a changed input.

    `uses` has some uses of each option.
    """
    examples = list(itertools.islice(_examples(plain, dictionary.examples.invocations), MAX_EXAMPLES))
    claims = []
    for example in examples:
        varied = example.reading(with_varied_lines(example.input.data), "lines like those of its example")
        execution, on_empty, on_varied = yield from run_variants([example, example.reading(b"", ""), varied])
        if is_clean_success(execution.observation) and execution.observation != on_empty.observation:
            context = varied if is_clean_success(on_varied.observation) else example
            changed = [
                *_with_more_options(context, [rng.choice(each) for each in uses]),
                *_with_other_values(context, dictionary),
                *_with_other_inputs(example),
            ]
            rng.shuffle(changed)
            claims.append([example.claim(BehaviourKind.VALUE, example.uses[0].label), *changed])
    return interleave(*claims)


def _examples(plain: Variant, invocations: Sequence[Invocation]) -> Iterator[Variant]:
    on_stdin = replace(plain, form=Form(tuple(map(from_name, plain.command.path)), setup=plain.form.setup), uses=())
    for call in invocations if not plain.uses else ():
        command, start = plain.interface.locate(call.args)
        if command is plain.command and call.stdin and call.args[start:]:
            content = Input(call.stdin, description="its documented input")
            yield replace(on_stdin, input=content).using(Use(_EXAMPLE, call.args[start:]))


def _with_more_options(example: Variant, uses: Sequence[Use]) -> Iterator[Candidate]:
    taken = set(example.uses[0].words)
    for use in uses:
        if taken.isdisjoint(map(from_name, (use.option.name, *use.option.aliases))):
            detail = f"{example.uses[0].label} {use.label}"
            yield example.using(use).claim(BehaviourKind.PAIR, detail, differs_from=[example])


def _with_other_values(example: Variant, dictionary: Dictionary) -> Iterator[Candidate]:
    words = example.uses[0].words
    for position, word in enumerate(words[:-1], 1):
        option = example.command.options.get(to_name(word))
        for value in dictionary.documented_values.of(option) if option and option.value else ():
            use = Use(_EXAMPLE, (*words[:position], value, *words[position + 1 :]))
            yield replace(example, uses=(use,)).claim(BehaviourKind.PAIR, use.label, differs_from=[example])


def _with_other_inputs(example: Variant) -> Iterator[Candidate]:
    for name, data in itertools.islice(whole_input_classes(example.input.data), MAX_INPUT_CLASSES):
        detail = f"{example.uses[0].label} on {name}"
        yield example.reading(data, name).claim(BehaviourKind.OPTION_INPUT, detail, differs_from=[example])
