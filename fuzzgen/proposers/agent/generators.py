"""Draws cases from Python that a model wrote, in a room of its own with nothing of the task or the user in it."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

from fuzzgen.sandbox import Command, Sandbox, SandboxSpec, Worker
from fuzzgen.sandbox.libraries import LIBRARIES, lend
from fuzzgen.sandbox.messages import Limits

SECONDS = 20.0
LIMITS = Limits(memory=1 << 30, file_size=64 << 20, processes=64)  # a stream is a file, so this bounds output too
DISTRIBUTIONS = ("hypothesis", "sortedcontainers", "attrs")
TRACEBACK_END = 600


@dataclass(frozen=True)
class Drawn:
    lines: list[bytes]  # each different, and meant to be a case in JSON
    trouble: str  # why it ended early, if it did

    def drafts(self) -> Iterator[Any]:
        for line in self.lines:
            try:
                yield json.loads(line)
            except (ValueError, RecursionError):
                yield None


def draw(code: str, count: int, seed: int, sandbox: Sandbox) -> Drawn:
    """What it made before it failed, looped or flooded still counts."""
    if not sandbox.isolates:
        return Drawn([], f"generators are not run under --sandbox {sandbox.name}: use try_cases")
    runner = (files(__package__) / "drawing.py").read_text()
    mounts = tuple(lend(*DISTRIBUTIONS)) if sandbox.uses_host else ()  # an image has its own
    with Worker(sandbox, SandboxSpec(mounts, limits=LIMITS)) as worker:
        env = {"HOME": worker.scratch, "PYTHONPATH": LIBRARIES, "PYTHONUTF8": "1", "PYTHONHASHSEED": "0"}
        argv = [sandbox.python, "-sBc", runner, code, str(count), str(seed)]
        finished = worker.run(Command(argv, worker.scratch, env, SECONDS))
    *whole, _ = finished.stdout.split(b"\n", count)
    return Drawn(list(dict.fromkeys(whole)), _trouble(finished.status, finished.stderr))


def _trouble(status: int | None, stderr: bytes) -> str:
    if status is None:
        return f"it was stopped after {SECONDS:.0f} seconds"
    if status == 0:
        return ""
    end = stderr[-20_000:].decode(errors="replace")
    if "File too large" in end or len(stderr) >= LIMITS.file_size:
        return f"it was stopped after writing {LIMITS.file_size >> 20} MiB"
    own_lines = re.findall(r'File "generator", (line \d+)', end)
    last_words = re.split(r"\n(?:  .*\n)+", end.partition("\nFalsifying")[0])[-1].strip()[:TRACEBACK_END]
    return f"it failed{f' at {own_lines[-1]}' if own_lines else ''}: {last_words or f'status {status}'}"
