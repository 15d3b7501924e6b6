"""Tries each key and action after a case, one at a time."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

from fuzzgen.harness import Action, Case, Keys
from fuzzgen.proposers import policies
from fuzzgen.proposers.candidate import Candidate
from fuzzgen.proposers.search.interleave import interleave
from fuzzgen.proposers.search.mutable_case import SEARCH_LABELS
from fuzzgen.proposers.search.terminal.vocabulary import OTHER_ACTIONS, Vocabulary, typed_line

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
