"""Writes the task file for a source: pins it, plans its build, tries the plans, and repairs one if none works."""

import os
import shlex
import textwrap
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from fuzzgen.build.cache import locked
from fuzzgen.build.sources import Snapshot, move_to_exact_pin, require_source_outside, snapshot
from fuzzgen.errors import FuzzgenError, InputError
from fuzzgen.harness import Case, printable, to_name
from fuzzgen.init.attempt import Attempt, InitContext
from fuzzgen.init.packages import build_depends
from fuzzgen.init.plan_runner import Diagnosis, diagnose, first_that_builds, with_packages
from fuzzgen.init.programbench_task import read_programbench_task
from fuzzgen.init.project import NATIVE_LANGUAGES, Project
from fuzzgen.init.reads import find_reads
from fuzzgen.init.rendering import render
from fuzzgen.init.repair import RepairBudget, repair
from fuzzgen.init.source_pin import pin, task_name_for
from fuzzgen.init.systems import Plan, find_plans
from fuzzgen.proposers.agent import Model
from fuzzgen.sandbox import open_sandbox
from fuzzgen.sandbox.packages import installed_packages
from fuzzgen.target import find_triage_tools, make_target
from fuzzgen.task import BuildSettings, Source, Task

MAX_SHOWN_COMMAND = 60  # characters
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
    diagnosis: Diagnosis = field(default_factory=Diagnosis)  # of a build that failed
    reads: Mapping[str, Case] = field(default_factory=dict)  # each entry of program.reads, and a case that needs it


def init(
    given: str, options: InitOptions, model: Model | None, budget: RepairBudget, say: Callable[[str], None]
) -> InitResult:
    """Writes the task file for the source `given`. If the build fails, the file is written as a draft."""
    listed = read_programbench_task(given)
    name = task_name_for(listed.source.git or given if listed else given)
    file = options.file or Path(f"{name}.toml")
    folder = (options.out / name).resolve()
    _require_writable_name(file, options.force)
    on_host = open_sandbox(options.sandbox, say=say).uses_host
    source, fetched = _fetch(name, listed.source if listed else pin(given), folder, say)
    project = Project(name, fetched.tree, debian=source.debian is not None)
    context = InitContext(
        project=project,
        source=source,
        snapshot=fetched,
        folder=folder,
        sandbox=options.sandbox,
        wanted=options.executable,
        say=say,
        language=listed.language if listed else None,
    )

    # On the host, the build is tried without the packages that are missing: if it works, it does not need them.
    installed = installed_packages() if on_host else frozenset()
    declared = list(build_depends(project, installed)) if project.debian else []
    plans = [with_packages(plan, declared) for plan in _plans(context)]
    missing = tuple(package for package in plans[0].packages if installed and package not in installed)
    if on_host:
        plans = [replace(plan, packages=tuple(filter(installed.__contains__, plan.packages))) for plan in plans]

    with locked(folder / "init", lambda: say("waiting for another fuzzgen init of this source")):
        attempt = first_that_builds(context, plans, on_host)
        diagnosis = diagnose(attempt, installed if on_host else attempt.plan.packages)
        missing = tuple(sorted({*missing, *diagnosis.packages}))
        needs_repair = attempt.failure is not None
        if needs_repair and model:
            attempt = repair(context, attempt, missing, model, budget)
        if attempt.failure:
            written = InitResult(file, _with_packages(attempt, missing), False, missing, diagnosis)
        else:
            reads = _find_reads(attempt, say)
            written = InitResult(file, _with_reads(attempt, tuple(reads)), needs_repair, missing=(), reads=reads)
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


def _plans(context: InitContext) -> list[Plan]:
    project = context.project
    plans = find_plans(project, context.language) or _plans_without_build_system(project)
    if context.language in NATIVE_LANGUAGES:
        plans = [replace(plan, language=context.language) if plan.command else plan for plan in plans]
    if context.language and plans[0].language != context.language:
        context.say(f"the task's language is {context.language}, but the only build found is for {plans[0].language}")
    return plans


def _plans_without_build_system(project: Project) -> list[Plan]:
    if project.code("c", "cpp"):
        language, compiler = ("cpp", "c++") if project.code("cpp") else ("c", "cc")
        files = sorted({f"./*{name.suffix}" for name in project.code("c", "cpp")})
        return [Plan("No build system", language, command=f"{compiler} -O2 -o ./{project.name} {' '.join(files)} -lm")]
    raise FuzzgenError(
        "found no program to build: fuzzgen knows C and C++, Cargo packages with a binary, "
        "and Go modules with a main package. If the project lies in a folder below, name that"
    )


def _find_reads(attempt: Attempt, say: Callable[[str], None]) -> dict[str, Case]:
    """The build works, so its task file is written even if the program cannot be run here."""
    assert attempt.built
    build, sandbox = attempt.built
    if not sandbox.isolates:
        say("program.reads is left empty, as finding it means running the program, which takes a sandbox")
        return {}
    say("running the program briefly, to see what it needs of the system")
    try:
        return find_reads(make_target(attempt.task, build, sandbox, find_triage_tools(sandbox)), say)
    except FuzzgenError as error:
        say(f"program.reads is left empty: {error}")
        return {}


def _with_reads(attempt: Attempt, reads: tuple[str, ...]) -> Attempt:
    program = attempt.task.program.model_copy(update={"reads": reads})
    return replace(attempt, task=attempt.task.model_copy(update={"program": program}))


def _command_line(task: Task, case: Case) -> str:
    words = [os.path.basename(task.build.executable), *map(to_name, case.steps[-1].args)]
    return textwrap.shorten(printable(shlex.join(words)), MAX_SHOWN_COMMAND, placeholder=" ...")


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
        reads={path: _command_line(attempt.task, case) for path, case in written.reads.items()},
        built=attempt.failure is None,
        repaired=written.repaired,
    )
