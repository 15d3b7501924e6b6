"""Measurements of speed, memory and coverage, which tests are too noisy for."""

import json
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parent.parent
TASKS = ROOT / "instrumented_builds"
FUZZGEN = [sys.executable, "-m", "fuzzgen"]


@dataclass
class Table:
    """What one part has measured. `raw` has the figures behind the rows, for the raw result."""

    headings: Sequence[str]
    rows: list[Sequence[object]] = field(default_factory=list)
    raw: dict[str, Any] = field(default_factory=dict)

    def markdown(self) -> str:
        lines = [f"| {' | '.join(map(str, row))} |" for row in (self.headings, *self.rows)]
        return "\n".join([lines[0], "|---" * len(self.headings) + "|", *lines[1:]])


def timed_json(command: Sequence[object]) -> tuple[dict[str, Any], float]:
    """What a command printed as JSON, and its wall time."""
    started = time.perf_counter()
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout), time.perf_counter() - started
