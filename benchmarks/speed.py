"""What one step of search costs on figlet when it finds nothing new, beside the least that running the case could."""

import os
import pickle
import statistics
import subprocess
import sys
import tempfile
import time
import tomllib
from argparse import Namespace
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import patch

from benchmarks import TASKS, yardstick
from fuzzgen.fuzzer.budget import CampaignBudget
from fuzzgen.fuzzer.progress import Watcher
from fuzzgen.fuzzer.settings import Settings
from fuzzgen.fuzzer.workspace import Workspace, open_workspace
from fuzzgen.harness import Case
from fuzzgen.harness.v1.replay import Stage
from fuzzgen.proposers.search import Search
from fuzzgen.sandbox import Command, Mount, SandboxSpec, Worker
from fuzzgen.sandbox.spec import HOST_PYTHON
from fuzzgen.target import FuzzTarget
from fuzzgen.task import load_task

FIGLET = TASKS / "figlet.toml"
WARM_UP, STEPS, ROUNDS = 200, 40, 5

# Folders and inputs are ready before the clock starts, output goes nowhere, and no counter is read.
BARE_LOOP = """
import os, pickle, sys, time
os.system("cp -a /cases /tmp/cases")
steps = pickle.load(open("/cases/steps", "rb"))
started = time.perf_counter()
for folder, args, stdin, env in steps:
    os.chdir(folder)
    streams = [(0, stdin, os.O_RDONLY), (1, "/dev/null", os.O_WRONLY), (2, "/dev/null", os.O_WRONLY)]
    actions = [(os.POSIX_SPAWN_OPEN, *stream, 0) for stream in streams]
    os.waitpid(os.posix_spawn("/opt/program", args, env, file_actions=actions), 0)
print(time.perf_counter() - started)
"""


def measure(options: Namespace) -> Iterator[str]:
    settings = Settings(out=options.out / "speed", fresh=True)
    with open_workspace(load_task(FIGLET), settings, Watcher(), exclusive=True) as workspace:
        search = Search(workspace.proposer_context(CampaignBudget(settings, workspace.corpus.metadata), 1, False))
        for _ in range(WARM_UP):
            workspace.evaluator.evaluate_proposals(search.propose())
        workspace.corpus.coverage.wanted[:] = False  # from here on, nothing is new
        rounds = [one_round(search, workspace) for _ in range(ROUNDS)]
        step, bare = (
            1000 * sum(each[column] for each in rounds) / sum(each[0] for each in rounds) for column in (1, 2)
        )
        rate(search, workspace, 2)  # starts the second job's worker
        scaling = statistics.median(rate(search, workspace, 2) / rate(search, workspace, 1) for _ in range(ROUNDS))
    with_gcovr = bare + gcovr_milliseconds()
    yield f"A step that finds nothing new: {step:.2f} ms a case"
    yield f"A bare posix_spawn loop: {bare:.2f} ms; the step runs at {bare / step:.2f} of its speed"
    yield f"gcovr after each case: {with_gcovr:.0f} ms; the step is {with_gcovr / step:.0f} times as fast"
    yield f"Two jobs: {scaling:.2f} times one"
    yield f"fuzzgen --help: {help_seconds():.2f} s"


def one_round(search: Search, workspace: Workspace) -> tuple[int, float, float]:
    """Cases, and the seconds that they took in steps and in the bare loop, which could not end one that hangs."""
    cases: list[Case] = []
    seconds = 0.0
    run_batch = workspace.executor.run_batch
    for _ in range(STEPS):
        executions = []
        with patch.object(
            workspace.executor, "run_batch", lambda batch, seen=executions: seen.extend(run_batch(batch)) or seen
        ):
            started = time.perf_counter()
            workspace.evaluator.evaluate_proposals(search.propose())
            elapsed = time.perf_counter() - started
        if not any(execution.observation[-1].fault for execution in executions):
            cases, seconds = cases + [execution.case for execution in executions], seconds + elapsed
    return len(cases), seconds, bare_seconds(workspace.target, cases)


def bare_seconds(target: FuzzTarget, cases: Sequence[Case]) -> float:
    counting = target.build.reader.environment("/tmp/counters")
    with tempfile.TemporaryDirectory() as scratch:
        steps = []
        for number, case in enumerate(cases):
            (root := Path(scratch, str(number))).mkdir()
            Stage(os.fsencode(root), {}).lay_out(case.files)
            for asset in target.task.program.assets:
                if not (root / "work" / asset).exists():
                    (root / "work" / asset).symlink_to(f"/source/{asset}")
            for index, step in enumerate(case.steps):
                (root / str(index)).write_bytes(step.stdin)
                folder = f"/tmp/cases/{number}"
                steps.append(
                    (f"{folder}/work", [b"./executable", *step.args], f"{folder}/{index}", counting | step.env)
                )
        Path(scratch, "steps").write_bytes(pickle.dumps(steps))
        os.chmod(scratch, 0o755)
        shown = {"/cases": Path(scratch), "/source": target.build.source, "/opt/program": target.build.instrumented}
        with Worker(
            target.sandbox, SandboxSpec(tuple(Mount(source, target) for target, source in shown.items()))
        ) as worker:
            return float(worker.run(Command([HOST_PYTHON, "-I", "-c", BARE_LOOP])).stdout)


def rate(search: Search, workspace: Workspace, jobs: int, seconds: float = 4) -> float:
    runs, started = workspace.executor.runs, time.perf_counter()

    def work(_: int) -> None:
        while time.perf_counter() < started + seconds:
            workspace.evaluator.evaluate_proposals(search.propose())

    with ThreadPoolExecutor(jobs) as pool:
        list(pool.map(work, range(jobs)))
    return (workspace.executor.runs - runs) / (time.perf_counter() - started)


def gcovr_milliseconds() -> float:
    task = tomllib.loads(FIGLET.read_text())
    work = yardstick.fresh_work(task, yardstick.HOME / "figlet/replay")
    yardstick.sh(*yardstick.boxed(work, work.with_name("gcov"), yardstick.build(task), "hello"))
    started = time.perf_counter()
    for _ in range(ROUNDS):
        yardstick.score(task)
    return 1000 * (time.perf_counter() - started) / ROUNDS


def help_seconds() -> float:
    times = []
    for _ in range(9):
        started = time.perf_counter()
        subprocess.run([Path(sys.executable).with_name("fuzzgen"), "--help"], capture_output=True, check=True)
        times.append(time.perf_counter() - started)
    return statistics.median(times)
