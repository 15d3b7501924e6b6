"""Sweeps of options and variables for cases with surroundings or a terminal, which are too slow for every form."""

import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from fuzzgen.corpus import CorpusView
from fuzzgen.feedback.behaviour import Behaviour, BehaviourKind, Claim
from fuzzgen.harness import Case, excerpt, from_name, to_name
from fuzzgen.interface.help_text import HELP_FLAGS
from fuzzgen.options import Option
from fuzzgen.proposers import policies
from fuzzgen.proposers.candidate import Candidate
from fuzzgen.proposers.search.dictionary import Dictionary
from fuzzgen.proposers.search.interleave import interleave
from fuzzgen.proposers.search.mutable_case import SEARCH_LABELS
from fuzzgen.proposers.search.option_values import Kind, Value, kind_of, likely_values
from fuzzgen.proposers.search.starts import NOTES, best_starts
from fuzzgen.proposers.search.stock.repositories import DATE_IN_HISTORY

MAX_VALUES = 10  # of one option
ROUNDS = 4  # of looking for cases in which the untested options have an effect
MAX_COUNT_OPTIONS = 6
_BOOLEANS = ("true", "false")


def option_sweep(start: Case, dictionary: Dictionary) -> Iterator[Candidate]:
    """Every option gets its first value before any gets a second. Its other spellings follow its values."""
    by_option: dict[str, list[tuple[Option, Value | None]]] = {}
    for option in _options(start, dictionary):
        name = next((alias for alias in option.aliases if alias in by_option), option.name)
        values = _values(start, option, dictionary)[: 1 if name in by_option else None]
        by_option.setdefault(name, []).extend((option, value) for value in values)
    return (_with_option(start, option, value, dictionary) for option, value in interleave(*by_option.values()))


def untested_option_sweep(
    corpus: CorpusView, dictionary: Dictionary, owns: Callable[[Case], bool]
) -> Iterator[Candidate]:
    """Tries each documented option that has shown no effect on the kept cases that differ most, as it may need one."""
    tries: dict[str, Iterator[int]] = {}
    used: set[str] = set()
    for _ in range(ROUNDS):
        kept = [entry for entry in corpus.entries if owns(entry.case) and entry.id not in used]
        contexts = best_starts([entry.execution for entry in kept if entry.observation[-1].status == 0])
        used |= {entry.id for entry in kept if any(entry.case is context.case for context in contexts)}
        for context in contexts:
            command, _ = dictionary.interface.locate(context.case.steps[-1].args)
            documented = documented_options(context.case, dictionary)
            for option in (each for each in _options(context.case, dictionary) if each.name in documented):
                spellings = (option.name, *option.aliases)
                if any(Behaviour(BehaviourKind.OPTION, command.name, each) in corpus.behaviours for each in spellings):
                    continue
                values = _values(context.case, option, dictionary)[:4]
                value = values[next(tries.setdefault(option.name, itertools.count())) % len(values)]
                yield _with_option(context.case, option, value, dictionary)


def single_count_sweep(refused: Case, dictionary: Dictionary) -> Iterator[Candidate]:
    """Sets each option that takes a number to 1. With one thread or one repetition, a slow or flaky case may pass."""
    counts = [each for each in _options(refused, dictionary) if _takes_a_count(each)]
    return (_with_option(refused, option, Value(b"1"), dictionary) for option in counts[:MAX_COUNT_OPTIONS])


def variable_sweep(start: Case, dictionary: Dictionary) -> Iterator[Candidate]:
    """Each variable that the docs name gets the values that they show, or else 1."""
    for name in dictionary.documented_variables():
        pattern = re.escape(to_name(name)) + r"""=(?:'([^'\n]*)'|"([^"\n]*)"|([^\s'"]+))"""
        shown = ["".join(groups) for groups in re.findall(pattern, dictionary.interface.documentation.text)]
        for text in list(dict.fromkeys(shown))[:MAX_VALUES] or ["1"]:
            steps = tuple(replace(step, env={**step.env, name: from_name(text)}) for step in start.steps)
            case = replace(start, steps=steps)
            yield policies.bulk(case, tuple(_claims("", to_name(name), Value(from_name(text)), start))[1:])


