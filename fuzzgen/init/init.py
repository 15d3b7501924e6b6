"""Writes the task file for a source: pins it, plans its build, tries the plans, and repairs one if none works."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from fuzzgen.build.cache import locked
from fuzzgen.build.sources import Snapshot, move_to_exact_pin, require_source_outside, snapshot
from fuzzgen.errors import FuzzgenError, InputError
from fuzzgen.init.attempt import Attempt, InitContext, try_plan
from fuzzgen.init.packages import build_depends
from fuzzgen.init.project import Project
from fuzzgen.init.rendering import render
from fuzzgen.init.repair import RepairBudget, repair
from fuzzgen.init.source_pin import pin, task_name_for
from fuzzgen.init.systems import Plan, find_plans
from fuzzgen.proposers.agent import Model
from fuzzgen.sandbox import open_sandbox
from fuzzgen.sandbox.packages import installed_packages
from fuzzgen.task import BuildSettings, Source, Task

UNKNOWN_BUILD = BuildSettings(command="true", executable="unknown")


@dataclass(frozen=True)
class InitOptions:
    """The flags of `fuzzgen init`."""

    file: Path | None
    force: bool
    executable: str | None
    out: Path
    sandbox: str


@dataclass(frozen=True)
class InitResult:
    """The result of `init`: the task file that it wrote, and the build attempt behind it."""

    file: Path
    attempt: Attempt
    repaired: bool
    missing: tuple[str, ...]  # packages that this machine lacks, if the build failed


def init(
    given: str, options: InitOptions, model: Model | None, budget: RepairBudget, say: Callable[[str], None]
) -> InitResult:
    """Writes the task file for the source `given`. If the build fails, the file is written as a draft."""
    name = task_name_for(given)
    file = options.file or Path(f"{name}.toml")
    folder = (options.out / name).resolve()
    _require_writable_name(file, options.force)
    on_host = open_sandbox(options.sandbox, say=say).uses_host
    source, fetched = _fetch(name, pin(given), folder, say)
    project = Project(name, fetched.tree, debian=source.debian is not None)
    context = InitContext(
        project=project,
        source=source,
        snapshot=fetched,
        folder=folder,
        sandbox=options.sandbox,
        wanted=options.executable,
        say=say,
    )

    # On the host, the build is tried without the packages that are missing: if it works, it does not need them.
    installed = installed_packages() if on_host else frozenset()
    declared = list(build_depends(project, installed)) if project.debian else []
    plans = [replace(plan, packages=tuple(sorted({*plan.packages, *declared}))) for plan in _plans(project)]
    missing = tuple(package for package in plans[0].packages if installed and package not in installed)
    if on_host:
        plans = [replace(plan, packages=tuple(filter(installed.__contains__, plan.packages))) for plan in plans]

    with locked(folder / "init", lambda: say("waiting for another fuzzgen init of this source")):
        unrepaired = _first_that_builds(context, plans)
        attempt = repair(context, unrepaired, missing, model, budget) if unrepaired.failure and model else unrepaired
    if attempt.failure:
        attempt = _with_packages(attempt, missing)
    written = InitResult(
        file=file,
        attempt=attempt,
        repaired=bool(unrepaired.failure and not attempt.failure),
        missing=missing if attempt.failure else (),
    )
    with file.open("w" if options.force else "x", encoding="utf-8") as stream:
        stream.write(_render_task_file(written))
    return written


def _require_writable_name(file: Path, force: bool) -> None:
    if file.is_dir() or not file.parent.is_dir():
        raise InputError(f"cannot write {file}: give -o a file's name, in a folder that exists")
    if os.path.lexists(file) and not force:
        raise InputError(f"{file} exists: name another file with -o, or replace it with --force")


def _fetch(name: str, source: Source, folder: Path, say: Callable[[str], None]) -> tuple[Source, Snapshot]:
    """Fetches the source. Returns it with its pin made exact, and its snapshot."""
    placeholder = Task(name=name, language="c", source=source, build=UNKNOWN_BUILD)
    require_source_outside(placeholder, folder)
    with locked(folder / "build", lambda: say("waiting for another fuzzgen, which is building this task")):
        fetched = snapshot(placeholder, folder, say)
        exact = source.model_copy(update={k: v for k, v in fetched.revision.items() if k in ("debian", "commit")})
        return exact, fetched if exact == source else move_to_exact_pin(fetched, exact, folder)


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


def _first_that_builds(context: InitContext, plans: list[Plan]) -> Attempt:
    """Returns the first attempt that builds, or else the failure of the first plan, which is the likeliest."""
    failures = []
    for plan in plans:
        context.say(f"trying {plan.system}{plan.variant and ', '}{plan.variant}")
        attempt = try_plan(context, plan)
        if attempt.failure is None:
            return attempt
        failures.append(attempt)
    return failures[0]


def _with_packages(attempt: Attempt, packages: tuple[str, ...]) -> Attempt:
    build = attempt.task.build
    build = build.model_copy(update={"packages": tuple(sorted({*build.packages, *packages}))})
    return replace(attempt, task=attempt.task.model_copy(update={"build": build}))


def _render_task_file(written: InitResult) -> str:
    attempt = written.attempt
    source = attempt.task.source.model_dump(exclude_none=True)
    if "path" in source:
        relative = os.path.relpath(source["path"], written.file.parent.resolve())
        source["path"] = f"./{relative}" if relative.startswith("~") else relative
    return render(
        "task",
        task=attempt.task,
        source=source,
        system=attempt.plan.system,
        others=attempt.others,
        built=attempt.failure is None,
        repaired=written.repaired,
    )
