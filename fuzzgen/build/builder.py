"""Runs the task's build command in the sandbox for each variant: gold, instrumented and, for C and C++, filled."""

import errno
import os
import shlex
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

from fuzzgen.build import cache, executables, git_answers, link_in, network, trees
from fuzzgen.build.facts import BuildFacts, save_facts
from fuzzgen.build.prewarmed_cache import prewarmed_cache
from fuzzgen.build.sources import Snapshot
from fuzzgen.coverage import SYSTEM_PATH, BuildContext, InstrumentedBuild, Recipe, Toolchain
from fuzzgen.coverage.shims import OPTIMIZATION_VARIABLE
from fuzzgen.coverage.tool_runner import script_output
from fuzzgen.errors import FuzzgenError
from fuzzgen.harness import printable
from fuzzgen.sandbox import BUILD_LIMITS, Command, Mount, Sandbox, SandboxSpec, Worker
from fuzzgen.task import Task

CALIBRATION_FOLDER = "meter"  # in a build's folder. Stored builds have this name.
BUILD_TIMEOUT = 4 * 3600
LOG_LINES = 25
LOG_BYTES = 4000
LOW_DISK_BYTES = 1 << 30  # with more bytes free than this, a build's ENOSPC did not come from the output disk
LINK_IN = Path(link_in.__file__)
GIT_ANSWERS = "git-answers"  # in the gold build's cache
# For C and C++ that builds as gold but not at -O0, in the order of trying. Counters make a function larger, hence the
# limits on inlining. gcc's first choice keeps the lines of -O0: before it places the counters, it only inlines the
# functions that are declared inline.
OPTIMIZATIONS = {
    "gcc": (
        "-O2 --param=max-inline-insns-single=400 -fdisable-tree-early_optimizations "
        "-fno-inline-functions -fno-inline-small-functions",
        "-O2 --param=max-inline-insns-single=400",
    ),
    "clang": ("-O2 -mllvm -inlinehint-threshold=2000",),
}

# A later -d overrides ours, but `date` refuses to combine one with -r or -f.
DATE_SHIM = """#!/bin/sh
for word; do case $word in -r*|-ur*|--ref*|-f*|--file*) exec /bin/date "$@" ;; esac; done
exec /bin/date -d @{epoch} "$@"
"""