def _claims(command: str, option: str, value: Value | None, control: Case) -> Iterator[Claim]:
    yield Claim(Behaviour(BehaviourKind.OPTION, command, option), (control,))
    if value:
        yield Claim(Behaviour(BehaviourKind.VALUE, command, option, excerpt(value.text, 30)), (control,))


def documented_options(case: Case, dictionary: Dictionary) -> set[str]:
    """One spelling of each option of the case's command that a suite must test to be fit."""
    command, _ = dictionary.interface.locate(case.steps[-1].args)
    return {spellings[0] for name, spellings in dictionary.interface.documented_features if name == command.name}


def _options(case: Case, dictionary: Dictionary) -> list[Option]:
    """Those of the case's command that it does not have yet. The documented ones come first."""
    args = case.steps[-1].args
    command, _ = dictionary.interface.locate(args)
    taken = {*HELP_FLAGS, "--version"}
    documented = documented_options(case, dictionary)
    options = dictionary.options_of(command, own_only=bool(command.path))
    options.sort(key=lambda each: each.name not in documented)
    return [each for each in options if each.name not in taken and from_name(each.name) not in args]


def _values(case: Case, option: Option, dictionary: Dictionary) -> Sequence[Value | None]:
    if option.value in _BOOLEANS:  # the help shows its default
        return [Value(from_name(each)) for each in sorted(_BOOLEANS, key=lambda each: each == option.value)]
    if not option.value:
        return [None]
    shown = option.value.strip("'\"")  # in lower case after an equals sign, it may be an example and no placeholder
    is_example = shown.islower() and f"{option.name}={shown}" in dictionary.interface.documentation.text
    examples = [Value(from_name(shown))] if is_example else []
    return [*_own_values(case, option), *examples, *likely_values(option, NOTES, dictionary)][:MAX_VALUES]


def _own_values(case: Case, option: Option) -> list[Value]:
    """The case's folders for an option that takes a path, and a date within its repository's history."""
    if kind_of(option.value or "") in (Kind.FILE, Kind.FOLDER):
        folders = sorted({name.partition(b"/")[0] for name in case.all_files if b"/" in name} - {b"~"})
        return list(map(Value, folders[:2]))
    takes_date = option.value and Kind.DATE in (kind_of(option.value), kind_of(option.name))
    return [Value(DATE_IN_HISTORY)] if takes_date and case.fixture else []


def _takes_a_count(option: Option) -> bool:
    return bool(option.value) and (kind_of(option.value) is Kind.NUMBER or str(option.value).isdigit())


def _first_words(dictionary: Dictionary) -> set[tuple[bytes, ...]]:
    return {call.args[:1] for call in dictionary.examples.invocations if call.args[0].isalpha()}


def _with_option(start: Case, option: Option, value: Value | None, dictionary: Dictionary) -> Candidate:
    """The value is joined to its option if the docs write it so, as some parsers take it in no other way."""
    step = start.steps[-1]
    command, position = dictionary.interface.locate(step.args)
    if (
        step.terminal and not position and step.args[:1] in _first_words(dictionary)
    ):  # a subcommand that only the docs name
        position = 1
    words = [from_name(option.name), *([value.text] if value else [])]
    if f"{option.name}=" in dictionary.interface.documentation.text or option.value in _BOOLEANS:
        words = [b"=".join(words)]
    changed = replace(step, args=(*step.args[:position], *words, *step.args[position:]))
    files = {**start.files, **(value.files if value else {})}
    case = replace(start, steps=(*start.steps[:-1], changed), files=files, **SEARCH_LABELS)
    return policies.bulk(case, tuple(_claims(command.name, option.name, value, start)))
