"""Many small tasks, on this machine and on a Dask cluster on loopback, beside the same tasks run one command each."""

import os
import shutil
import subprocess
import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
from distributed import LocalCluster

from benchmarks import FUZZGEN, timed_json

PROGRAM = '#include <stdio.h>\nint main(int n, char **argv) {\n    printf("task %d: %%d\\n", n);\n}\n'
TASK = 'name = "t{0}"\nlanguage = "c"\nsource.path = "t{0}"\nbuild = {{command = "cc -o t t.c", executable = "t"}}\n'
FLAGS = ["--runs", "10", "--json"]
ALONE = 20  # tasks that are timed one command each


def measure(options: Namespace) -> Iterator[str]:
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
    yield f"One command a task, {cores} at a time: {baseline:.2f} s a task"

    def batch(place: str, *flags: object) -> str:
        started, memory = time.perf_counter(), []
        command = list(map(str, [*FUZZGEN, "run", home / "tasks", *FLAGS, "--out", home / place, *flags]))
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
            memory += (psutil.Process(process.pid).memory_info().rss >> 20 for _ in process.stdout)
        if process.returncode:
            sys.exit(f"the batch ended with status {process.returncode}, after {len(memory)} tasks")
        each = (time.perf_counter() - started) * cores / len(memory)
        sizes = f"{memory[len(memory) // 10]} MiB after a tenth of them and {memory[-1]} MiB after all"
        return f"{len(memory)} tasks, {place}: {each:.2f} s a task ({each - baseline:+.2f}); coordinator: {sizes}"

    yield batch("here")
    with LocalCluster(n_workers=cores, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as dask:
        yield batch("cluster", "--cluster", dask.scheduler_address, "--jobs", 1)