class BuildFailed(FuzzgenError):
    """The build command failed, or ran out of time."""

    def __init__(self, message: str, log: Path, timed_out: bool = False) -> None:
        super().__init__(message)
        self.log = log  # its whole output
        self.timed_out = timed_out

    def __reduce__(self) -> tuple[type[FuzzgenError], tuple[str]]:
        """Another process gets a plain error, which it can rebuild from the message alone."""
        return FuzzgenError, (str(self),)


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
    return cache.digest([asdict(recipe) for recipe in recipes], LINK_IN.read_text(), OPTIMIZATIONS)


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
        gold.record_git_answers(say)
        gold.build(say)
        gold.install()
    executables.require_standalone(home / GOLD.name, sandbox, gold.log)
    facts = gold.facts()
    instrumented = replace(INSTRUMENTED, threaded=executables.may_start_threads(home / GOLD.name, sandbox))
    optimization = ""
    for variant in (instrumented, FILLED) if toolchain.supports_auto_init else (instrumented,):
        job = BuildJob(task, gold.source, home, sandbox, toolchain, variant)
        job.optimization = optimization
        with job.worker:
            job.set_up(base_cache=gold.cache.source)
            try:
                job.build(say)
                job.install()
                optimization = job.optimization
            except FuzzgenError:
                if variant is not FILLED:
                    raise
                (home / FILLED.name).unlink(missing_ok=True)
                say(f"tests will not be checked for unset memory, as the build for that failed: see {job.log}")
        cache.remove(job.cache.source)
    if task.build.compiler == "gcc":  # clang places its counters before it optimizes
        facts = replace(facts, optimization=optimization.partition(" ")[0])
    save_facts(facts, home)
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
    env |= {"GIT_CEILING_DIRECTORIES": os.path.dirname(root), "GIT_TERMINAL_PROMPT": "0"}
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
        self.optimization = ""  # flags that override the shims' -O0
        self._is_c = task.language in ("c", "cpp")
        self._linker_folder = f"linker-{variant.name}"  # in the cache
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
        for name, script in {**self.recipe.shims, LINK_IN.name: LINK_IN.read_text()}.items():
            self._write_shim(name, script)

    def record_git_answers(self, say: Callable[[str], None]) -> None:
        if not self.source.commit:
            return
        git = script_output(self.sandbox, git_answers.FIND_GIT).strip()
        if git:
            folder = f"{self.sandbox.locate(self.cache)}/{GIT_ANSWERS}"
            self._write_shim("git", git_answers.recording_shim(git, self.root, folder))
        else:
            say('the build may take its version from git, which the sandbox lacks: add "git" to build.packages')

    def facts(self) -> BuildFacts:
        """Returns what the finished gold build has shown."""
        folder = self.cache.source / GIT_ANSWERS
        answers = []
        if self.source.commit and folder.is_dir() and not folder.is_symlink():
            trees.confine(folder)
            answers = git_answers.read_answers(folder, self.root)
        return BuildFacts(
            has_shared_libraries=os.path.exists(self.cache.source / self._linker_folder / link_in.LIBRARIES),
            commit=self.source.commit,
            git_answers=tuple(answers),
        )

    def _write_shim(self, name: str, script: str) -> None:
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
        env = {**self.recipe.env, **({} if self.task.build.network else self.recipe.offline)}
        if self.optimization:
            env[OPTIMIZATION_VARIABLE] = self.optimization
        if self.source.commit and "GOFLAGS" in env:
            env["GOFLAGS"] += " -buildvcs=auto"
        return env

    @property
    def script(self) -> str:
        """The build command. For C and C++, the project's own shared libraries get linked into its executables."""
        command = f"sh -ec {shlex.quote(self.task.build.command)}"
        if not self._is_c:
            return command
        folder = f"{self.sandbox.locate(self.cache)}/{self._linker_folder}"
        install = [self.sandbox.python, "-IS", f"{self.sandbox.locate(self.shims)}/{LINK_IN.name}", "install", folder]
        return f"{shlex.join(install)}\nCOMPILER_PATH={shlex.quote(folder)} {command}"

    def build(self, say: Callable[[str], None]) -> None:
        """Runs the build command. If what fuzzgen adds may have made it fail, tries again in a new tree."""
        if self.recipe.prologue:
            self.run(self.recipe.prologue, self.environment)
        try:
            self.run(self.script, self.environment)
        except BuildFailed as failure:
            if failure.timed_out:
                raise
            if self.variant is GOLD and self.source.commit:
                self._build_without_git(say)
            elif self.variant.name == INSTRUMENTED.name and self._is_c:
                self._build_optimized(failure, say)
            else:
                raise
        if self.recipe.epilogue:
            self.run(self.recipe.epilogue, self.environment)

    def _build_without_git(self, say: Callable[[str], None]) -> None:
        """Some builds take .git as a reason to download or regenerate files."""
        self.source = replace(self.source, commit="")
        self.reset_tree()
        self.run(self.script, self.environment)
        say(f"the build works only without .git, so the program's version may not be the usual one; see {self.log}")

    def _build_optimized(self, failure: BuildFailed, say: Callable[[str], None]) -> None:
        say("the instrumented build failed at -O0, so trying it with optimization")
        for flags in OPTIMIZATIONS[self.task.build.compiler]:
            self.optimization = flags
            self.reset_tree()
            with suppress(BuildFailed):
                self.run(self.script, self.environment)
                return
        advice = (
            "The gold build worked. This one differs in the coverage flags and the -O0 that fuzzgen adds "
            "after the command's own, and it fails at -O2 too. Try the other build.compiler, or turn off -Werror"
        )
        raise BuildFailed(f"{failure}\n{advice}", self.log)

    def reset_tree(self) -> None:
        self.worker.close()
        cache.remove(self.tree.source)
        self.copy_source()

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
        reason = "ran out of time" if result.status is None else f"failed with status {result.status}"
        message = f"the {self.variant.name} build {reason}:\n{log_tail(output)}\nThe whole log is in {self.log}"
        raise BuildFailed(message, self.log, timed_out=result.status is None)

    def install(self) -> None:
        """Checks the built executable, strips it if it is the gold one, and copies it out of the tree."""
        trees.confine(self.tree.source, self.root)
        self.source.remove_extras(self.tree.source)
        executable = executables.find_binary(self.tree.source, self.task.build.executable)
        if self.variant is GOLD:
            self.run('strip -- "$EXECUTABLE"', {"PATH": SYSTEM_PATH, "EXECUTABLE": executable})
        shutil.copyfile(self.tree.source / executable, self.home / self.variant.name).chmod(0o755)

    def copy_source(self) -> None:
        """Copies the source without any prebuilt executable, which could be mistaken for the build's output."""
        prebuilt = self.source.tree / self.task.build.executable
        stale = os.path.isfile(prebuilt) and trees.is_compiled(prebuilt) and prebuilt.resolve()
        self.source.copy_for_build(self.tree.source, lambda path: path == stale)
        trees.backdate(self.tree.source, self.variant.build_time.timestamp())
