"""Measures fuzzgen beside its baselines: python -m benchmarks [coverage] [speed] [scale] [batch] [kills]

docs/benchmarks.md has the method. It needs Debian, root, and the packages afl++ and clang; run it on an idle machine.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from benchmarks import batch, coverage, kills, scale, speed
from fuzzgen.process import tune

PARTS = {
    "coverage": coverage.measure,
    "speed": speed.measure,
    "scale": scale.measure,
    "batch": batch.measure,
    "kills": kills.measure,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; all unless given")
    parser.add_argument("--programs", nargs="+", default=["jq", "figlet", "lua", "lz4"])
    parser.add_argument("--seconds", type=int, default=120)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--tasks", type=int, default=200)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--out", type=Path, default=Path(tempfile.gettempdir()) / "fuzzgen-benchmarks")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part called {unknown.pop()}")
    os.environ["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"  # where the yardstick finds gcovr
    tune()  # as the command line does
    for part in options.parts or PARTS:
        for line in PARTS[part](options):
            print(line, flush=True)


if __name__ == "__main__":
    main()
