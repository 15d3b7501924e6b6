"""Turns a plan into a task, and builds it exactly as `run` will, so that `run` finds the build in the cache."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import ValidationError

from fuzzgen.build import Build, prepare
from fuzzgen.build.sources import Snapshot
from fuzzgen.coverage.model import is_counted
from fuzzgen.errors import FuzzgenError, InputError
from fuzzgen.init.detection import find_exclusions, find_program_files, manual_pages
from fuzzgen.init.project import NATIVE_LANGUAGES, SUFFIXES, Project, RelativePath
from fuzzgen.init.systems import BuildTarget, Plan
from fuzzgen.init.target_ranking import rank
from fuzzgen.init.trial_build import TRIAL_LOG, TrialFailed, built_programs, trial_build
from fuzzgen.sandbox import Sandbox, SystemRequirements, open_sandbox
from fuzzgen.schema import describe
from fuzzgen.task import Source, Task

MAX_OUTPUT = 1 << 20  # characters at the end of a failed build's log that are searched for its cause


@dataclass(frozen=True)
class InitContext:
    """The inputs that all build attempts for one source share."""

    project: Project
    source: Source
    snapshot: Snapshot
    folder: Path  # the task's output folder
    sandbox: str
    wanted: str | None  # the user's choice of executable
    say: Callable[[str], None]
    language: str | None = None  # as a ProgramBench task gives it


@dataclass(frozen=True)
class Attempt:
    plan: Plan
    task: Task  # its executable is a guess if the build failed before making one
    others: tuple[str, ...] = ()  # the programs that were not chosen
    failure: str | None = None
    output: str = ""  # of a build that failed
    built: tuple[Build, Sandbox] | None = None  # one that worked, and where it runs


def try_plan(context: InitContext, plan: Plan) -> Attempt:
    """Builds a plan. A failed build is returned as an attempt with a failure.

    Raises InputError only for a problem that no other build command could fix.
    """
    project = context.project
    guess = BuildTarget(RelativePath(context.wanted or project.name), RelativePath(), plan.command)
    ranked = rank(project, plan.targets, context.wanted) if plan.targets else [guess]
    attempt = _draft_attempt(context, plan, ranked, project)
    sandbox = open_sandbox(context.sandbox, SystemRequirements.of(attempt.task), context.say)
    try:
        if not plan.targets:
            with trial_build(plan.command, context.snapshot, context.folder, sandbox, project.is_large) as tree:
                built = replace(project, root=tree)
                attempt = _draft_attempt(context, plan, _built_targets(context, plan, built), built)
        build = prepare(attempt.task, context.folder, sandbox, context.say)
        compiled = set(map(RelativePath, filter(is_counted, {point.file for point in build.points})))
        task = attempt.task.model_copy(update={"language": _linked_language(context, plan, compiled)})
        if task != attempt.task:
            build = prepare(task, context.folder, sandbox, context.say)
    except InputError:
        raise
    except FuzzgenError as error:
        return replace(attempt, failure=str(error), output=_output(context, error))
    program = find_program_files(project, RelativePath(task.build.executable).name, compiled)
    return replace(attempt, task=task.model_copy(update={"program": program}), built=(build, sandbox))


def _output(context: InitContext, error: FuzzgenError) -> str:
    if isinstance(error, TrialFailed):
        return (context.folder / TRIAL_LOG).read_text(errors="replace")[-MAX_OUTPUT:]
    return str(error)


def _linked_language(context: InitContext, plan: Plan, compiled: Collection[RelativePath]) -> str:
    """Tells C from C++ by the files that are in the executable. A task that is given as C++ stays so."""
    if plan.language not in NATIVE_LANGUAGES:
        return plan.language
    has_cpp = any(name.suffix in SUFFIXES["cpp"] for name in compiled)
    return "cpp" if has_cpp or context.language == "cpp" else "c"


def _built_targets(context: InitContext, plan: Plan, built: Project) -> list[BuildTarget]:
    made = built_programs(built)
    if plan.ignores_errors:  # a helper program of the build must not be mistaken for the one that failed to build
        expected = RelativePath(context.wanted or built.name).name
        is_known_program = context.wanted or manual_pages(built, expected)  # if so, no other program is accepted
        made = [
            program
            for program in made
            if program.name == expected or (not is_known_program and manual_pages(built, program.name))
        ]
    if not made:
        raise TrialFailed("the build succeeded, but made no compiled program")
    return rank(context.project, [BuildTarget(name, name.parent, plan.command) for name in made], context.wanted)


def _draft_attempt(context: InitContext, plan: Plan, ranked: list[BuildTarget], built: Project) -> Attempt:
    chosen, *others = ranked
    fields = {
        "name": context.project.name,
        "language": plan.language,
        "source": context.source,
        "build": {"command": chosen.command, "executable": str(chosen.executable), "packages": plan.packages},
        "program": find_program_files(context.project, chosen.executable.name),
        "coverage": find_exclusions(built, plan.language),
    }
    try:
        return Attempt(plan, Task.model_validate(fields), tuple(str(other.executable) for other in others))
    except ValidationError as error:
        raise InputError(describe(error)) from error
