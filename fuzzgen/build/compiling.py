"""Runs the task's build command in the sandbox: plain for the gold binary, instrumented, and for C and C++ filled."""

import errno
import os
import shutil
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

from fuzzgen.build import cache, executables, network, trees
from fuzzgen.build.priming import primed_cache
from fuzzgen.build.sources import Snapshot
from fuzzgen.coverage import SYSTEM_PATH, Occasion, Recipe, Site, Toolchain
from fuzzgen.errors import FuzzgenError
from fuzzgen.harness import printable
from fuzzgen.sandbox import BUILD_LIMITS, Command, Mount, Sandbox, SandboxSpec, Worker
from fuzzgen.task import Task

CALIBRATION_FOLDER = "meter"  # in a build's folder. Stored builds have this name.
BUILD_TIMEOUT = 4 * 3600
LOG_LINES, LOG_BYTES = 25, 4000
NEARLY_FULL = 1 << 30  # with more bytes free than this, it was not our disk that a build ran out of

# A later -d overrides ours, but `date` refuses to combine one with -r or -f.
DATE_SHIM = """#!/bin/sh
for word; do case $word in -r*|-ur*|--ref*|-f*|--file*) exec /bin/date "$@" ;; esac; done
exec /bin/date -d @{epoch} "$@"
"""


@dataclass(frozen=True)
class Flavour:
    """The circumstances of a build. They are fixed, so that it can be repeated."""

    name: str
    moment: datetime
    user: int
    hostname: str
    threaded: bool = True

    def tree(self, home: Path) -> Mount:
        return Mount(home / f"{self.name}-tree", f"/build-{self.name}")


# They differ in everything, down to each field of the date, so that output which depends on any of it differs too.
GOLD = Flavour("gold", datetime(2023, 3, 14, 9, 26, 53, tzinfo=UTC), 1001, "mint")
INSTRUMENTED = Flavour("instrumented", datetime(2024, 11, 27, 18, 41, 7, tzinfo=UTC), 1002, "workshop")
FILLED = replace(GOLD, name="filled")  # a program that reads what it never set finds a pattern there


def site_of(task: Task, home: Path, sandbox: Sandbox) -> Site:
    return Site(sandbox, INSTRUMENTED.tree(home), home / INSTRUMENTED.name, home / CALIBRATION_FOLDER, task.coverage)


def recipes_digest(toolchain: Toolchain) -> str:
    """A hash of all that fuzzgen adds to a build, wherever that takes place."""
    recipes = [_recipe(toolchain, flavour, "/root", "/cache", "/scratch") for flavour in (GOLD, INSTRUMENTED, FILLED)]
    return cache.digest([asdict(recipe) for recipe in recipes])


def build_all(
    task: Task, source: Snapshot, home: Path, sandbox: Sandbox, toolchain: Toolchain, say: Callable[[str], None]
) -> None:
    """Fills `home`, which is empty. Gold goes first: the others reuse its cache, and learn from it about threads."""
    gold = Job(task, source, home, sandbox, toolchain, GOLD)
    with gold.worker:
        gold.set_up()
        gold.fetch(say)
        gold.build()
        gold.deliver()
    executables.require_standalone(home / GOLD.name, sandbox)
    instrumented = replace(INSTRUMENTED, threaded=executables.may_start_threads(home / GOLD.name, sandbox))
    for flavour in (instrumented, FILLED) if toolchain.fills else (instrumented,):
        job = Job(task, source, home, sandbox, toolchain, flavour)
        with job.worker:
            job.set_up(inherit=gold.cache.source)
            try:
                job.build()
                job.deliver()
            except FuzzgenError:
                if flavour is not FILLED:
                    raise
                (home / FILLED.name).unlink(missing_ok=True)
                say(f"tests will not be checked for unset memory, as the build for that failed: see {job.log}")
        cache.remove(job.cache.source)
    site = site_of(task, home, sandbox)
    site.store.mkdir()
    toolchain.calibrate(site)
    for spent in (gold.tree, gold.cache, FILLED.tree(home)):
        cache.remove(spent.source)


def end_of_log(output: bytes) -> str:
    return printable(b"\n".join(output[-LOG_BYTES:].splitlines()[-LOG_LINES:]), keep="\n\t")


def _recipe(toolchain: Toolchain, flavour: Flavour, root: str, cache: str, scratch: str) -> Recipe:
    counters = f"{scratch}/counters"
    instrumented, filled = flavour.name == INSTRUMENTED.name, flavour is FILLED
    recipe = toolchain.recipe(Occasion(instrumented, flavour.moment, root, cache, counters, flavour.threaded, filled))
    epoch, user = int(flavour.moment.timestamp()), f"user{flavour.user}"
    env = {"HOME": scratch, "USER": user, "LOGNAME": user, "HOSTNAME": flavour.hostname, "PATH": SYSTEM_PATH}
    env |= {"LANG": "C.UTF-8", "TZ": "UTC", "SOURCE_DATE_EPOCH": str(epoch)}
    return replace(recipe, shims={"date": DATE_SHIM.format(epoch=epoch), **recipe.shims}, env={**env, **recipe.env})


