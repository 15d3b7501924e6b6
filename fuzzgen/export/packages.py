"""Works out the Debian packages that a cleanroom needs, from the gold binary and from a traced build of it."""

import json
import os
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from fuzzgen.build.archives import scratch_folder
from fuzzgen.build.builder import BUILD_TIMEOUT, GOLD, BuildJob, log_tail
from fuzzgen.build.cache import locked
from fuzzgen.build.sources import snapshot
from fuzzgen.coverage import find_toolchain
from fuzzgen.errors import FuzzgenError
from fuzzgen.export.dpkg import DATABASE, PackageDatabase
from fuzzgen.export.host_files import unpackaged_files
from fuzzgen.harness import Files, printable
from fuzzgen.sandbox import Command, Mount, SandboxSpec, SystemRequirements, Worker
from fuzzgen.target import FuzzTarget

MAX_SHOWN = 5
# With -D, strace is not the build's parent, so a server that the build leaves running is not waited for.
STRACE = ("strace", "-D", "-f", "--seccomp-bpf", "-qq", "-y", "-z", "--signal=none", "--trace=execve,?open,openat")
# What the Dockerfile installs for each compiler, unless the base has that compiler already.
COMPILER_PACKAGES = {"clang": ("clang",), "rust": ("cargo",), "go": ("golang-go",)}
C_PACKAGES = ("gcc", "g++", "make")
# Tools read every such file that is installed, whether the build needs it or not.
_ALWAYS_READ = re.compile(r"/bfd-plugins/|/LLVMgold[^/]*$|\.pth$|^/usr/(lib|share)/locale/")
_INSTALLED_BY_HAND = re.compile(r"/usr/local/(s?bin|include|lib)/")


@dataclass(frozen=True)
class Packages:
    run: list[str]  # hold the gold binary's libraries, and the files and programs that tests rely on
    build: list[str]  # hold what the build used, beyond the compilers and the base system
    unpackaged: Files = field(default_factory=dict)  # what tests rely on and no package holds, by name below /


def needed_packages(
    target: FuzzTarget, folder: Path, say: Callable[[str], None], used: Collection[str] = ()
) -> Packages:
    """Builds the gold binary again, from the source below the task's output `folder`. Warns of what it cannot find.

    `used` are the paths that tests use, beside those in `program.reads`.
    """
    sandbox = target.sandbox
    if sandbox.uses_host and not DATABASE.is_dir():
        say("warning: this system has no dpkg, so the cleanroom gets only the packages in build.packages")
        return Packages([], [])
    with locked(folder / "build", lambda: say("waiting for another fuzzgen, which is building this task")):
        source = snapshot(target.task, folder.resolve(), say)
    with scratch_folder() as scratch:
        job = BuildJob(target.task, source, scratch, sandbox, find_toolchain(target.task, sandbox), GOLD)
        trace = f"{sandbox.locate(job.cache)}/fuzzgen.trace"
        _trace_build(job, trace, say)
        gold = Mount(target.build.gold, "/program/executable")
        mounts = [gold, replace(job.tree, writable=False), job.cache, *target.reads]
        if sandbox.uses_host:
            mounts.append(Mount(DATABASE, str(DATABASE)))
        with Worker(sandbox, SandboxSpec(tuple(mounts), user=GOLD.user)) as worker:
            relied_on = [*target.task.program.reads, *(path for path in used if not _ALWAYS_READ.search(path))]
            files = _used_files(worker, sandbox.locate(gold), trace, *relied_on)
            database = PackageDatabase(worker)
            owners = database.owners([*files["run"], *files["tests"], *files["build"]])
            if sandbox.uses_host:
                _warn_of_unpackaged(files, owners, say)
            run = database.without_implied({owners[path] for path in files["run"] + files["tests"] if path in owners})
            build = _build_packages(target, database, {path: owners[path] for path in files["build"] if path in owners})
    unpackaged = unpackaged_files(files["tests"], owners, say) if sandbox.uses_host else {}
    return Packages(sorted(run), sorted(build), unpackaged)


def _trace_build(job: BuildJob, trace: str, say: Callable[[str], None]) -> None:
    """A failure is only reported, as the task may already list the packages that the build needs."""
    say("building once more, to find the packages that the build needs")
    with job.worker:
        job.set_up()
        job.fetch(say)
        argv = [*STRACE, "-o", trace, "sh", "-ec", job.task.build.command]
        result = job.worker.run(Command(argv, job.root, job.environment, BUILD_TIMEOUT))
    if result.status != 0:
        say(
            "warning: the build failed under strace, so the cleanroom may lack packages that build.packages does not "
            f"list:\n{log_tail(result.stdout + result.stderr)}"
        )


def _used_files(worker: Worker, *arguments: str) -> dict[str, list[str]]:
    script = Path(__file__).with_name("used_files.py").read_text()
    result = worker.run(Command([worker.sandbox.python, "-IS", "-c", script, *arguments]))
    if result.status != 0:
        raise FuzzgenError(f"cannot list the files that the program and its build use:\n{log_tail(result.stderr)}")
    files: dict[str, list[str]] = json.loads(result.stdout)
    return files


def _build_packages(target: FuzzTarget, database: PackageDatabase, owners: Mapping[str, str]) -> set[str]:
    """Returns the packages to install for the files that the build used, which `owners` has as keys.

    A package that has the program itself is left out, as a submission could call it.
    """
    used = {name for path, name in owners.items() if _shows_need(path, name)}
    programs = {os.path.basename(target.task.build.executable), target.task.name}
    own = database.owners(f"/usr/{folder}/{name}" for folder in ("bin", "sbin", "games") for name in programs)
    compiler = COMPILER_PACKAGES.get(SystemRequirements.of(target.task).compiler or "", ())
    present = database.with_dependencies([*database.essential, *C_PACKAGES, *compiler])
    return database.without_implied(used - present - set(own.values()))


def _shows_need(path: str, package: str) -> bool:
    """aclocal reads the macros of every library. One that the build needs shows in its headers too."""
    is_library_macro = path.startswith("/usr/share/aclocal/") and package.endswith("-dev")
    return not is_library_macro and not _ALWAYS_READ.search(path)


def _warn_of_unpackaged(files: Mapping[str, list[str]], owned: Collection[str], say: Callable[[str], None]) -> None:
    used = {*files["run"], *filter(_INSTALLED_BY_HAND.match, files["build"])}
    # A link such as /usr/bin/awk belongs to no package, but its target is listed too.
    missing = sorted(path for path in used if path not in owned and os.path.isfile(path) and not os.path.islink(path))
    if missing:
        more = f" and {len(missing) - MAX_SHOWN} more" if len(missing) > MAX_SHOWN else ""
        say(
            f"warning: the cleanroom will lack {printable(', '.join(missing[:MAX_SHOWN]))}{more}, which no Debian "
            "package holds. If the program or its build needs that, give the task a build.image that has it"
        )
