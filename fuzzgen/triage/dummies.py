"""Programs that do no work. A test that one of them passes says nothing about a rewrite."""

from collections.abc import Callable

from fuzzgen.harness import Case, Observation, Outcome, Step

SIMPLE_DUMMIES: dict[str, Callable[[Step], Outcome]] = {
    "a program that does nothing": lambda _: Outcome(0),
    "a program that only exits with status 1": lambda _: Outcome(1),
    "a program that only exits with status 2": lambda _: Outcome(2),
    "a program that copies its input": lambda step: Outcome(0, step.stdin),
    "a program that prints its arguments": lambda step: Outcome(0, b" ".join(step.args) + b"\n"),
    "a program that prints an empty line": lambda _: Outcome(0, b"\n"),
}
REAL_DUMMIES = ("/bin/cat", "/bin/echo")  # these read options and files, so they are run


def simple_dummy_that_passes(case: Case, observation: Observation) -> str | None:
    return next((name for name, act in SIMPLE_DUMMIES.items() if tuple(map(act, case.steps)) == observation), None)
