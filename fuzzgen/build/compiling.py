"""Runs the task's build command twice in the sandbox: plain for the gold binary, and instrumented."""

import errno
import os
import shutil
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from fuzzgen.build import cache, executables, trees
from fuzzgen.build.sources import Snapshot
from fuzzgen.errors import FuzzgenError
from fuzzgen.mismatch import printable
from fuzzgen.sandbox import BUILD_LIMITS, Command, Mount, Room, Sandbox, Worker
from fuzzgen.task import Task
from fuzzgen.toolchains import Recipe, Site, Toolchain

BUILD_TIMEOUT = 4 * 3600
LOG_LINES, LOG_BYTES = 25, 4000
SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"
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

    def tree(self, home: Path) -> Mount:
        return Mount(home / f"{self.name}-tree", f"/build-{self.name}")


# They differ in everything, down to each field of the date, so that output which depends on any of it differs too.
GOLD = Flavour("gold", datetime(2023, 3, 14, 9, 26, 53, tzinfo=UTC), 1001, "mint")
INSTRUMENTED = Flavour("instrumented", datetime(2024, 11, 27, 18, 41, 7, tzinfo=UTC), 1002, "workshop")


def site_of(task: Task, home: Path, sandbox: Sandbox) -> Site:
    return Site(sandbox, INSTRUMENTED.tree(home), home / INSTRUMENTED.name, home / "meter", task.coverage)


def recipes_digest(toolchain: Toolchain) -> str:
    """A hash of all that fuzzgen adds to a build, wherever that takes place."""
    return cache.digest([asdict(_recipe(toolchain, flavour, "/root", "/scratch")) for flavour in (GOLD, INSTRUMENTED)])


def build_both(
    task: Task, source: Snapshot, home: Path, sandbox: Sandbox, toolchain: Toolchain, say: Callable[[str], None]
) -> None:
    """Fills `home`, which is empty. The optimiser makes gold the slower build, so it goes on beside all the rest."""
    gold, instrumented = (_Job(task, source, home, sandbox, toolchain, flavour) for flavour in (GOLD, INSTRUMENTED))
    with ThreadPoolExecutor(1) as pool, gold.worker, instrumented.worker:  # closing a worker ends its build
        plain = pool.submit(gold.run, task.build.command, gold.set_up())
        try:
            instrumented.run(task.build.command, instrumented.set_up())
        except FuzzgenError:
            plain.result()  # if both fail, the plain build's log is the one that the user will recognise
            raise
        instrumented.deliver()
        site = site_of(task, home, sandbox)
        site.store.mkdir()
        toolchain.calibrate(site, say)
        plain.result()
        gold.deliver()
    cache.remove(gold.tree.source)


def _recipe(toolchain: Toolchain, flavour: Flavour, root: str, scratch: str) -> Recipe:
    recipe = toolchain.recipe(flavour is INSTRUMENTED, root, flavour.moment, f"{scratch}/counters")
    epoch, user = int(flavour.moment.timestamp()), f"user{flavour.user}"
    env = {"HOME": scratch, "USER": user, "LOGNAME": user, "HOSTNAME": flavour.hostname, "PATH": SYSTEM_PATH}
    env |= {"LANG": "C.UTF-8", "TZ": "UTC", "SOURCE_DATE_EPOCH": str(epoch)}
    return replace(recipe, shims={"date": DATE_SHIM.format(epoch=epoch), **recipe.shims}, env={**env, **recipe.env})


class _Job:
    """One of the two builds, from a copy of the source to an executable beside it."""

    def __init__(
        self, task: Task, source: Snapshot, home: Path, sandbox: Sandbox, toolchain: Toolchain, flavour: Flavour
    ) -> None:
        self.task, self.source, self.home = task, source, home
        self.sandbox, self.toolchain, self.flavour = sandbox, toolchain, flavour
        self.tree = replace(flavour.tree(home), writable=True)
        self.shims = Mount(home / f"{flavour.name}-shims", "/shims")
        self.root = sandbox.locate(self.tree)
        mounts = (self.tree, self.shims, *toolchain.mounts)
        room = Room(
            mounts, user=flavour.user, hostname=flavour.hostname, network=task.build.network, limits=BUILD_LIMITS
        )
        self.worker = Worker(sandbox, room)

    def set_up(self) -> dict[str, str]:
        """Lays out the tree and the shims, starts the worker, and returns the build's environment."""
        self._copy_source()
        self.shims.source.mkdir()
        self.shims.source.chmod(0o755)
        recipe = _recipe(self.toolchain, self.flavour, self.root, self.worker.scratch)
        for name, script in recipe.shims.items():
            (self.shims.source / name).write_text(script)
            (self.shims.source / name).chmod(0o755)
        env = {**recipe.env, "PATH": f"{self.sandbox.locate(self.shims)}:{recipe.env['PATH']}"}
        if recipe.fetch:
            with Worker(self.sandbox, replace(self.worker.room, network=True)) as online:
                self.run(recipe.fetch, env, online)
        return env

    def run(self, script: str, env: dict[str, str], worker: Worker | None = None) -> None:
        command = Command(["sh", "-c", 'exec sh -ec "$0" 2>&1', script], self.root, env, BUILD_TIMEOUT)
        finished = (worker or self.worker).run(command)
        output, log = finished.stdout + finished.stderr, self.home / f"{self.flavour.name}.log"
        with log.open("ab") as file:
            file.write(output)
        if finished.status == 0:
            return
        if os.strerror(errno.ENOSPC).encode() in output and shutil.disk_usage(self.home).free < NEARLY_FULL:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(self.home))
        how = "ran out of time" if finished.status is None else f"failed with status {finished.status}"
        end = printable(b"\n".join(output[-LOG_BYTES:].splitlines()[-LOG_LINES:]), keep="\n\t")
        raise FuzzgenError(f"the {self.flavour.name} build {how}:\n{end}\nThe whole log is in {log}")

    def deliver(self) -> None:
        executable = self.task.build.executable
        trees.confine(self.tree.source, self.root)
        executables.require_binary(self.tree.source, executable)
        if self.flavour is GOLD:
            self.run('strip -- "$EXECUTABLE"', {"PATH": SYSTEM_PATH, "EXECUTABLE": executable})
        executables.take(self.tree.source / executable, self.home / self.flavour.name, self.sandbox)

    def _copy_source(self) -> None:
        """An executable that came with the source is left behind, so that it cannot pass for the one to be built."""
        root, old = self.source.tree, self.source.tree / self.task.build.executable
        stale = os.path.isfile(old) and trees.is_compiled(old) and old.resolve()
        trees.copy(root, trees.walk(root, lambda path: path == stale), self.tree.source)
        for name, target in self.source.outward_links.items():
            (self.tree.source / name).symlink_to(target)
        trees.backdate(self.tree.source, self.flavour.moment.timestamp())
