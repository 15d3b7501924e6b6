"""How costs grow with the source tree, the assets and the number of coverage points, on programs that are generated."""

import random
import shutil
import time
from argparse import Namespace
from pathlib import Path

from benchmarks import FUZZGEN, Table, timed_json
from benchmarks.scale import watched
from benchmarks.speed import searching, step_milliseconds

MAIN = '#include <stdio.h>\nint main(int n, char **argv) {\n    printf("%d words\\n", n);\n    return n > 3;\n}\n'
TASK = 'name = "sized"\nlanguage = "c"\nsource.path = "source"\nbuild = {command = "cc -o t *.c", executable = "t"}\n'
BRANCHES_PER_FUNCTION = 500
POINTS_PER_BRANCH = 3  # its line, and its two outcomes
FUNCTIONS_PER_FILE = 20


def measure(options: Namespace) -> Table:
    home = options.out / "sizes"
    table = Table(["Task", "What is measured", "Cost"])
    for files in (2_000, 20_000):
        task = write_task(home, {f"lib{n // 100}/f{n}.c": b"int f%d(void) { return 1; }\n" % n for n in range(files)})
        started = time.perf_counter()
        timed_json([*FUZZGEN, "init", home / "source", "-o", home / "made.toml", "--out", home / "out", "--json"])
        timed_json([*FUZZGEN, "run", home / "made.toml", "--out", home / "out", "--runs", 10, "--json"])
        seconds = time.perf_counter() - started
        table.rows.append([f"{files:,} source files", "`init` and `run --runs 10`", f"{seconds:.0f} s"])

    task = write_task(home, {f"assets/{n}": random.Random(n).randbytes(4_000_000) for n in range(50)})
    _, peak = watched(task, home / "out", "--runs", "300")
    table.rows.append(["200 MB of assets", "Peak memory in `run --runs 300`", f"{peak} MiB"])

    by_case = {
        "A few lines": {},
        "5,000 asset files": {f"assets/{n // 100}/{n}": b"%d\n" % n for n in range(5_000)},
        f"{options.points:,} coverage points": unused_code(options.points),
    }
    for name, files in by_case.items():
        with searching(write_task(home, files), home / "out", warm_up=40) as (search, workspace):
            table.rows.append([name, "A case that finds nothing new", f"{step_milliseconds(search, workspace):.1f} ms"])
    return table


def write_task(home: Path, files: dict[str, bytes]) -> Path:
    shutil.rmtree(home, ignore_errors=True)
    for name, data in {"t.c": MAIN.encode(), "Makefile": b"t: t.c\n", **files}.items():
        (home / "source" / name).parent.mkdir(parents=True, exist_ok=True)
        (home / "source" / name).write_bytes(data)
    (home / "sized.toml").write_text(TASK + ('program.assets = ["assets"]\n' * (home / "source/assets").exists()))
    return home / "sized.toml"


def unused_code(points: int) -> dict[str, bytes]:
    body = "".join(f"    if (n == {number}) sum++;\n" for number in range(BRANCHES_PER_FUNCTION))
    functions = [
        f"int f{number}(int n) {{\n    int sum = 0;\n{body}    return sum;\n}}\n"
        for number in range(points // POINTS_PER_BRANCH // BRANCHES_PER_FUNCTION)
    ]
    starts = range(0, len(functions), FUNCTIONS_PER_FILE)
    return {f"unused{at}.c": "".join(functions[at : at + FUNCTIONS_PER_FILE]).encode() for at in starts}
