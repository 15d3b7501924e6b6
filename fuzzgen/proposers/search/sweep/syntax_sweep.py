"""Sweeps the ways of writing the options that have an effect. A rewrite must accept and reject the same ones."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from fuzzgen.feedback.behaviour import BehaviourKind, is_clean_success
from fuzzgen.harness import from_name
from fuzzgen.options import Option
from fuzzgen.proposers.candidate import Candidate
from fuzzgen.proposers.search.stages import Stage
from fuzzgen.proposers.search.sweep.input_sweep import InputSweep
from fuzzgen.proposers.search.sweep.variant import Use, Variant, run_variants

MAX_JOINED = 6  # pairs of short options, as in -ab
UNKNOWN_OPTION = "--qzxv"


class SyntaxSweep:
    def __init__(self, inputs: InputSweep, options_per_form: int) -> None:
        """The argument parser treats all options alike, so each unusual form is tried on `options_per_form` only."""
        self._inputs = inputs
        self._options_per_form = options_per_form
        self._tried: Counter[str] = Counter()

    def claims(self, modes: Sequence[Sequence[Variant]]) -> Stage[list[Candidate]]:
        """`modes` has, for each option, the variants in which it has an effect."""
        claims: list[Candidate] = []
        for effective in modes:
            claims += yield from self._spellings(effective)
            claims += yield from self._unusual_forms(effective)
        return [*claims, *(yield from self._joined([effective[0] for effective in modes]))]

    def _spellings(self, effective: Sequence[Variant]) -> Stage[list[Candidate]]:
        """Every alias, and a value joined to its option. Each must equal the plain spelling."""
        option = effective[0].uses[-1].option
        written: list[tuple[str, Variant, Use]] = []
        for number, name in enumerate((option.name, *option.aliases) if option.value != "#" else ()):
            variant = effective[number % len(effective)]
            use = replace(variant.uses[-1], option=variant.command.options.get(name, option))
            if name != option.name:
                written.append((name, variant, replace(use, words=(from_name(name), *use.words[1:]))))
            if option.value:
                joined = from_name(name) + (b"=" if len(name) > 2 else b"") + use.words[-1]
                written.append((f"{name} joined to its value", variant, replace(use, words=(joined,))))
        claims = []
        for detail, variant, use in written:
            plain = yield from self._inputs.with_new_result(variant)
            without = plain.without_last_use
            claims.append(without.using(use).claim(BehaviourKind.SYNTAX, detail, [without], plain))
        return claims

    def _unusual_forms(self, effective: Sequence[Variant]) -> Stage[list[Candidate]]:
        """Forms that some parsers accept and others reject. Whichever this one does becomes a test."""
        use = effective[0].uses[-1]
        forms = {detail: uses for detail, uses in _parser_forms(use) if self._tried[detail] < self._options_per_form}
        self._tried.update(forms.keys())
        forms |= _value_forms(use, effective[-1].uses[-1])
        variants = [effective[0].without_last_use.using(*uses) for uses in forms.values()]
        claims = []
        for detail, variant, execution in zip(forms, variants, (yield from run_variants(variants)), strict=True):
            if is_clean_success(execution.observation):
                tested = yield from self._inputs.with_new_result(variant)
                claims.append(tested.claim(BehaviourKind.SYNTAX, detail))
            elif execution.observation[-1].status:
                claims.append(variant.claim(BehaviourKind.ERROR, detail))
        return claims

    def _joined(self, variants: Sequence[Variant]) -> Stage[list[Candidate]]:
        short = [variant for variant in variants if len(variant.uses) == 1 and len(variant.uses[0].option.name) == 2]
        flags = [variant for variant in short if not variant.uses[0].option.value]
        claims = []
        for first, second in list(zip(flags, [*short[1:], *short[:1]], strict=False))[:MAX_JOINED]:
            apart = yield from self._inputs.with_new_result(first.using(second.uses[0]))
            words = (first.uses[0].words[0] + second.uses[0].words[0][1:], *second.uses[0].words[1:])
            joined = replace(apart, uses=(replace(second.uses[0], words=words),))
            claims.append(joined.claim(BehaviourKind.SYNTAX, f"joined to {first.uses[0].label}", same_as=apart))
        return claims


def _parser_forms(use: Use) -> Iterator[tuple[str, tuple[Use, ...]]]:
    def written(*words: bytes, trailing: bool = False) -> tuple[Use]:
        return (replace(use, words=words, trailing=trailing),)

    names = [from_name(name) for name in (use.option.name, *use.option.aliases)]
    short = min(names, key=len)
    long = max(names, key=len)
    value = use.words[1:]
    yield "after the operands", written(*use.words, trailing=True)
    if not value:
        yield "a flag given twice", (use, use)
    if value:
        yield "with no value", written(short, trailing=True)
    if value and len(short) == 2:
        yield "a short option joined by an equals sign", written(short + b"=" + value[0])
    if long.startswith(b"--") and len(long) > 4:
        yield "abbreviated", written(long[:-1], *value)
    if long.startswith(b"--") and not value:
        yield "a flag with a value", written(long + b"=1")
    yield "before --", written(*use.words, b"--")
    yield "beside an unknown option", (Use(Option(UNKNOWN_OPTION), (from_name(UNKNOWN_OPTION),)), use)


def _value_forms(use: Use, other: Use) -> Iterator[tuple[str, tuple[Use, ...]]]:
    """Each option reads its own value, so every option gets these."""
    if len(use.words) != 2:
        return
    name, value = use.words
    yield "given twice", (other, use)
    yield "with an empty value", (replace(use, words=(name, b"")),)
    if value.decode(errors="replace") in use.option.choices and value.swapcase() != value:
        yield "with a value in the other case", (replace(use, words=(name, value.swapcase())),)
        if len(value) > 2:
            yield "with an abbreviated value", (replace(use, words=(name, value[:-1])),)
