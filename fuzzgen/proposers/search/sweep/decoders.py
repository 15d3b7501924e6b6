"""Finds the options that read what the program writes, such as one that decompresses, and makes round trips."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

from fuzzgen.executor import Execution
from fuzzgen.feedback.behaviour import BehaviourKind, is_clean_success
from fuzzgen.harness import from_name
from fuzzgen.options import Option
from fuzzgen.proposers.candidate import Candidate
from fuzzgen.proposers.search.interleave import interleave
from fuzzgen.proposers.search.mutable_case import MAX_TEXT
from fuzzgen.proposers.search.stages import Stage
from fuzzgen.proposers.search.sweep.option_sweep import OptionSweep, Probe
from fuzzgen.proposers.search.sweep.variant import Use, Variant, run_variants

MAX_CLASSES = 40  # of input
BETWEEN = b"encoded"  # the file that gets the first step's stdout


def find_decoders(
    plain: Variant, reference: Execution, failing: Sequence[Option], options: OptionSweep
) -> Stage[list[Variant]]:
    """Returns a variant for each of the `failing` options that reads the reference's output in its own way."""
    flags = [Use(replace(option, value=None), (from_name(option.name),)) for option in failing]
    written = _output(reference)
    if not written or not flags:
        return []
    context = plain.reading(written, f"what it wrote for {plain.input.description}")
    context = replace(context, input=replace(context.input, format=None))
    decoders = []
    results = []
    for decoding, execution in (yield from options.run(context, flags)):
        if is_clean_success(execution.observation) and execution.observation not in results:
            results.append(execution.observation)
            decoders.append(decoding)
    return decoders


def round_trip_claims(
    decoding: Variant, classes: Sequence[Probe], with_options: Sequence[Probe]
) -> Stage[list[Candidate]]:
    """Decodes what was written for each class of input, and with each option, which the decoder may need too."""

    def decoded(source: Variant, result: Execution, uses: Sequence[Use] = ()) -> tuple[Probe, Variant]:
        description = f"what it wrote for {source.input.description}"
        return (source, result), decoding.using(*uses).reading(_output(result), description)

    pairs = [decoded(source, result) for source, result in classes[:MAX_CLASSES]]
    for source, result in with_options:
        alone, with_option = decoded(source, result), decoded(source, result, source.uses)
        first, second = yield from run_variants([alone[1], with_option[1]])
        pairs.append(alone)
        if is_clean_success(second.observation) and not is_clean_success(first.observation):
            sources = [context.using(*source.uses) for context, _ in classes[: MAX_CLASSES // 2]]
            results = yield from run_variants(sources)
            pairs += [with_option, *map(decoded, sources, results, itertools.repeat(source.uses))]
    numbered = list(enumerate(pair for pair in pairs if pair[1].input.data))
    from_bytes = (
        each.claim(BehaviourKind.INPUT, f"round trip {number}: {each.input.description}")
        for number, (_, each) in numbered
    )
    in_two_steps = (_in_two_steps(probe, each, number) for number, (probe, each) in reversed(numbered))
    return list(interleave(from_bytes, in_two_steps))


def _in_two_steps(encoding: Probe, decoding: Variant, number: int) -> Candidate:
    """Such a test lets a rewrite choose other bytes than the original's."""
    source, result = encoding
    outcome = result.observation[-1]
    name = BETWEEN if outcome.stdout else next(name for name, entry in outcome.effects.items() if entry)
    *earlier, first = source.case.steps
    first = replace(first, stdout_to=name, tty=()) if outcome.stdout else first
    second = decoding.case.steps[-1]
    if second.stdin:
        second = replace(second, stdin=b"", stdin_from=name)
    else:
        second = replace(second, args=tuple(name if arg in decoding.case.files else arg for arg in second.args))
    options = "".join(f" with {use.label}" for use in source.uses)
    described = decoding.reading(
        decoding.input.data, f"what it has just written for {source.input.description}{options}"
    )
    candidate = described.claim(BehaviourKind.INPUT, f"round trip {number}, in two steps")
    return replace(candidate, case=replace(source.case, steps=(*earlier, first, second), name=candidate.case.name))


def _output(execution: Execution) -> bytes:
    """What a case wrote to stdout, or else to its first file. Empty if that is too large to be an input."""
    last = execution.observation[-1]
    output = last.stdout or next((entry.data for entry in last.effects.values() if entry), b"")
    return output if len(output) <= MAX_TEXT else b""
