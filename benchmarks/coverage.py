"""What search reaches with no model, beside AFL++, and how fit its suites are. Each run has one core."""

import os
import statistics
import subprocess
import sys
import tomllib
from argparse import Namespace
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from benchmarks import FUZZGEN, TASKS, Table, timed_json, yardstick
from fuzzgen.demo import DEMO

GRADED = {name: TASKS / f"{name}.toml" for name in ("figlet", "gron", "hexyl")} | {"The demo": DEMO / "tally.toml"}


def measure(options: Namespace) -> Table:
    for program in options.programs:  # one at a time, as they share apt's lock
        yardstick.build(tomllib.loads((TASKS / f"{program}.toml").read_text()))

    def runs_of(program: str, pinned: list[str]) -> dict[str, Any]:
        path = TASKS / f"{program}.toml"
        seeds = []
        for seed in range(1, options.seeds + 1):
            run = search(path, pinned, options, "--seed", seed, "--no-examples")
            seeds.append(run | {"scored": score(tomllib.loads(path.read_text()), Path(run.pop("suite")))})
            print(program, seeds[-1], file=sys.stderr, flush=True)
        afl, _ = timed_json([*pinned, sys.executable, yardstick.__file__, "afl", path, options.seconds])
        return {"seeds": seeds, "afl": afl}

    table = Table(["Program", "AFL++, % of lines", "fuzzgen, % of lines", "Each seed", "Cases tried", "Freezing, s"])
    table.raw = on_one_core_each(runs_of, options.programs)
    for program, runs in sorted(table.raw.items()):
        scored, cases, freezing = ([run[key] for run in runs["seeds"]] for key in ("scored", "cases", "freezing"))
        medians = f"{statistics.median(cases):,.0f}", f"{statistics.median(freezing):.0f}"
        each_seed = ", ".join(map(str, scored))
        table.rows.append([program, runs["afl"]["line_percent"], statistics.median(scored), each_seed, *medians])
    return table


def measure_grading(options: Namespace) -> Table:
    def runs_of(name: str, pinned: list[str]) -> dict[str, Any]:
        runs = {size: search(GRADED[name], pinned, options, "--seed", 1, size) for size in ("--tests=800", "--minimal")}
        return {size: {key: value for key, value in run.items() if key != "suite"} for size, run in runs.items()}

    table = Table(["Program", "Tests", "Lines, %", "With `--minimal`, %", "Success share, %", "Stub score, %"])
    table.raw = on_one_core_each(runs_of, list(GRADED))
    for name, runs in table.raw.items():
        full, minimal = runs.values()
        shares = f"{100 * full['success_share']:.0f}", f"{100 * full['stub_score']:.1f}"
        table.rows.append([name, full["tests"], full["reported"], minimal["reported"], *shares])
    return table


def on_one_core_each(work: Callable[[str, list[str]], Any], names: Sequence[str]) -> dict[str, Any]:
    """`work` is given a name, and the words that pin a command to a core of its own."""
    cores: SimpleQueue[int] = SimpleQueue()
    for core in os.sched_getaffinity(0):
        cores.put(core)

    def on_a_core(name: str) -> Any:
        core = cores.get()
        try:
            return work(name, ["taskset", "-c", str(core)])
        finally:
            cores.put(core)

    with ThreadPoolExecutor(cores.qsize()) as pool:
        return dict(zip(names, pool.map(on_a_core, names), strict=True))


def search(task: Path, pinned: list[str], options: Namespace, *flags: object) -> dict[str, Any]:
    run = [*pinned, *FUZZGEN, "run", task, "--out", options.out, "--jobs", 1, "--fresh", "--json"]
    result, _ = timed_json([*run, "--time", options.seconds, *flags])
    return {
        "suite": result["suite"],
        "reported": round(100 * result["lines"]["covered"] / result["lines"]["total"], 1),
        "tests": result["tests"],
        "cases": result["executions"],
        "freezing": result["freezing_seconds"],
        **{key: result["health"][key] for key in ("fit", "success_share", "stub_score")},
    }


def score(task: dict, suite: Path) -> float:
    """Replays a suite under pytest on the yardstick's own build."""
    executable = yardstick.build(task)
    work = yardstick.fresh_work(task, yardstick.HOME / task["name"] / "replay")
    pytest = ["env", f"FUZZGEN_EXECUTABLE={executable}", f"TMPDIR={work}", sys.executable, "-m", "pytest", "-q", suite]
    done = subprocess.run(yardstick.boxed(work, work.with_name("gcov"), *pytest), capture_output=True, text=True)
    if done.returncode:
        print(task["name"], "fails on the yardstick's build:", done.stdout[-2000:], done.stderr, file=sys.stderr)
    return float(yardstick.score(task)["line_percent"])
