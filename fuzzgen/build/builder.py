"""Runs the task's build command in the sandbox for each variant: gold, instrumented and, for C and C++, filled."""

import errno
import os
import shutil
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

from fuzzgen.build import cache, executables, network, trees
from fuzzgen.build.prewarmed_cache import prewarmed_cache
from fuzzgen.build.sources import Snapshot
from fuzzgen.coverage import SYSTEM_PATH, BuildContext, InstrumentedBuild, Recipe, Toolchain
from fuzzgen.errors import FuzzgenError
from fuzzgen.harness import printable
from fuzzgen.sandbox import BUILD_LIMITS, Command, Mount, Sandbox, SandboxSpec, Worker
from fuzzgen.task import Task

CALIBRATION_FOLDER = "meter"  # in a build's folder. Stored builds have this name.
BUILD_TIMEOUT = 4 * 3600
LOG_LINES = 25
LOG_BYTES = 4000
LOW_DISK_BYTES = 1 << 30  # with more bytes free than this, a build's ENOSPC did not come from the output disk

# A later -d overrides ours, but `date` refuses to combine one with -r or -f.
DATE_SHIM = """#!/bin/sh
for word; do case $word in -r*|-ur*|--ref*|-f*|--file*) exec /bin/date "$@" ;; esac; done
exec /bin/date -d @{epoch} "$@"
"""


@dataclass(frozen=True)
class BuildVariant:
    """One kind of build, with the date, user and host name that it sees. These are fixed, so it is reproducible."""

    name: str
    build_time: datetime
    user: int
    hostname: str
    threaded: bool = True

    def tree(self, home: Path) -> Mount:
        return Mount(home / f"{self.name}-tree", f"/build-{self.name}")


# The two differ in every field, even of the date, so that output which depends on any of them differs too.
GOLD = BuildVariant("gold", datetime(2023, 3, 14, 9, 26, 53, tzinfo=UTC), 1001, "mint")
INSTRUMENTED = BuildVariant("instrumented", datetime(2024, 11, 27, 18, 41, 7, tzinfo=UTC), 1002, "workshop")
FILLED = replace(GOLD, name="filled")  # fills uninitialized variables with a pattern


def instrumented_build_at(task: Task, home: Path, sandbox: Sandbox) -> InstrumentedBuild:
    return InstrumentedBuild(
        sandbox=sandbox,
        tree=INSTRUMENTED.tree(home),
        executable=home / INSTRUMENTED.name,
        store=home / CALIBRATION_FOLDER,
        coverage=task.coverage,
    )


def recipes_digest(toolchain: Toolchain) -> str:
    """Returns a hash of everything that fuzzgen adds to a build, independent of the build's paths."""
    recipes = [_recipe(toolchain, variant, "/root", "/cache", "/scratch") for variant in (GOLD, INSTRUMENTED, FILLED)]
    return cache.digest([asdict(recipe) for recipe in recipes])


def build_all(
    task: Task, source: Snapshot, home: Path, sandbox: Sandbox, toolchain: Toolchain, say: Callable[[str], None]
) -> None:
    """Builds every variant in the empty folder `home`, and calibrates the coverage reader.

    Gold is built first: the others reuse its cache, and it shows whether the program may start threads.
    """
    gold = BuildJob(task, source, home, sandbox, toolchain, GOLD)
    with gold.worker:
        gold.set_up()
        gold.fetch(say)
        gold.build()
        gold.install()
    executables.require_standalone(home / GOLD.name, sandbox)
    instrumented = replace(INSTRUMENTED, threaded=executables.may_start_threads(home / GOLD.name, sandbox))
    for variant in (instrumented, FILLED) if toolchain.supports_auto_init else (instrumented,):
        job = BuildJob(task, source, home, sandbox, toolchain, variant)
        with job.worker:
            job.set_up(base_cache=gold.cache.source)
            try:
                job.build()
                job.install()
            except FuzzgenError:
                if variant is not FILLED:
                    raise
                (home / FILLED.name).unlink(missing_ok=True)
                say(f"tests will not be checked for unset memory, as the build for that failed: see {job.log}")
        cache.remove(job.cache.source)
    instrumented_build = instrumented_build_at(task, home, sandbox)
    instrumented_build.store.mkdir()
    toolchain.calibrate(instrumented_build)
    for temporary in (gold.tree, gold.cache, FILLED.tree(home)):
        cache.remove(temporary.source)


def log_tail(output: bytes) -> str:
    """Returns the last lines of a build's output, made safe to print."""
    return printable(b"\n".join(output[-LOG_BYTES:].splitlines()[-LOG_LINES:]), keep="\n\t")


