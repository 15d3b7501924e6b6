"""From a task to its source, its gold binary and its instrumented binary, each made once and kept."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from fuzzgen.build import lfs
from fuzzgen.build.builder import (
    CALIBRATION_FOLDER,
    FILLED,
    GOLD,
    INSTRUMENTED,
    build_all,
    instrumented_build_at,
    recipes_digest,
)
from fuzzgen.build.cache import digest, discard_all_but, finish, is_usable, locked, start
from fuzzgen.build.facts import load_facts
from fuzzgen.build.shared_cache import copy_or_build
from fuzzgen.build.sources import Snapshot, require_source_outside, snapshot
from fuzzgen.coverage import find_toolchain
from fuzzgen.coverage.calibration import Calibration
from fuzzgen.coverage.model import CoverageReader, Point
from fuzzgen.errors import InputError
from fuzzgen.sandbox import Mount, Sandbox
from fuzzgen.task import Task

__all__ = ["Build", "BuildRecord", "StoredBuild", "discard_other_builds", "load_build", "prepare"]

LAYOUT = 4  # raise this when what a build stores, or how its points are numbered, changes


@dataclass(frozen=True)
class StoredBuild:
    """A finished build, as files. No symlink in `source` or `tree` leads out of it, so both are safe to read."""

    key: str  # a hash of all that the build and the numbers of its points depend on, but not of where it lies
    source: Path  # a pristine snapshot of the source
    tree: Path  # where the instrumented binary was built; `Point.file` is relative to it
    revision: dict[str, str]  # which source this is, in words that hold on any machine
    toolchain: str
    gold: Path
    points: Sequence[Point]  # every line and branch that is measured
    inputs_key: str  # a hash of the source and the build settings alone
    optimization: str = field(default="", kw_only=True)  # such as "-O2", if lines are measured on optimized code


@dataclass(frozen=True)
class Build(StoredBuild):
    """A finished build that can be run and measured in a sandbox."""

    instrumented: Path
    reader: CoverageReader
    filled: Path | None  # the program again, with a pattern in every variable that it does not set


def prepare(task: Task, folder: Path, sandbox: Sandbox, say: Callable[[str], None]) -> Build:
    """The task's build, from below `folder` if it is there already. Safe to interrupt, and to call twice at once."""
    folder = folder.resolve()
    require_source_outside(task, folder)
    toolchain = find_toolchain(task, sandbox)
    with locked(folder / "build", lambda: say("waiting for another fuzzgen, which is building this task")):
        source = snapshot(task, folder, say)
        _require("program.assets", task.program.assets, source)
        _require("program.examples", task.program.examples, source)
        _require("coverage.include", _without_patterns(task.coverage.include), source)

        settings = _settings(task)
        key = digest(LAYOUT, source.digest, settings, sandbox.system, toolchain.version, recipes_digest(toolchain))
        # A binary remembers the path that it was built at, and not every sandbox can show it the same one.
        home = folder / "build" / digest(key, sandbox.locate(Mount(folder, "/")))
        instrumented = instrumented_build_at(task, home, sandbox)

        def build() -> None:
            say(f"building with {toolchain.version}")
            build_all(task, source, home, sandbox, toolchain, say)

        if not is_usable(home, say, needs_checksums=True):
            start(home)
            if sandbox.isolates:
                copy_or_build(key, home, build, say)
            else:  # the build works only at this path, so it cannot be shared
                build()
            finish(home)

    _require("program.docs", task.program.docs, source, instrumented.tree.source)
    _require("coverage.exclude", _without_patterns(task.coverage.exclude), source, instrumented.tree.source)
    reader = toolchain.reader(instrumented, say)
    optimization = load_facts(home).optimization
    if optimization:
        say(
            f"coverage is measured on optimized code ({optimization}), as the program does not build at -O0: "
            "some lines, such as those of inline functions, may not be counted"
        )
    return Build(
        key=key,
        source=source.tree,
        tree=instrumented.tree.source,
        revision=source.revision,
        toolchain=toolchain.version,
        gold=home / GOLD.name,
        points=reader.points,
        inputs_key=digest(source.digest, settings),
        optimization=optimization,
        instrumented=home / INSTRUMENTED.name,
        reader=reader,
        filled=home / FILLED.name if (home / FILLED.name).exists() else None,
    )


@dataclass(frozen=True)
class BuildRecord:
    """What `load_build` needs to find a build again without asking a compiler for its version."""

    key: str
    inputs_key: str
    folder_name: str
    toolchain: str

    @classmethod
    def of(cls, build: StoredBuild) -> Self:
        return cls(build.key, build.inputs_key, build.gold.parent.name, build.toolchain)


def load_build(task: Task, folder: Path, record: BuildRecord, say: Callable[[str], None]) -> StoredBuild | None:
    """Opens a recorded build without a sandbox. Returns None if it is damaged, or no longer below `folder`.

    The result's `inputs_key` is that of the task as it is now, so it differs from the record's if the task has changed.
    """
    folder = folder.resolve()
    home = folder / "build" / record.folder_name
    with locked(folder / "build", lambda: say("waiting for another fuzzgen, which is building this task")):
        if not is_usable(home, needs_checksums=True):
            return None
        source = snapshot(task, folder, say)
    return StoredBuild(
        key=record.key,
        source=source.tree,
        tree=INSTRUMENTED.tree(home).source,
        revision=source.revision,
        toolchain=record.toolchain,
        gold=home / GOLD.name,
        points=Calibration.load(home / CALIBRATION_FOLDER).points,
        inputs_key=digest(source.digest, _settings(task)),
        optimization=load_facts(home).optimization,
    )


def _settings(task: Task) -> tuple[object, ...]:
    """An empty `include` is left out, so that the keys which earlier releases stored stay the same."""
    included = [sorted(task.coverage.include)] if task.coverage.include else []
    return task.language, task.build.model_dump(), sorted(task.coverage.exclude), *included


def discard_other_builds(folder: Path, build: Build) -> None:
    """Frees the disk space of earlier builds and sources. The caller must know that nobody is using them."""
    with locked(folder / "build", lambda: None):
        discard_all_but(folder / "build", build.gold.parent.name)
        discard_all_but(folder / "source", build.source.parent.name)


def _without_patterns(paths: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(path for path in paths if set(path).isdisjoint("*?["))


def _require(key: str, paths: tuple[str, ...], source: Snapshot, *built: Path) -> None:
    for path in paths:
        if any(os.path.exists(tree / path) for tree in (source.tree, *built)):
            continue
        if path in source.lfs_pointers:
            raise InputError(f"{key}: {path!r} is a Git LFS pointer, not the file itself. {lfs.ADVICE}")
        raise InputError(
            f"{key}: the source has no {path!r}. Paths are relative to its root, "
            f"and may not lead out of it through a symlink; see {source.tree}"
        )
