"""Turns a plan into a task, and builds that task just as `run` will, so that `run` finds the build in the cache."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import ValidationError

from fuzzgen.build import prepare
from fuzzgen.build.sources import Snapshot
from fuzzgen.errors import FuzzgenError, InputError
from fuzzgen.init.choosing import rank
from fuzzgen.init.project import Name, Project
from fuzzgen.init.rehearsal import programs_made, rehearse
from fuzzgen.init.survey import find_exclusions, find_program_files, manual_pages
from fuzzgen.init.systems import BuildTarget, Plan
from fuzzgen.sandbox import SystemRequirements, open_sandbox
from fuzzgen.schema import describe
from fuzzgen.task import Source, Task


@dataclass(frozen=True)
class Setting:
    """What all attempts at one source share."""

    project: Project
    source: Source
    snapshot: Snapshot
    folder: Path  # the task's output folder
    sandbox: str
    wanted: str | None  # the user's choice of executable
    say: Callable[[str], None]


@dataclass(frozen=True)
class Attempt:
    plan: Plan
    task: Task  # whose executable is a guess if the build never got as far
    others: tuple[str, ...] = ()  # the programs that were not chosen
    failure: str | None = None


def prove(setting: Setting, plan: Plan) -> Attempt:
    """A build that fails is an attempt with a failure. Only what no other command could cure raises InputError."""
    project = setting.project
    guess = BuildTarget(Name(setting.wanted or project.name), Name(), plan.command)
    attempt = _draft(setting, plan, rank(project, plan.targets, setting.wanted) if plan.targets else [guess], project)
    sandbox = open_sandbox(setting.sandbox, SystemRequirements.of(attempt.task), setting.say)
    try:
        if not plan.targets:
            with rehearse(plan.command, setting.snapshot, setting.folder, sandbox) as tree:
                built = replace(project, root=tree)
                attempt = _draft(setting, plan, _targets_made(setting, plan, built), built)
        prepare(attempt.task, setting.folder, sandbox, setting.say)
    except InputError:
        raise
    except FuzzgenError as error:
        return replace(attempt, failure=str(error))
    return attempt


def _targets_made(setting: Setting, plan: Plan, built: Project) -> list[BuildTarget]:
    made = programs_made(built)
    if plan.tolerant:  # a program that the build uses itself must not pass for the one that failed to build
        meant = Name(setting.wanted or built.name).name
        known = setting.wanted or manual_pages(built, meant)  # to be a program, so that no other will do
        made = [one for one in made if one.name == meant or (not known and manual_pages(built, one.name))]
    if not made:
        raise FuzzgenError("the build succeeded, but made no compiled program")
    return rank(setting.project, [BuildTarget(name, name.parent, plan.command) for name in made], setting.wanted)


def _draft(setting: Setting, plan: Plan, ranked: list[BuildTarget], built: Project) -> Attempt:
    chosen, *others = ranked
    fields = {
        "name": setting.project.name,
        "language": plan.language,
        "source": setting.source,
        "build": {"command": chosen.command, "executable": str(chosen.executable), "packages": plan.packages},
        "program": find_program_files(setting.project, chosen.executable.name),
        "coverage": find_exclusions(built, plan.language),
    }
    try:
        return Attempt(plan, Task.model_validate(fields), tuple(str(other.executable) for other in others))
    except ValidationError as error:
        raise InputError(describe(error)) from error
