"""Line coverage with no model, beside AFL++'s. Each run has one core, and the yardstick scores them all."""

import os
import statistics
import subprocess
import sys
import tomllib
from argparse import Namespace
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from queue import SimpleQueue

from benchmarks import FUZZGEN, TASKS, timed_json, yardstick


def measure(options: Namespace) -> Iterator[str]:
    cores: SimpleQueue[int] = SimpleQueue()
    for core in os.sched_getaffinity(0):
        cores.put(core)
    for program in options.programs:  # one at a time, as they share apt's lock
        yardstick.build(tomllib.loads((TASKS / f"{program}.toml").read_text()))

    def on_a_core(program: str) -> str:
        core = cores.get()
        try:
            return row(program, ["taskset", "-c", str(core)], options)
        finally:
            cores.put(core)

    yield "| Program | AFL++ | fuzzgen | Each seed | With examples | Tests | Freezing, s | Whole run, s |"
    yield "|---|---|---|---|---|---|---|---|"
    with ThreadPoolExecutor(cores.qsize()) as pool:
        yield from pool.map(on_a_core, options.programs)


def row(program: str, pinned: list[str], options: Namespace) -> str:
    path = TASKS / f"{program}.toml"
    task = tomllib.loads(path.read_text())
    run = [*pinned, *FUZZGEN, "run", path, "--out", options.out, "--jobs", 1, "--fresh", "--json"]
    timed_json([*run, "--runs", 32])  # builds, so that every seed starts alike

    def attempt(*flags: object) -> tuple[float, int, float, float]:
        result, seconds = timed_json([*run, "--time", options.seconds, *flags])
        scored = score(task, Path(result["suite"]))
        reported = 100 * result["lines"]["covered"] / result["lines"]["total"]
        times = f"froze in {result['freezing_seconds']} s, {seconds:.0f} s in all"
        print(program, *flags, f"reported {reported:.1f}, scored {scored}, {times}", file=sys.stderr, flush=True)
        return scored, result["tests"], result["freezing_seconds"], seconds

    with_examples = attempt("--seed", 1)[0] if task["program"].get("examples") else "none"
    attempts = [attempt("--seed", seed, "--no-examples") for seed in range(1, options.seeds + 1)]
    lines, tests, freezing, whole = map(statistics.median, zip(*attempts, strict=True))
    afl, _ = timed_json([*pinned, sys.executable, yardstick.__file__, "afl", path, options.seconds])
    each = ", ".join(str(scored) for scored, *_ in attempts)
    cells = (program, afl["line_percent"], lines, each, with_examples, tests, f"{freezing:.0f}", f"{whole:.0f}")
    return f"| {' | '.join(map(str, cells))} |"


def score(task: dict, suite: Path) -> float:
    """Replays a suite under pytest on the yardstick's own build."""
    executable = yardstick.build(task)
    work = yardstick.fresh_work(task, yardstick.HOME / task["name"] / "replay")
    pytest = ["env", f"FUZZGEN_EXECUTABLE={executable}", f"TMPDIR={work}", sys.executable, "-m", "pytest", "-q", suite]
    done = subprocess.run(yardstick.boxed(work, work.with_name("gcov"), *pytest), capture_output=True, text=True)
    if done.returncode:
        print(task["name"], "fails on the yardstick's build:", done.stdout[-2000:], done.stderr, file=sys.stderr)
    return float(yardstick.score(task)["line_percent"])
