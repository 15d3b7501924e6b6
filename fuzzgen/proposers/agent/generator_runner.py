"""Runs a model's generator and prints each case as a line of JSON. This file only ever runs in the sandbox.

usage: python -c THIS_FILE CODE COUNT SEED
"""

import base64
import itertools
import json
import os
import random
import sys
from collections.abc import Callable
from typing import Any

from hypothesis import HealthCheck, Phase, Verbosity, given, seed, settings
from hypothesis import strategies as st


def as_json(value: Any) -> Any:
    if isinstance(value, (bytes, bytearray)):
        return {"base64": base64.b64encode(value).decode()}
    raise TypeError(f"a case cannot hold a {type(value).__name__}")


def draw(cases: Any, count: int, emit: Callable[[Any], None]) -> None:
    if not isinstance(cases, st.SearchStrategy):
        for case in itertools.islice(cases, count):
            emit(case)
        return

    @seed(random.getrandbits(64))
    @settings(
        max_examples=count,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        verbosity=Verbosity.quiet,
        suppress_health_check=list(HealthCheck),
    )
    @given(cases)
    def emit_example(case: Any) -> None:
        emit(case)

    emit_example()


def main(code: str, count: str, random_seed: str) -> None:
    random.seed(random_seed)
    with open(os.dup(1), "w", buffering=1) as output:
        os.dup2(2, 1)  # the generator's own output must not be mistaken for cases
        namespace: dict[str, Any] = {"__name__": "generator", "st": st}
        exec(compile(code, "generator", "exec"), namespace)
        if "cases" not in namespace:
            sys.exit("the code must define `cases`")
        cases = namespace["cases"]() if callable(namespace["cases"]) else namespace["cases"]
        draw(cases, int(count), lambda case: print(json.dumps(case, default=as_json), file=output))


if __name__ == "__main__":
    main(*sys.argv[1:])
