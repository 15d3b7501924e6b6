"""Measures fuzzgen beside its baselines, and writes the tables of docs/benchmarks.md and docs/benchmarks.json.

That page has the method. It needs Debian, root, Docker, the four toolchains and afl++. Run it on an idle machine.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import ROOT, TASKS, batch, coverage, kills, readers, results, sandboxes, scale, sizes, speed
from fuzzgen.process import tune
from fuzzgen.task import load_task

PARTS = {
    "grading": coverage.measure_grading,
    "coverage": coverage.measure,
    "speed": speed.measure,
    "docker": sandboxes.measure,
    "sqlite": scale.measure_sqlite,
    "sizes": sizes.measure,
    "scale": scale.measure,
    "batch": batch.measure,
    "readers": readers.measure,
    "kills": kills.measure,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; all unless given")
    parser.add_argument("--programs", nargs="+", default=["jq", "lua", "figlet", "lz4"])
    parser.add_argument("--seconds", type=int, default=120)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--tasks", type=int, default=200)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--cases", type=int, default=1_000, help="for each of the readers")
    parser.add_argument("--points", type=int, default=2_000_000, help="of the largest generated program")
    parser.add_argument("--out", type=Path, default=Path(tempfile.gettempdir()) / "fuzzgen-benchmarks")
    parser.add_argument("--page", type=Path, default=ROOT / "docs/benchmarks.md", help="that gets the tables")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part called {unknown.pop()}")
    os.environ["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"  # where the yardstick finds gcovr
    tune()  # as the command line does
    packages = {package for path in TASKS.glob("*.toml") for package in load_task(path).build.packages}
    subprocess.run([ROOT / "scripts/install-packages", *sorted(packages)], check=True)
    commit = results.commit()
    for part in options.parts or PARTS:
        table = PARTS[part](options)
        print(table.markdown(), end="\n\n", flush=True)
        results.record(options.page, part, table, commit)


if __name__ == "__main__":
    main()