def _recipe(toolchain: Toolchain, variant: BuildVariant, root: str, cache: str, scratch: str) -> Recipe:
    context = BuildContext(
        instrumented=variant.name == INSTRUMENTED.name,
        build_time=variant.build_time,
        root=root,
        cache=cache,
        counters=f"{scratch}/counters",
        threaded=variant.threaded,
        filled=variant is FILLED,
    )
    recipe = toolchain.recipe(context)
    epoch = int(variant.build_time.timestamp())
    user = f"user{variant.user}"
    env = {"HOME": scratch, "USER": user, "LOGNAME": user, "HOSTNAME": variant.hostname, "PATH": SYSTEM_PATH}
    env |= {"LANG": "C.UTF-8", "TZ": "UTC", "SOURCE_DATE_EPOCH": str(epoch)}
    return replace(recipe, shims={"date": DATE_SHIM.format(epoch=epoch), **recipe.shims}, env={**env, **recipe.env})


class BuildJob:
    """Builds one variant in a copy of the source, and installs its executable in the build's folder."""

    def __init__(
        self, task: Task, source: Snapshot, home: Path, sandbox: Sandbox, toolchain: Toolchain, variant: BuildVariant
    ) -> None:
        self.task = task
        self.source = source
        self.home = home
        self.sandbox = sandbox
        self.toolchain = toolchain
        self.variant = variant
        self.tree = replace(variant.tree(home), writable=True)
        self.shims = Mount(home / f"{variant.name}-shims", "/shims")
        self.cache = Mount(home / f"{variant.name}-cache", "/cache", writable=True)
        self.log = home / f"{variant.name}.log"
        self.root = sandbox.locate(self.tree)
        mounts = (self.tree, self.shims, self.cache, *toolchain.mounts)
        spec = SandboxSpec(
            mounts, user=variant.user, hostname=variant.hostname, network=task.build.network, limits=BUILD_LIMITS
        )
        self.worker = Worker(sandbox, spec)

    def set_up(self, base_cache: Path | None = None) -> None:
        """Creates the source tree, the shims and the compiler cache, and starts the worker.

        The cache is a copy of `base_cache`, or else of the prewarmed cache.
        """
        self.copy_source()
        base_cache = base_cache or prewarmed_cache(
            self.toolchain, self.sandbox, lambda cache: _recipe(self.toolchain, GOLD, "/root", cache, "/scratch")
        )
        trees.copy(base_cache or self.home, trees.walk(base_cache) if base_cache else (), self.cache.source)
        self.shims.source.mkdir()
        self.shims.source.chmod(0o755)
        for name, script in self.recipe.shims.items():
            (self.shims.source / name).write_text(script)
            (self.shims.source / name).chmod(0o755)

    @cached_property
    def recipe(self) -> Recipe:
        recipe = _recipe(self.toolchain, self.variant, self.root, self.sandbox.locate(self.cache), self.worker.scratch)
        return replace(recipe, env={**recipe.env, "PATH": f"{self.sandbox.locate(self.shims)}:{recipe.env['PATH']}"})

    def fetch(self, say: Callable[[str], None]) -> None:
        """Downloads the dependencies.

        A failure is only reported: the build may not need them, and gives the better error if it does.
        """
        if script := self.toolchain.fetch(self.task.build.command, self.source.tree):
            mounts, settings = network.access(self.sandbox)
            spec = replace(self.worker.spec, mounts=(*self.worker.spec.mounts, *mounts), network=True)
            with Worker(self.sandbox, spec) as online_worker:
                try:
                    self.run(script, {**self.recipe.env, **settings}, online_worker)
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
        result = (worker or self.worker).run(command)
        output = result.stdout + result.stderr
        with self.log.open("ab") as file:
            file.write(output)
        if result.status == 0:
            return
        if os.strerror(errno.ENOSPC).encode() in output and shutil.disk_usage(self.home).free < LOW_DISK_BYTES:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(self.home))
        failure = "ran out of time" if result.status is None else f"failed with status {result.status}"
        raise FuzzgenError(
            f"the {self.variant.name} build {failure}:\n{log_tail(output)}\nThe whole log is in {self.log}"
        )

    def install(self) -> None:
        """Checks the built executable, strips it if it is the gold one, and copies it out of the tree."""
        executable = self.task.build.executable
        trees.confine(self.tree.source, self.root)
        executables.require_binary(self.tree.source, executable)
        if self.variant is GOLD:
            self.run('strip -- "$EXECUTABLE"', {"PATH": SYSTEM_PATH, "EXECUTABLE": executable})
        shutil.copyfile(self.tree.source / executable, self.home / self.variant.name).chmod(0o755)

    def copy_source(self) -> None:
        """Copies the source without any prebuilt executable, which could be mistaken for the build's output."""
        root = self.source.tree
        prebuilt = self.source.tree / self.task.build.executable
        stale = os.path.isfile(prebuilt) and trees.is_compiled(prebuilt) and prebuilt.resolve()
        trees.copy(root, trees.walk(root, lambda path: path == stale), self.tree.source)
        for name, target in self.source.outward_links.items():
            (self.tree.source / name).symlink_to(target)
        trees.backdate(self.tree.source, self.variant.build_time.timestamp())
