"""Sweeps the example commands of the docs that come with their input, as they show options that only work together."""

import itertools
import random
from collections.abc import Iterator, Sequence
from dataclasses import replace

from fuzzgen.feedback.behaviour import BehaviourKind, is_clean_success
from fuzzgen.harness import from_name
from fuzzgen.options import Option
from fuzzgen.proposers.candidate import Candidate
from fuzzgen.proposers.search.examples import Invocation
from fuzzgen.proposers.search.forms import Form
from fuzzgen.proposers.search.inputs import Input
from fuzzgen.proposers.search.stages import Stage
from fuzzgen.proposers.search.sweep.input_classes import whole_input_classes
from fuzzgen.proposers.search.sweep.variant import Use, Variant, run_variants

MAX_EXAMPLES = 60
MAX_CHANGED_INPUT = 1_000  # bytes
_EXAMPLE = Option("example")  # stands for all of an example's arguments


def example_claims(
    plain: Variant, invocations: Sequence[Invocation], uses: Sequence[Use], rng: random.Random
) -> Stage[Iterator[Candidate]]:
    """Each example that works, and then each in turn with one of `uses` added, or with its input changed."""
    examples = list(itertools.islice(_examples(plain, invocations), MAX_EXAMPLES))
    executions = yield from run_variants([*examples, *(example.reading(b"", "") for example in examples)])
    working = [
        example
        for example, execution, on_empty in zip(examples, executions, executions[len(examples) :], strict=False)
        if is_clean_success(execution.observation) and execution.observation != on_empty.observation
    ]
    rounds = itertools.zip_longest(*(_claims(example, uses, rng) for example in working))
    return (candidate for same_rank in rounds for candidate in same_rank if candidate)


def _examples(plain: Variant, invocations: Sequence[Invocation]) -> Iterator[Variant]:
    on_stdin = replace(plain, form=Form(tuple(map(from_name, plain.command.path))), uses=())
    for call in invocations:
        command, start = plain.interface.locate(call.args)
        if command is plain.command and call.stdin and call.args[start:]:
            content = Input(call.stdin, description="its documented input")
            yield replace(on_stdin, input=content).using(Use(_EXAMPLE, call.args[start:]))


def _claims(example: Variant, uses: Sequence[Use], rng: random.Random) -> Iterator[Candidate]:
    label = example.uses[0].label
    yield example.claim(BehaviourKind.VALUE, label)
    taken = set(example.uses[0].words)
    claims = [
        example.using(use).claim(BehaviourKind.PAIR, f"{label} {use.label}", differs_from=[example])
        for use in uses
        if taken.isdisjoint(map(from_name, (use.option.name, *use.option.aliases)))
    ]
    claims += [
        example.reading(data, name).claim(BehaviourKind.OPTION_INPUT, f"{label} on {name}", differs_from=[example])
        for name, data in whole_input_classes(example.input.data)
        if len(data) < MAX_CHANGED_INPUT
    ]
    yield from rng.sample(claims, len(claims))
