"""Many small tasks, on this machine and on a Dask cluster on loopback, beside the same tasks run one command each."""

import os
import shutil
import subprocess
import sys
import time
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
from distributed import LocalCluster

from benchmarks import FUZZGEN, Table, timed_json

PROGRAM = '#include <stdio.h>\nint main(int n, char **argv) {\n    printf("task %d: %%d\\n", n);\n}\n'
TASK = 'name = "t{0}"\nlanguage = "c"\nsource.path = "t{0}"\nbuild = {{command = "cc -o t t.c", executable = "t"}}\n'
FLAGS = ["--runs", "10", "--json"]
ALONE = 20  # tasks that are timed one command each


def measure(options: Namespace) -> Table:
    home, cores = options.out / "batch", len(os.sched_getaffinity(0))
    shutil.rmtree(home, ignore_errors=True)
    for number in range(options.tasks):
        (home / f"tasks/t{number}").mkdir(parents=True)
        (home / f"tasks/t{number}/t.c").write_text(PROGRAM % number)
        (home / f"tasks/t{number}.toml").write_text(TASK.format(number))

    def alone(task: Path) -> float:
        return timed_json([*FUZZGEN, "run", task, *FLAGS, "--jobs", 1, "--out", home / "alone"])[1]

    with ThreadPoolExecutor(cores) as pool:
        times = list(pool.map(alone, sorted(home.glob("tasks/*.toml"))[:ALONE]))
    baseline = sum(times) / len(times)
    table = Table([f"{options.tasks} one-line programs at `--runs 10`", "Seconds of a core, each", "Coordinator, MiB"])
    table.rows.append(["One command each", f"{baseline:.1f}", ""])

    def batch(place: str, *flags: object) -> list[str]:
        started, memory = time.perf_counter(), []
        command = list(map(str, [*FUZZGEN, "run", home / "tasks", *FLAGS, "--out", home / place, *flags]))
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
            memory += (psutil.Process(process.pid).memory_info().rss >> 20 for _ in process.stdout)
        if process.returncode:
            sys.exit(f"the batch ended with status {process.returncode}, after {len(memory)} tasks")
        each = (time.perf_counter() - started) * cores / len(memory)
        return [f"{each:.1f}", f"{memory[len(memory) // 10]} after a tenth of them, {memory[-1]} after all"]

    table.rows.append(["A batch", *batch("here")])
    with LocalCluster(n_workers=cores, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as dask:
        on_cluster = batch("cluster", "--cluster", dask.scheduler_address, "--jobs", 1)
    table.rows.append(["A batch on a Dask cluster that shares the same cores", *on_cluster])
    return table
