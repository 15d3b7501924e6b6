"""Groups failures by what their tests exercise, so that forty of them read as one missing option."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from fuzzgen.harness import Case, Observation, to_name

_OPTION = re.compile(r"--[A-Za-z][\w-]*|-[A-Za-z]+")
_COMMAND = re.compile(r"[a-z][a-z-]{1,19}")


@dataclass(frozen=True)
class FailureGroup:
    behaviour: str
    failures: tuple[str, ...]  # the ids of the tests
    total: int  # the tests that exercise it, but for failures that an earlier group has


def behaviours_of(case: Case, expected: Observation) -> tuple[str, ...]:
    return tuple(dict.fromkeys(_behaviours(case, expected)))


def _behaviours(case: Case, expected: Observation) -> Iterator[str]:
    for step, outcome in zip(case.steps, expected, strict=True):
        args = [to_name(arg) for arg in step.args if arg not in case.files]
        yield from (f"option {found[0]}" for arg in args if (found := _OPTION.match(arg)))
        yield from (f"command {arg}" for arg in args[:1] if _COMMAND.fullmatch(arg))
        yield from (f"variable {to_name(name)}" for name in step.env)
        holds = {
            f"errors with status {outcome.status}": outcome.status != 0,
            "warnings": outcome.status == 0 and outcome.stderr,
            "writing files": outcome.effects,
            "terminals": step.tty,
            "output": outcome.status == 0,
        }
        yield from (behaviour for behaviour, shown in holds.items() if shown)


def group_failures(behaviours: Mapping[str, tuple[str, ...]], failed: Collection[str]) -> list[FailureGroup]:
    """First the behaviour that explains most: it has many failures, and few tests that pass. Tests go by id."""
    tests = defaultdict(set)
    for id, shown in behaviours.items():
        for behaviour in shown:
            tests[behaviour].add(id)
    groups, left = [], set(failed)
    while left and tests:
        best = max(sorted(tests), key=lambda each: len(tests[each] & left) ** 2 / (len(tests[each]) or 1))
        explained = tests[best] & left
        groups.append(FailureGroup(best, tuple(sorted(explained)), len(tests.pop(best))))
        left -= explained
        for ids in tests.values():
            ids -= explained
    return groups
