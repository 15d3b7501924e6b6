"""Names a case that came without a name, after what it exercises."""

import re
from collections import Counter
from collections.abc import Iterable

from fuzzgen.coverage.model import Point
from fuzzgen.harness import Case, Observation, to_name

MAX_WORDS = 4
_WORD = re.compile(r"--?[A-Za-z0-9?#][\w-]{0,24}|[A-Za-z][a-z_-]{1,15}$")


def describe(case: Case, observation: Observation, gain: Iterable[Point]) -> str:
    """Such as "read_header with -d --force exits 1": the function that gained most, the options, and the result."""
    functions = Counter(_short(point.function) for point in gain)
    args = (arg for step in case.steps for arg in step.args if arg not in case.files)
    words = list(dict.fromkeys(found[0] for arg in args if (found := _WORD.match(to_name(arg)))))[:MAX_WORDS]
    words += [to_name(name) for step in case.steps for name in step.env][:1]
    if not words:
        words = ["a file" if case.files else "stdin" if any(step.stdin for step in case.steps) else "no options"]
    where = functions.most_common(1)[0][0] if functions else "run"
    return f"{where} with {' '.join(words)} {_result(observation)}"


def _short(function: str) -> str:
    while (bare := re.sub(r"<[^<>]*>|\([^()]*\)|\{[^{}]*\}|\[[^][]*\]", "", function)) != function:
        function = bare
    names = [name for name in re.findall(r"[A-Za-z_]\w*", function) if name != "const"]
    return names[-1] if names else "run"


def _result(observation: Observation) -> str:
    last = observation[-1]
    if last.status:
        return f"exits {last.status}"
    if any(outcome.effects for outcome in observation):
        return "changes files"
    return "prints" if last.stdout or not last.stderr else "warns"
