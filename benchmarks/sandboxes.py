"""The harness's runs a second under Docker and under bubblewrap.

Both run the same cases in turn, so that the machine's load affects them alike. FUZZGEN_IMAGE names Docker's base.
Without it, the tests' base is made.
"""

import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from argparse import Namespace
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from benchmarks import ROOT, Table
from fuzzgen.build import prepare
from fuzzgen.demo import DEMO
from fuzzgen.executor.runner import Runner
from fuzzgen.harness import Case, Step
from fuzzgen.sandbox import SystemRequirements, open_sandbox
from fuzzgen.target import find_triage_tools, make_target
from fuzzgen.task import Task, load_task

ROUNDS = 100
BATCH = 32


def say(message: str) -> None:
    print(message, file=sys.stderr)


def runner_in(name: str, task: Task, folder: Path) -> Runner:
    sandbox = open_sandbox(name, SystemRequirements.of(task), say)
    return Runner(make_target(task, prepare(task, folder / name, sandbox, say), sandbox, find_triage_tools(sandbox)))


def draw_case(draw: random.Random) -> Case:
    """Small and mostly wrong, as search's are: the less a program does, the more its sandbox counts."""
    args = [b"-" + bytes([draw.choice(b"abcdefghijklmnopqrstuvwxyz")]) for _ in range(draw.randrange(3))]
    return Case((Step(tuple(args), stdin=bytes(draw.choices(b"abc 0123-.\n", k=draw.randrange(200)))),))


def rates_of(runners: dict[str, Runner], rounds: int) -> dict[str, list[float]]:
    """Each sandbox's runs a second in each round. A first round, which starts the workers, is left out."""
    draw = random.Random(0)
    rates: dict[str, list[float]] = {name: [] for name in runners}
    for _ in range(rounds + 1):
        cases = [draw_case(draw) for _ in range(BATCH)]
        for name in draw.sample(list(runners), len(runners)):
            started = time.perf_counter()
            runners[name].run_instrumented(cases)
            rates[name].append(BATCH / (time.perf_counter() - started))
    return {name: series[1:] for name, series in rates.items()}


def measure(options: Namespace) -> Table:
    if "FUZZGEN_IMAGE" not in os.environ:
        os.environ["FUZZGEN_IMAGE"] = subprocess.check_output([ROOT / "scripts/make-base-image"], text=True).strip()
    task = load_task(DEMO / "tally.toml")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        runners = {name: stack.enter_context(closing(runner_in(name, task, folder))) for name in ("bwrap", "docker")}
        rates = {name: statistics.harmonic_mean(series) for name, series in rates_of(runners, ROUNDS).items()}
    driver = subprocess.check_output(["docker", "info", "--format={{.Driver}}"], text=True).strip()
    rows: list[Sequence[object]] = [
        ["bubblewrap", f"{rates['bwrap']:.0f}"],
        [f"Docker, with `{driver}`", f"{rates['docker']:.0f}"],
    ]
    return Table(["Sandbox", "Runs a second"], rows, rates)
