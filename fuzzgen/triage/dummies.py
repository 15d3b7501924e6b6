"""Programs that do no work. A test that one of them passes says nothing about a rewrite."""

import re
from collections.abc import Callable

from fuzzgen.harness import Case, Observation, Outcome, Stdin, Step, describe_action

# These are simulated, not run.
SIMPLE_DUMMIES: dict[str, Callable[[Step], Outcome]] = {
    "a program that does nothing": lambda _: Outcome(0),
    "a program that only exits with status 1": lambda _: Outcome(1),
    "a program that only exits with status 2": lambda _: Outcome(2),
    "a program that copies its input": lambda step: Outcome(0, step.stdin),
    "a program that prints its arguments": lambda step: Outcome(0, b" ".join(step.args) + b"\n"),
    "a program that prints an empty line": lambda _: Outcome(0, b"\n"),
}
_CAT_OPTION = re.compile(rb"-[AbeEnstTuv]*|--.*", re.DOTALL)


def simple_dummy_that_passes(case: Case, observation: Observation) -> str | None:
    if case.has_terminal:
        return "a program that only stays alive, or only exits" if _shows_only_echo(case, observation) else None
    if case.is_live and not any(each.shown or each.stderr or each.effects for each in observation):
        return "a program that only stays alive, or only exits"
    return next((name for name, act in SIMPLE_DUMMIES.items() if tuple(map(act, case.steps)) == observation), None)


def _shows_only_echo(case: Case, observation: Observation) -> bool:
    """A terminal echoes what is typed, with ^ before a control character."""
    typed = set(" ".join(describe_action(action) for step in case.steps for action in step.actions).encode())
    shown = set(b"".join(outcome.shown + outcome.stderr for outcome in observation))
    has_other_result = any(outcome.effects or any(each.styles for each in outcome.screens) for outcome in observation)
    return not has_other_result and shown <= typed | set(b" \n^[")


def real_dummies_that_may_pass(case: Case, observation: Observation) -> list[str]:
    """cat and echo read options, so they must be run. This leaves out one that cannot give the first outcome."""
    if any(outcome.effects or outcome.messages for outcome in observation):
        return []
    args, outcome = case.steps[0].args, observation[0]
    if outcome.screens:
        first = outcome.screens[0]
        return [] if first.running and (first.lines or first.traits) else ["/bin/cat", "/bin/echo"]
    if case.is_live:
        feeds_stdin = any(isinstance(action, Stdin) for action in case.steps[0].actions)
        return ["/bin/cat"] if feeds_stdin or case.fifos or not outcome.running else []
    options = [arg for arg in args if arg.startswith(b"-")]
    cat_fails = b"--" not in args and not all(map(_CAT_OPTION.fullmatch, options))
    echo_differs = outcome.status != 0 or len(outcome.stdout) > len(b" ".join(args)) + len(b"\r\n")
    may_pass = {"/bin/cat": not (cat_fails and outcome.status == 0), "/bin/echo": not echo_differs}
    return [dummy for dummy, may in may_pass.items() if may]
