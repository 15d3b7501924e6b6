"""Runs a toolchain's tools. They read files that a fuzzed program wrote, so they run in the sandbox too."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Self

from fuzzgen.harness import empty
from fuzzgen.sandbox import BUILD_LIMITS, Command, CommandResult, Mount, Sandbox, SandboxSpec, Worker

DEMANGLE_BATCH_SIZE = 200  # keeps a command line of mangled names within the system's limit


class ToolRunner:
    """A worker, with a folder for its input files. It stops when it is closed or garbage-collected. Not thread-safe."""

    def __init__(self, sandbox: Sandbox, mounts: Sequence[Mount] = ()) -> None:
        self._folder = Mount(Path(tempfile.mkdtemp(prefix="fuzzgen-tools-")), "/inputs")
        self._folder.source.chmod(0o755)
        self._worker = Worker(sandbox, SandboxSpec((*mounts, self._folder), limits=BUILD_LIMITS))
        self.close = weakref.finalize(self, _clean_up, self._worker, self._folder.source)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def run(self, script: str, *args: str, files: Mapping[str, bytes] | None = None) -> CommandResult:
        """Runs a shell script in a read-only folder that holds just `files`. It may write to $SCRATCH."""
        empty(os.fsencode(self._folder.source))
        for name, data in (files or {}).items():
            (self._folder.source / name).write_bytes(data)
            (self._folder.source / name).chmod(0o644)
        env = {"PATH": "/usr/local/bin:/usr/bin:/bin", "SCRATCH": self._worker.scratch}
        folder = self._worker.sandbox.locate(self._folder)
        return self._worker.run(Command(["sh", "-ec", script, "sh", *args], folder, env))


def _clean_up(worker: Worker, folder: Path) -> None:
    worker.close()
    shutil.rmtree(folder, ignore_errors=True)


def script_output(sandbox: Sandbox, script: str, *args: str, mounts: Sequence[Mount] = ()) -> str:
    """Runs a shell script in the sandbox, and returns its stdout whether or not it succeeds."""
    with Worker(sandbox, SandboxSpec(tuple(mounts))) as worker:
        return worker.run(Command(["sh", "-c", script, "sh", *args])).stdout.decode(errors="replace")


def demangle(sandbox: Sandbox, names: Collection[str]) -> dict[str, str]:
    """Maps each C, C++ or Rust function name to its demangled form."""
    plain = {name: name for name in names}
    mangled = sorted(name for name in plain if name.startswith(("_Z", "_R")))
    with Worker(sandbox, SandboxSpec()) as worker:
        for start in range(0, len(mangled), DEMANGLE_BATCH_SIZE):
            batch = mangled[start : start + DEMANGLE_BATCH_SIZE]
            output = worker.run(Command(["c++filt", "--no-verbose", *batch])).stdout.decode(errors="replace")
            plain.update(zip(batch, output.splitlines(), strict=False))
    return plain
