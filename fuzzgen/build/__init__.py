"""From a task to its source, its gold binary and its instrumented binary, each made once and kept."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from fuzzgen.build.cache import digest, discard_all_but, finish, is_finished, locked, start
from fuzzgen.build.compiling import FILLED, GOLD, INSTRUMENTED, build_all, recipes_digest, site_of
from fuzzgen.build.sources import require_apart, snapshot
from fuzzgen.errors import InputError
from fuzzgen.sandbox import Mount, Sandbox
from fuzzgen.task import Task
from fuzzgen.toolchains import find_toolchain
from fuzzgen.toolchains.coverage import Meter

__all__ = ["Build", "discard_other_builds", "prepare"]

LAYOUT = 3  # raise this when what a build stores, or how its points are numbered, changes


@dataclass(frozen=True)
class Build:
    """No symlink in `source` or `tree` leads out of it, so both are safe to read."""

    key: str  # a hash of all that the build and the numbers of its points depend on, but not of where it lies
    source: Path  # a pristine snapshot of the source
    tree: Path  # where the instrumented binary was built; `Point.file` is relative to it
    revision: dict[str, str]  # which source this is, in words that hold on any machine
    toolchain: str
    gold: Path
    instrumented: Path
    meter: Meter
    filled: Path | None  # the program again, with a pattern in every variable that it does not set


def prepare(task: Task, folder: Path, sandbox: Sandbox, say: Callable[[str], None]) -> Build:
    """The task's build, from below `folder` if it is there already. Safe to interrupt, and to call twice at once."""
    folder = folder.resolve()
    require_apart(task, folder)
    toolchain = find_toolchain(task, sandbox)
    with locked(folder / "build", lambda: say("waiting for another fuzzgen, which is building this task")):
        source = snapshot(task, folder, say)
        _require("program.assets", task.program.assets, source.tree)
        _require("program.examples", task.program.examples, source.tree)

        settings = (task.language, task.build.model_dump(), sorted(task.coverage.exclude))
        key = digest(LAYOUT, source.digest, settings, sandbox.system, toolchain.version, recipes_digest(toolchain))
        # A binary remembers the path that it was built at, and not every sandbox can show it the same one.
        home = folder / "build" / digest(key, sandbox.locate(Mount(folder, "/")))
        site = site_of(task, home, sandbox)
        if not is_finished(home):
            say(f"building with {toolchain.version}")
            start(home)
            build_all(task, source, home, sandbox, toolchain, say)
            finish(home)

    _require("program.docs", task.program.docs, source.tree, site.tree.source)
    excluded = tuple(path for path in task.coverage.exclude if set(path).isdisjoint("*?["))
    _require("coverage.exclude", excluded, source.tree, site.tree.source)
    gold, instrumented, meter = home / GOLD.name, home / INSTRUMENTED.name, toolchain.meter(site, say)
    filled = home / FILLED.name if (home / FILLED.name).exists() else None
    tree, version = site.tree.source, toolchain.version
    return Build(key, source.tree, tree, source.revision, version, gold, instrumented, meter, filled)


def discard_other_builds(folder: Path, build: Build) -> None:
    """Frees the room of earlier builds and sources. The caller must know that nobody is using them."""
    with locked(folder / "build", lambda: None):
        discard_all_but(folder / "build", build.gold.parent.name)
        discard_all_but(folder / "source", build.source.parent.name)


def _require(key: str, paths: tuple[str, ...], *trees: Path) -> None:
    for path in paths:
        if not any(os.path.exists(tree / path) for tree in trees):
            raise InputError(
                f"{key}: the source has no {path!r}. Paths are relative to its root, "
                f"and may not lead out of it through a symlink; see {trees[0]}"
            )