class Job:
    """One build, from a copy of the source to an executable beside it."""

    def __init__(
        self, task: Task, source: Snapshot, home: Path, sandbox: Sandbox, toolchain: Toolchain, flavour: Flavour
    ) -> None:
        self.task, self.source, self.home = task, source, home
        self.sandbox, self.toolchain, self.flavour = sandbox, toolchain, flavour
        self.tree = replace(flavour.tree(home), writable=True)
        self.shims = Mount(home / f"{flavour.name}-shims", "/shims")
        self.cache = Mount(home / f"{flavour.name}-cache", "/cache", writable=True)
        self.log = home / f"{flavour.name}.log"
        self.root = sandbox.locate(self.tree)
        mounts = (self.tree, self.shims, self.cache, *toolchain.mounts)
        room = SandboxSpec(
            mounts, user=flavour.user, hostname=flavour.hostname, network=task.build.network, limits=BUILD_LIMITS
        )
        self.worker = Worker(sandbox, room)

    def set_up(self, inherit: Path | None = None) -> None:
        """Lays out the tree, the shims and the cache, as a copy of `inherit` or a primed one. Starts the worker."""
        self.copy_source()
        inherit = inherit or primed_cache(
            self.toolchain, self.sandbox, lambda cache: _recipe(self.toolchain, GOLD, "/root", cache, "/scratch")
        )
        trees.copy(inherit or self.home, trees.walk(inherit) if inherit else (), self.cache.source)
        self.shims.source.mkdir()
        self.shims.source.chmod(0o755)
        for name, script in self.recipe.shims.items():
            (self.shims.source / name).write_text(script)
            (self.shims.source / name).chmod(0o755)

    @cached_property
    def recipe(self) -> Recipe:
        recipe = _recipe(self.toolchain, self.flavour, self.root, self.sandbox.locate(self.cache), self.worker.scratch)
        return replace(recipe, env={**recipe.env, "PATH": f"{self.sandbox.locate(self.shims)}:{recipe.env['PATH']}"})

    def fetch(self, say: Callable[[str], None]) -> None:
        """A failure is only reported: the build may well do without, and is the better judge of what it lacks."""
        if script := self.toolchain.fetch(self.task.build.command, self.source.tree):
            mounts, settings = network.access(self.sandbox)
            room = replace(self.worker.room, mounts=(*self.worker.room.mounts, *mounts), network=True)
            with Worker(self.sandbox, room) as online:
                try:
                    self.run(script, {**self.recipe.env, **settings}, online)
                except FuzzgenError:
                    say(f"could not fetch the dependencies, so building without them; see {self.log}")

    @property
    def environment(self) -> dict[str, str]:
        return {**self.recipe.env, **({} if self.task.build.network else self.recipe.offline)}

    def build(self) -> None:
        self.run(self.task.build.command, self.environment)
        if self.recipe.epilogue:
            self.run(self.recipe.epilogue, self.environment)

    def run(self, script: str, env: dict[str, str], worker: Worker | None = None) -> None:
        command = Command(["sh", "-c", 'exec sh -ec "$0" 2>&1', script], self.root, env, BUILD_TIMEOUT)
        finished = (worker or self.worker).run(command)
        output = finished.stdout + finished.stderr
        with self.log.open("ab") as file:
            file.write(output)
        if finished.status == 0:
            return
        if os.strerror(errno.ENOSPC).encode() in output and shutil.disk_usage(self.home).free < NEARLY_FULL:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(self.home))
        how = "ran out of time" if finished.status is None else f"failed with status {finished.status}"
        raise FuzzgenError(
            f"the {self.flavour.name} build {how}:\n{end_of_log(output)}\nThe whole log is in {self.log}"
        )

    def deliver(self) -> None:
        executable = self.task.build.executable
        trees.confine(self.tree.source, self.root)
        executables.require_binary(self.tree.source, executable)
        if self.flavour is GOLD:
            self.run('strip -- "$EXECUTABLE"', {"PATH": SYSTEM_PATH, "EXECUTABLE": executable})
        shutil.copyfile(self.tree.source / executable, self.home / self.flavour.name).chmod(0o755)

    def copy_source(self) -> None:
        """An executable that came with the source is left behind, so that it cannot pass for the one to be built."""
        root, old = self.source.tree, self.source.tree / self.task.build.executable
        stale = os.path.isfile(old) and trees.is_compiled(old) and old.resolve()
        trees.copy(root, trees.walk(root, lambda path: path == stale), self.tree.source)
        for name, target in self.source.outward_links.items():
            (self.tree.source / name).symlink_to(target)
        trees.backdate(self.tree.source, self.flavour.moment.timestamp())
