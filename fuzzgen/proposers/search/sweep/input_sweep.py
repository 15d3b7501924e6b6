"""Sweeps the classes of input over one command, with no further option."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

from fuzzgen.executor import Execution
from fuzzgen.feedback import CoverageFeedback
from fuzzgen.feedback.behaviour import BehaviourKind, is_clean_success
from fuzzgen.harness import Observation
from fuzzgen.proposers.candidate import Candidate
from fuzzgen.proposers.search.dictionary import Dictionary
from fuzzgen.proposers.search.forms import Place, Word
from fuzzgen.proposers.search.inputs import Input, samples_of
from fuzzgen.proposers.search.interleave import interleave
from fuzzgen.proposers.search.stages import Stage
from fuzzgen.proposers.search.sweep import input_classes
from fuzzgen.proposers.search.sweep.errors import ErrorFilter
from fuzzgen.proposers.search.sweep.input_classes import BAD_LINE, ORDINARY_WORDS, Token, substitute
from fuzzgen.proposers.search.sweep.variant import Variant, run_variants

T = TypeVar("T")

TWO_FILES = "two files"
A_FOLDER = "a folder"
MAX_CONTEXTS = 3  # in which special words are tried
MAX_TABLE_WORDS = 150
SPECIALS_TOGETHER = 6  # in one mixed input


class InputSweep:
    def __init__(self, plain: Variant, reference: Execution, dictionary: Dictionary, errors: ErrorFilter) -> None:
        """`reference` is the execution of `plain`."""
        self.accepted: list[tuple[Variant, Execution]] = []  # the classes that succeed, the most telling first
        self._plain = plain
        self._reference = reference
        self._dictionary = dictionary
        self._errors = errors
        self._tokens: list[Token] = []  # that can be replaced, with an effect on the result
        self._uniques = 0
        self._used_results: list[Observation] = []  # that `with_new_result` has met

    def find_free_tokens(self) -> Stage[None]:
        tokens = input_classes.find_tokens(self._plain.input.data)
        executions = yield from run_variants([self._with([(token, _ordinary(token, 0))], "") for token in tokens])
        self._tokens = [token for token, each in zip(tokens, executions, strict=True) if self._has_effect(each)]

    def unique(self, variant: Variant) -> Variant:
        """Changes a word of the input, so that a test whose result equals another's expects something of its own."""
        data = variant.input.data
        tokens = [token for token in self._tokens if token.text in data]
        if not tokens:
            return variant
        self._uniques += 1
        round, place = divmod(self._uniques, len(tokens))
        token = replace(tokens[place], start=data.index(tokens[place].text))
        token = tokens[place] if data.startswith(token.text, tokens[place].start) else token
        return variant.reading(substitute(data, [(token, _ordinary(token, round))]), variant.input.description)

    def with_new_result(self, variant: Variant) -> Stage[Variant]:
        """Like `unique`, but checks the result, and repeats lines of the input if an option hides the changed word."""
        lines = variant.input.data.splitlines(keepends=True)
        repeated = [lines[::2], lines[1::2], lines * (1 + len(self._used_results) % 3)]
        changed = [variant.reading(b"".join(lines + more), variant.input.description) for more in repeated]
        changed.insert(0, self.unique(variant))
        original, *executions = yield from run_variants([variant, *changed])
        self._used_results.append(original.observation)
        for each, execution in zip(changed, executions, strict=True):
            if is_clean_success(execution.observation) and execution.observation not in self._used_results:
                self._used_results.append(execution.observation)
                return each
        return variant

    def richer_forms(self) -> list[Variant]:
        """The ways of giving the base's input that most often give an option an effect."""
        several = [each for each in self._other_forms() if each.input.description in (TWO_FILES, A_FOLDER)]
        return [*several, replace(self._plain, terminal=True)]

    def rich_inputs(self) -> list[Variant]:
        """Inputs on which an option may have an effect that it lacks on the base. The most natural come first."""
        plain = self._plain
        classes = dict(input_classes.whole_input_classes(plain.input.data))
        every_character = classes["every printable character"] + classes["Latin-1 text"] + "é日本😀\n".encode()
        return [
            plain.reading(input_classes.with_varied_lines(input_classes.TABLE), "lines of tab-separated fields"),
            plain.reading(every_character, "ASCII, Latin-1 and UTF-8 characters"),
            replace(plain, terminal=True),
            plain.reading(classes["the same input twice"], "the same input twice"),
            *self._other_forms(),
            *self._samples(),
            plain.reading(classes["every byte value"], "every byte value"),
        ]

    def classify(self, limit: int, offset: int) -> Stage[None]:
        """Runs the classes, and notes those that succeed. `offset` varies the choice where there are over `limit`."""
        plain = self._plain
        whole = [plain.reading(data, name) for name, data in input_classes.whole_input_classes(plain.input.data)]
        groups = [whole, [replace(plain, terminal=True), *self._other_forms()], list(self._samples())]
        variants = _rotated(list(interleave(*groups)), limit, offset)
        executions = yield from run_variants(variants)
        controls = yield from run_variants([each.reading(b"", "") for each in variants if each.form != plain.form])
        without_input = iter(controls)
        for variant, execution in zip(variants, executions, strict=True):
            is_other_form = variant.form != plain.form
            ignores_input = is_other_form and next(without_input).observation == execution.observation
            if is_clean_success(execution.observation):
                if not ignores_input or Place.WORD in variant.form.words:
                    self.accepted.append((variant, execution))
            else:
                self._errors.add(variant, execution)

    def damage_samples(self) -> Stage[None]:
        """An error may give a position, which a rewrite may count wrongly after escapes or line breaks in a value."""
        samples = (each.input for each in self._samples())
        variants = [self._plain.reading(each.data + BAD_LINE, f"{each.description} and a bad line") for each in samples]
        for variant, execution in zip(variants, (yield from run_variants(variants)), strict=True):
            self._errors.add(variant, execution)

    def claims(self) -> Stage[list[Candidate]]:
        """One for each accepted class. That a class changes nothing, as CRLF or gzip may, is behaviour too."""
        claims = []
        for variant, execution in self.accepted:
            detail = self._detail(variant)
            if execution.observation != self._reference.observation:
                claims.append(variant.claim(BehaviourKind.INPUT, detail, differs_from=[self._plain]))
            elif variant.case != self._plain.case:
                claims.append((yield from self.with_new_result(variant)).claim(BehaviourKind.INPUT, detail))
        return claims

    def special_values(self, limit: int, offset: int) -> Stage[tuple[list[Candidate], list[Candidate]]]:
        """Tries each special word and number in each context. Mixtures of those that work join the accepted classes.

        Returns the claims that reach a set of lines and branches of their own, and the other claims.
        """
        probes = [(tokens, name, text) for tokens in self._contexts() for name, text in _specials(tokens[0]).items()]
        probes = _rotated(probes, limit, offset)
        variants = [
            self._with([(tokens[number % len(tokens)], text)], f"input with {name}")
            for number, (tokens, name, text) in enumerate(probes)
        ]
        executions = yield from run_variants(variants)
        distinct: list[Candidate] = []
        others: list[Candidate] = []
        feature_sets = {_feature_set(self._reference)}
        working: dict[bytes, list[tuple[str, bytes]]] = {}
        for (tokens, name, text), variant, execution in zip(probes, variants, executions, strict=True):
            if self._has_effect(execution):
                working.setdefault(tokens[0].context, []).append((name, text))
                detail = f"{self._detail(variant)} {tokens[0].context!r}"
                claims = others if _feature_set(execution) in feature_sets else distinct
                claims.append(variant.claim(BehaviourKind.INPUT, detail, differs_from=[self._plain]))
                feature_sets.add(_feature_set(execution))
            else:
                self._errors.add(variant, execution)
        mixtures = list(self._mixtures(working))
        mixed = zip(mixtures, (yield from run_variants(mixtures)), strict=True)
        effective = [(variant, execution) for variant, execution in mixed if self._has_effect(execution)]
        self.accepted = list(interleave(self.accepted, effective))
        return distinct, others

    def table_words(self) -> Stage[list[Candidate]]:
        """Finds the words of the source's tables that are treated otherwise than an ordinary word in their place."""
        words = self._dictionary.literals.table_words()[:MAX_TABLE_WORDS]
        claims = []
        for tokens in self._contexts():
            neutral = b"qzxv"
            (control,) = yield from run_variants([self._with([(tokens[0], neutral)], "")])
            if tokens[0].text.isdigit() or neutral not in control.observation[-1].stdout:
                continue
            executions = yield from run_variants([self._with([(tokens[0], word)], "") for word in words])
            special = [
                word
                for word, execution in zip(words, executions, strict=True)
                if is_clean_success(execution.observation)
                and _characters(execution.observation[-1].stdout)
                != _characters(control.observation[-1].stdout.replace(neutral, word))
            ]
            for start in range(0, len(special) if len(special) < 0.9 * len(words) else 0, len(tokens)):
                group = special[start : start + len(tokens)]
                variant = self._with(list(zip(tokens, group, strict=False)), f"the words {b' '.join(group).decode()}")
                claims.append(variant.claim(BehaviourKind.INPUT, self._detail(variant), differs_from=[self._plain]))
        return claims

    def _contexts(self) -> list[list[Token]]:
        """The free tokens by their context: the commonest contexts of words, and that of numbers."""
        groups: dict[bytes, list[Token]] = {}
        for token in self._tokens:
            groups.setdefault(token.context, []).append(token)
        ranked = sorted(groups.values(), key=len, reverse=True)
        words = [tokens for tokens in ranked if not tokens[0].text.isdigit()]
        is_prose = self._plain.input.is_plain_text
        return words[: 1 if is_prose else MAX_CONTEXTS - 1] + [each for each in ranked if each not in words][:1]

    def _mixtures(self, working: dict[bytes, list[tuple[str, bytes]]]) -> Iterator[Variant]:
        size = {tokens[0].context: min(len(tokens), SPECIALS_TOGETHER) for tokens in self._contexts()}
        rounds = max((-(-len(specials) // size[context]) for context, specials in working.items()), default=0)
        for round in range(min(rounds, 8)):
            replacements = []
            names = []
            for tokens in self._contexts():
                count = size[tokens[0].context]
                specials = working.get(tokens[0].context, [])[round * count : (round + 1) * count]
                replacements += [(token, text) for token, (_, text) in zip(tokens, specials, strict=False)]
                names += [name for name, _ in specials]
            yield self._with(replacements, f"input with {', '.join(names[:2])} and other special values")

    def _samples(self) -> Iterator[Variant]:
        """The other samples of the base's format, and the other inputs that the program is known to accept."""
        plain = self._plain
        own = samples_of(plain.input.format) if plain.input.format else []
        for content in dict.fromkeys([*own, *self._dictionary.inputs.accepted]):
            if content.data != plain.input.data:
                yield plain.reading(content.data, content.description)

    def _other_forms(self) -> Iterator[Variant]:
        """The input on stdin, as "-", in one file and in several, and words as operands."""
        plain = self._plain
        form = plain.form
        has_several_files = form.words.count(Place.FILE) + form.words.count(Place.SECOND_FILE) > 1
        if form.variable or form.input_name or Place.NO_INPUT in form.words or has_several_files:
            return
        samples = [each.input for each in itertools.islice(self._samples(), 1)]
        other = samples[0] if samples else Input(self.unique(plain).input.data, plain.input.suffix)
        operands: dict[str, tuple[Word, ...]] = {
            "a file": (Place.FILE,),
            "stdin": (),
            "stdin as -": (b"-",),
            TWO_FILES: (Place.FILE, other),
            "words as operands": (Place.WORD, b"two words", b"", b"3"),
            "a missing file between two others": (Place.FILE, b"missing" + plain.input.suffix, other),
            "a missing file": (b"missing" + plain.input.suffix,),
            A_FOLDER: (Place.FOLDER,),
        }
        at = form.words.index(Place.FILE) if Place.FILE in form.words else len(form.words)
        for description, words in operands.items():
            changed = replace(form, words=(*form.words[:at], *words, *form.words[at + 1 :]))
            if changed != form:
                yield replace(plain, form=changed).reading(plain.input.data, description)

    def _with(self, replacements: Sequence[tuple[Token, bytes]], description: str) -> Variant:
        return self._plain.reading(substitute(self._plain.input.data, replacements), description)

    def _has_effect(self, execution: Execution) -> bool:
        return is_clean_success(execution.observation) and execution.observation != self._reference.observation

    def _detail(self, variant: Variant) -> str:
        terminal = ", on a terminal" if variant.terminal else ""
        return f"{self._plain.input.description}: {variant.input.description}{terminal}"


def _feature_set(execution: Execution) -> bytes:
    return CoverageFeedback().features(execution).tobytes()


def _specials(token: Token) -> dict[str, bytes]:
    return dict(input_classes.SPECIAL_NUMBERS if token.text.isdigit() else input_classes.SPECIAL_WORDS)


def _ordinary(token: Token, number: int) -> bytes:
    """Another plain value of the token's kind. A number keeps its width, as it may be part of a date."""
    if token.text.isdigit():
        return token.text[:-1] + b"%d" % ((int(token.text[-1:]) + number) % 8 + 1)
    round, place = divmod(number + token.start, len(ORDINARY_WORDS))
    return ORDINARY_WORDS[place] + (b"s" if number and round % 2 else b"")


def _characters(output: bytes) -> list[int]:
    """The output without its order and its padding, both of which depend on any word."""
    return sorted(output.translate(None, b" \t-="))


def _rotated(items: list[T], limit: int, offset: int) -> list[T]:
    """The first few items, and then a part of the rest that depends on `offset`."""
    if len(items) <= limit:
        return items
    fixed = limit // 3
    rest = items[fixed:]
    start = offset * (limit - fixed) % len(rest)
    return items[:fixed] + (rest + rest)[start : start + limit - fixed]
