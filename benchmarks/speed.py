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
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest.mock import patch

import psutil

from benchmarks import TASKS, Table, timed_json, yardstick
from fuzzgen.fuzzer.budget import CampaignBudget
from fuzzgen.fuzzer.campaign import run_campaign
from fuzzgen.fuzzer.progress import Status, Watcher
from fuzzgen.fuzzer.request import CampaignRequest
from fuzzgen.fuzzer.settings import Settings
from fuzzgen.fuzzer.workspace import Workspace, open_workspace
from fuzzgen.harness import Case
from fuzzgen.harness.v1.replay import Stage
from fuzzgen.proposers.search import Search
from fuzzgen.proposers.search.command_search import BATCH
from fuzzgen.sandbox import Command, Mount, SandboxSpec, Worker
from fuzzgen.sandbox.spec import HOST_PYTHON
from fuzzgen.target import FuzzTarget
from fuzzgen.task import load_task

FIGLET = TASKS / "figlet.toml"
WARM_UP, STEPS, ROUNDS = 400, 40, 5
AFL_SECONDS = 20
TWO_JOBS_SECONDS = 60  # of which the second half is measured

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


def measure(options: Namespace) -> Table:
    with searching(FIGLET, options.out, WARM_UP) as (search, workspace):
        cores = os.sched_getaffinity(0)
        pin_descendants({min(cores)})
        rounds = [one_round(search, workspace) for _ in range(ROUNDS)]
        pin_descendants(cores)
    cases, in_search, in_bare_loop = map(sum, zip(*rounds, strict=True))
    task = tomllib.loads(FIGLET.read_text())
    afl, _ = timed_json(["taskset", "-c", min(cores), sys.executable, yardstick.__file__, "afl", FIGLET, AFL_SECONDS])
    rates = {
        "Search": cases / in_search,
        "A bare `posix_spawn` loop": cases / in_bare_loop,
        "AFL++, on its own inputs and an optimized build": afl["executions"] / AFL_SECONDS,
        "That loop with gcovr after each case": 1 / (in_bare_loop / cases + gcovr_seconds(task)),
    }
    rows: list[Sequence[object]] = [
        [name, f"{rate:,.0f}", f"{rates['Search'] / rate:.2f}"] for name, rate in rates.items()
    ]
    two_jobs, parent_share = in_two_jobs(options.out)
    rows.append([f"Search in two jobs, whose parent uses {parent_share:.0%} of a core", f"{two_jobs:,.0f}", ""])
    raw = {"rounds": rounds, "rates": rates, "two jobs": two_jobs, "parent": parent_share, "help": help_seconds()}
    return Table(["On figlet", "Cases a second", "Search's relative speed"], rows, raw)


@contextmanager
def searching(task: Path, out: Path, warm_up: int) -> Iterator[tuple[Search, Workspace]]:
    """Yields a search that has made `warm_up` batches. It still checks for new coverage, but none is wanted."""
    settings = Settings(out=out, fresh=True)
    with open_workspace(load_task(task), settings, Watcher(), exclusive=True, may_fork=True) as workspace:
        search = Search(workspace.proposer_context(CampaignBudget(settings, workspace.corpus.metadata), 1, False))
        for _ in range(warm_up):
            workspace.evaluator.evaluate_proposals(search.propose())
        workspace.corpus.coverage.wanted[:] = False
        yield search, workspace


def step_milliseconds(search: Search, workspace: Workspace) -> float:
    """The median of several rounds."""
    times = []
    for _ in range(ROUNDS):
        started = time.perf_counter()
        for _ in range(STEPS):
            workspace.evaluator.evaluate_proposals(search.propose())
        times.append(1000 * (time.perf_counter() - started) / (STEPS * BATCH))
    return statistics.median(times)


def pin_descendants(cores: set[int]) -> None:
    for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
        with suppress(psutil.Error):
            process.cpu_affinity(list(cores))


def in_two_jobs(out: Path) -> tuple[float, float]:
    """Returns the cases a second, and the share of a core that the parent uses, once a real run has settled."""
    samples = []

    class Sampler(Watcher):
        def show(self, status: Status) -> None:
            if status.phase == "exploring":
                samples.append((time.perf_counter(), status.runs, time.process_time()))

    settings = Settings(out=out, fresh=True, jobs=2, time=TWO_JOBS_SECONDS, minimal=True, seed=1, examples=False)
    run_campaign(CampaignRequest.of(load_task(FIGLET), settings), Sampler())
    seconds, runs, cpu = (last - middle for middle, last in zip(samples[len(samples) // 2], samples[-1], strict=True))
    return runs / seconds, cpu / seconds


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


def gcovr_seconds(task: dict) -> float:
    work = yardstick.fresh_work(task, yardstick.HOME / "figlet/replay")
    yardstick.sh(*yardstick.boxed(work, work.with_name("gcov"), yardstick.build(task), "hello"))
    started = time.perf_counter()
    for _ in range(ROUNDS):
        yardstick.score(task)
    return (time.perf_counter() - started) / ROUNDS


def help_seconds() -> float:
    times = []
    for _ in range(9):
        started = time.perf_counter()
        subprocess.run([Path(sys.executable).with_name("fuzzgen"), "--help"], capture_output=True, check=True)
        times.append(time.perf_counter() - started)
    return statistics.median(times)
