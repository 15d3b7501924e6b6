"""Runs a trial build in the sandbox, to find which programs a command builds before a task has to name one."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from fuzzgen.build import cache, trees
from fuzzgen.build.builder import BUILD_TIMEOUT, GOLD, log_tail
from fuzzgen.build.sources import Snapshot
from fuzzgen.coverage import SYSTEM_PATH
from fuzzgen.errors import FuzzgenError
from fuzzgen.init.project import Project, RelativePath, is_inside
from fuzzgen.sandbox import BUILD_LIMITS, Command, CommandResult, Mount, Sandbox, SandboxSpec, Worker

TRIAL_LOG = "rehearsal.log"  # in the task's output folder
FEATURE_TEST_FOLDERS = frozenset({"cmakefiles", "meson-private"})  # where build systems compile their feature tests
RUN = 'exec sh -ec "$0" 2>&1'
UNOPTIMIZED = r"""
mkdir "$HOME/shims"
for name in cc gcc c++ g++; do
  path=$(command -v $name) || continue
  printf '#!/bin/sh\nexec %s "$@" -O0 -g0\n' "$path" >"$HOME/shims/$name" && chmod +x "$HOME/shims/$name"
done
PATH=$HOME/shims:$PATH
"""


class TrialFailed(FuzzgenError):
    """A trial build failed, or made no program. Its output is in TRIAL_LOG."""


@contextmanager
def trial_build(command: str, source: Snapshot, folder: Path, sandbox: Sandbox, is_large: bool) -> Iterator[Path]:
    """Runs the command on a copy of the source. Yields the built tree, which is safe to read, then removes it.

    A large project is first tried without the optimizer, which takes most of a build's time.
    """
    tree = Mount(folder / "rehearsal", "/rehearsal", writable=True)
    try:
        result = _run(UNOPTIMIZED + RUN, command, source, tree, sandbox) if is_large else None
        if result is None or result.status != 0:
            result = _run(RUN, command, source, tree, sandbox)
        output = result.stdout + result.stderr
        (folder / TRIAL_LOG).write_bytes(output)
        if result.status != 0:
            raise TrialFailed(f"the build failed:\n{log_tail(output)}")
        trees.confine(tree.source, sandbox.locate(tree))
        yield tree.source
    finally:
        cache.remove(tree.source)


def _run(script: str, command: str, source: Snapshot, tree: Mount, sandbox: Sandbox) -> CommandResult:
    cache.remove(tree.source)
    trees.copy(source.tree, trees.walk(source.tree), tree.source)
    for name, target in source.outward_links.items():
        (tree.source / name).symlink_to(target)
    trees.backdate(tree.source, GOLD.build_time.timestamp())
    with Worker(sandbox, SandboxSpec((tree,), limits=BUILD_LIMITS)) as worker:
        env = {"HOME": worker.scratch, "PATH": SYSTEM_PATH, "LANG": "C.UTF-8"}
        return worker.run(Command(["sh", "-c", script, command], sandbox.locate(tree), env, BUILD_TIMEOUT))


def built_programs(built: Project) -> list[RelativePath]:
    """Returns the compiled programs that are newer than the source, largest first."""
    made = [
        name
        for name in built.files
        if (built.root / name).stat().st_mtime > GOLD.build_time.timestamp()
        if not is_inside(name, FEATURE_TEST_FOLDERS) and _is_program(built.root / name)
    ]
    return sorted(made, key=lambda name: -built.files[name])


def _is_program(path: Path) -> bool:
    """Returns whether a file is an ELF executable.

    A shared library has the same ELF type as most executables, but names no interpreter.
    """
    with path.open("rb") as file:
        try:
            elf = ELFFile(file)
            return elf["e_type"] == "ET_EXEC" or any(elf.iter_segments("PT_INTERP"))
        except ELFError:
            return False
