"""Groups failures by the behaviour that their tests exercise, so that forty failures show as one missing option."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from fuzzgen.harness import Case, Keys, Observation, to_name

_OPTION = re.compile(r"--[A-Za-z][\w-]*|-[A-Za-z]+")
_COMMAND = re.compile(r"[a-z][a-z-]{1,19}")


@dataclass(frozen=True)
class FailureGroup:
    behaviour: str
    failures: tuple[str, ...]  # the ids of the tests
    total: int  # the tests that exercise the behaviour, excluding failures that are in an earlier group


def behaviours_of(case: Case, expected: Observation) -> tuple[str, ...]:
    return tuple(dict.fromkeys(_behaviours(case, expected)))


def _behaviours(case: Case, expected: Observation) -> Iterator[str]:
    for step, outcome in zip(case.steps, expected, strict=True):
        args = [to_name(arg) for arg in step.args if arg not in case.files]
        options = (_OPTION.match(arg) for arg in args)
        yield from (f"option {option[0]}" for option in options if option)
        yield from (f"command {arg}" for arg in args[:1] if _COMMAND.fullmatch(arg))
        yield from (f"variable {to_name(name)}" for name in step.env)
        yield from (f"key {action.keys[-1]}" for action in step.actions if isinstance(action, Keys))
        conditions = {
            f"errors with status {outcome.status}": outcome.status != 0,
            "warnings": outcome.status == 0 and outcome.stderr,
            "writing files": outcome.effects,
            "terminals": step.tty or step.terminal,
            "requests to it": outcome.replies,
            "requests from it": outcome.requests,
            "changes while it runs": step.actions and not step.terminal and not outcome.replies,
            "output": outcome.status == 0,
        }
        yield from (behaviour for behaviour, present in conditions.items() if present)


def group_failures(behaviours: Mapping[str, tuple[str, ...]], failed: Collection[str]) -> list[FailureGroup]:
    """Groups the failed tests, which are given by id.

    The first group is the behaviour that explains the failures best: it has many failures and few passing tests.
    """
    tests = defaultdict(set)
    for id, present in behaviours.items():
        for behaviour in present:
            tests[behaviour].add(id)
    groups = []
    ungrouped = set(failed)
    while ungrouped and tests:
        best = max(sorted(tests), key=lambda each: len(tests[each] & ungrouped) ** 2 / (len(tests[each]) or 1))
        explained = tests[best] & ungrouped
        groups.append(FailureGroup(best, tuple(sorted(explained)), len(tests.pop(best))))
        ungrouped -= explained
        for ids in tests.values():
            ids -= explained
    return groups
