"""Runs a case generator that a model wrote, in a separate sandbox that holds no files of the task or the user."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

from fuzzgen.sandbox import Command, Sandbox, SandboxSpec, Worker
from fuzzgen.sandbox.libraries import LIBRARIES, library_mounts
from fuzzgen.sandbox.messages import Limits

SECONDS = 20.0
# Streams are files, so this also limits output.
LIMITS = Limits(memory=1 << 30, file_size=64 << 20, processes=64)
DISTRIBUTIONS = ("hypothesis", "sortedcontainers", "attrs")
MAX_ERROR_CHARS = 600


@dataclass(frozen=True)
class GeneratorOutput:
    lines: list[bytes]  # distinct lines, each of which should be a case in JSON
    error: str  # why the generator stopped early, or "" if it did not

    def drafts(self) -> Iterator[Any]:
        for line in self.lines:
            try:
                yield json.loads(line)
            except (ValueError, RecursionError):
                yield None


def run_generator(code: str, count: int, seed: int, sandbox: Sandbox) -> GeneratorOutput:
    """Runs the generator. Cases that it produced before it failed or hit a limit are still returned."""
    if not sandbox.isolates:
        return GeneratorOutput([], f"generators are not run under --sandbox {sandbox.name}: use try_cases")
    runner = (files(__package__) / "generator_runner.py").read_text()
    mounts = tuple(library_mounts(*DISTRIBUTIONS)) if sandbox.uses_host else ()  # an image has its own copies
    with Worker(sandbox, SandboxSpec(mounts, limits=LIMITS)) as worker:
        env = {"HOME": worker.scratch, "PYTHONPATH": LIBRARIES, "PYTHONUTF8": "1", "PYTHONHASHSEED": "0"}
        argv = [sandbox.python, "-sBc", runner, code, str(count), str(seed)]
        finished = worker.run(Command(argv, worker.scratch, env, SECONDS))
    *complete_lines, _ = finished.stdout.split(b"\n", count)
    return GeneratorOutput(list(dict.fromkeys(complete_lines)), _describe_error(finished.status, finished.stderr))


def _describe_error(status: int | None, stderr: bytes) -> str:
    if status is None:
        return f"it was stopped after {SECONDS:.0f} seconds"
    if status == 0:
        return ""
    tail = stderr[-20_000:].decode(errors="replace")
    if "File too large" in tail or len(stderr) >= LIMITS.file_size:
        return f"it was stopped after writing {LIMITS.file_size >> 20} MiB"
    generator_lines = re.findall(r'File "generator", (line \d+)', tail)
    message = re.split(r"\n(?:  .*\n)+", tail.partition("\nFalsifying")[0])[-1].strip()[:MAX_ERROR_CHARS]
    location = f" at {generator_lines[-1]}" if generator_lines else ""
    detail = message or f"status {status}"
    return f"it failed{location}: {detail}"
