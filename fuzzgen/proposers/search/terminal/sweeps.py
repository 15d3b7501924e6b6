"""Tries one thing at a time on a case: each key and action after it, and each option and variable before it."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import replace

from fuzzgen.feedback.behaviour import Behaviour, BehaviourKind, Claim
from fuzzgen.harness import Action, Case, Keys, excerpt, from_name, to_name
from fuzzgen.interface.help_text import HELP_FLAGS
from fuzzgen.proposers import policies
from fuzzgen.proposers.candidate import Candidate
from fuzzgen.proposers.search.dictionary import Dictionary
from fuzzgen.proposers.search.interleave import interleave
from fuzzgen.proposers.search.mutable_case import SEARCH_LABELS
from fuzzgen.proposers.search.option_values import Value, likely_values
from fuzzgen.proposers.search.terminal.starts import NOTES
from fuzzgen.proposers.search.terminal.vocabulary import OTHER_ACTIONS, Vocabulary, typed_line

MAX_VALUES = 10  # of one option
KEYS_BETWEEN_OTHERS = 4  # keys that are tried for each text or other action
FIRST_TEXTS = 2  # that are typed before any key is tried, as a screen may be a prompt


def with_actions(case: Case, *actions: Action) -> Case:
    step = case.steps[-1]
    return replace(case, steps=(*case.steps[:-1], replace(step, actions=(*step.actions, *actions))), **SEARCH_LABELS)


def action_sweep(case: Case, vocabulary: Vocabulary) -> Iterator[Candidate]:
    lines = list(map(typed_line, vocabulary.texts[: len(OTHER_ACTIONS)]))
    others = interleave(OTHER_ACTIONS, lines[FIRST_TEXTS:])
    actions: list[Action] = [*lines[:FIRST_TEXTS]]
    for number, key in enumerate(vocabulary.keys(), 1):
        actions.append(Keys((key,)))
        actions += itertools.islice(others, 0 if number % KEYS_BETWEEN_OTHERS else 1)
    return (policies.bulk(with_actions(case, action)) for action in actions)


def option_sweep(start: Case, dictionary: Dictionary) -> Iterator[Candidate]:
    """Every option gets its first value before any gets a second."""
    step = start.steps[-1]
    command, position = dictionary.interface.locate(step.args)
    by_option = []
    for option in dictionary.options_of(command, own_only=bool(command.path)):
        if option.name in (*HELP_FLAGS, "--version") or from_name(option.name) in step.args:
            continue
        values = likely_values(option, NOTES, dictionary)[:MAX_VALUES] if option.value else [None]
        by_option.append([(option.name, value) for value in values])
    for name, value in interleave(*by_option):
        words = (from_name(name), value.text) if value else (from_name(name),)
        changed = replace(step, args=(*step.args[:position], *words, *step.args[position:]))
        case = replace(
            start, steps=(*start.steps[:-1], changed), files={**start.files, **(value.files if value else {})}
        )
        yield policies.bulk(case, tuple(_claims(command.name, name, value, start)))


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
