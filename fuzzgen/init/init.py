"""Writes the task file for a source: pin it, plan its build, prove a plan, and repair one if none works."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from fuzzgen.build.cache import locked
from fuzzgen.build.sources import Snapshot, refile, require_apart, snapshot
from fuzzgen.errors import FuzzgenError, InputError
from fuzzgen.init.packages import build_depends
from fuzzgen.init.pinning import name_of, pin
from fuzzgen.init.project import Project
from fuzzgen.init.proving import Attempt, Setting, prove
from fuzzgen.init.rendering import fill
from fuzzgen.init.repair import RepairBudget, repair
from fuzzgen.init.systems import Plan, find_plans
from fuzzgen.proposers.agent import Model
from fuzzgen.sandbox import open_sandbox
from fuzzgen.sandbox.packages import installed_packages
from fuzzgen.task import BuildSettings, Source, Task

UNKNOWN_BUILD = BuildSettings(command="true", executable="unknown")


@dataclass(frozen=True)
class Wishes:
    """The flags of `fuzzgen init`."""

    file: Path | None
    force: bool
    executable: str | None
    out: Path
    sandbox: str


@dataclass(frozen=True)
class Written:
    file: Path
    attempt: Attempt
    repaired: bool
    missing: tuple[str, ...]  # packages that this machine lacks, if the build failed


def init(given: str, wishes: Wishes, model: Model | None, budget: RepairBudget, say: Callable[[str], None]) -> Written:
    """A build that fails still gets its file, as a draft."""
    name = name_of(given)
    file, folder = wishes.file or Path(f"{name}.toml"), (wishes.out / name).resolve()
    _require_free(file, wishes.force)
    on_host = open_sandbox(wishes.sandbox, say=say).uses_host
    source, fetched = _fetch(name, pin(given), folder, say)
    project = Project(name, fetched.tree, debian=source.debian is not None)
    setting = Setting(project, source, fetched, folder, wishes.sandbox, wishes.executable, say)

    # On the host, the build is tried without the packages that are missing: if it works, it does not need them.
    installed = installed_packages() if on_host else frozenset()
    declared = list(build_depends(project, installed)) if project.debian else []
    plans = [replace(plan, packages=tuple(sorted({*plan.packages, *declared}))) for plan in _plans(project)]
    missing = tuple(package for package in plans[0].packages if installed and package not in installed)
    if on_host:
        plans = [replace(plan, packages=tuple(filter(installed.__contains__, plan.packages))) for plan in plans]

    with locked(folder / "init", lambda: say("waiting for another fuzzgen init of this source")):
        plain = _first_that_builds(setting, plans)
        attempt = repair(setting, plain, missing, model, budget) if plain.failure and model else plain
    if attempt.failure:
        attempt = _needing(attempt, missing)
    written = Written(file, attempt, bool(plain.failure and not attempt.failure), missing if attempt.failure else ())
    with file.open("w" if wishes.force else "x", encoding="utf-8") as stream:
        stream.write(_task_file(written))
    return written


def _require_free(file: Path, force: bool) -> None:
    if file.is_dir() or not file.parent.is_dir():
        raise InputError(f"cannot write {file}: give -o a file's name, in a folder that exists")
    if os.path.lexists(file) and not force:
        raise InputError(f"{file} exists: name another file with -o, or replace it with --force")


def _fetch(name: str, source: Source, folder: Path, say: Callable[[str], None]) -> tuple[Source, Snapshot]:
    """The source with its pin made exact by what was fetched, and its snapshot."""
    outline = Task(name=name, language="c", source=source, build=UNKNOWN_BUILD)
    require_apart(outline, folder)
    with locked(folder / "build", lambda: say("waiting for another fuzzgen, which is building this task")):
        fetched = snapshot(outline, folder, say)
        exact = source.model_copy(update={k: v for k, v in fetched.revision.items() if k in ("debian", "commit")})
        return exact, fetched if exact == source else refile(fetched, exact, folder)


def _plans(project: Project) -> list[Plan]:
    if plans := find_plans(project):
        return plans
    if project.code("c", "cpp"):
        language, compiler = ("cpp", "c++") if project.code("cpp") else ("c", "cc")
        files = sorted({f"./*{name.suffix}" for name in project.code("c", "cpp")})
        return [Plan("No build system", language, command=f"{compiler} -O2 -o ./{project.name} {' '.join(files)} -lm")]
    raise FuzzgenError(
        "found no program to build: fuzzgen knows C and C++, Cargo packages with a binary, "
        "and Go modules with a main package. If the project lies in a folder below, name that"
    )


def _first_that_builds(setting: Setting, plans: list[Plan]) -> Attempt:
    """If none does, the failure of the likeliest plan says the most."""
    failures = []
    for plan in plans:
        setting.say(f"trying {plan.system}{plan.variant and ', '}{plan.variant}")
        if (attempt := prove(setting, plan)).failure is None:
            return attempt
        failures.append(attempt)
    return failures[0]


def _needing(attempt: Attempt, packages: tuple[str, ...]) -> Attempt:
    build = attempt.task.build
    build = build.model_copy(update={"packages": tuple(sorted({*build.packages, *packages}))})
    return replace(attempt, task=attempt.task.model_copy(update={"build": build}))


def _task_file(written: Written) -> str:
    attempt = written.attempt
    source = attempt.task.source.model_dump(exclude_none=True)
    if "path" in source:
        relative = os.path.relpath(source["path"], written.file.parent.resolve())
        source["path"] = f"./{relative}" if relative.startswith("~") else relative
    return fill(
        "task",
        task=attempt.task,
        source=source,
        system=attempt.plan.system,
        others=attempt.others,
        proved=attempt.failure is None,
        repaired=written.repaired,
    )
