"""Measurements of speed, memory and coverage, which tests are too noisy for."""

import json
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

TASKS = Path(__file__).parent.parent / "instrumented_builds"
FUZZGEN = [sys.executable, "-m", "fuzzgen"]


def timed_json(command: Sequence[object]) -> tuple[dict[str, Any], float]:
    """What a command printed as JSON, and its wall time."""
    started = time.perf_counter()
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout), time.perf_counter() - started
