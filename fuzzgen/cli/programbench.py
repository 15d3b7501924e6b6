"""The commands that export a ProgramBench task, and that import existing tests."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fuzzgen.cli.errors import print_error
from fuzzgen.cli.flags import DEFAULT_OUT, AsJson, Out, SandboxChoice, TaskFile, Without, parse_tags


def export(
    task: TaskFile,
    to: Annotated[Path, Option(metavar="DIR", help="The folder of tasks, and of their tests.")],
    repository: Annotated[str | None, Option(metavar="OWNER/NAME", help="If the source is not a git URL.")] = None,
    commit: Annotated[str | None, Option(metavar="SHA", help="If the source has none.")] = None,
    without: Without = None,
    strict: Annotated[bool, Option("--strict", help="Exit 1, and write nothing, if it is not fit to grade.")] = False,
    sandbox: SandboxChoice = "auto",
    out: Out = DEFAULT_OUT,
    as_json: AsJson = False,
) -> None:
    """Write a ProgramBench task: tests, gold and cleanroom."""
    from fuzzgen.cli.results import export_summary, health_summary, print_json
    from fuzzgen.cli.workspace import open_shared_workspace
    from fuzzgen.export.programbench import export

    with open_shared_workspace(task, out, sandbox, require_unchanged=True) as workspace:
        tags = parse_tags(without)
        done = export(workspace.target, workspace.folder, to, repository, commit, tags, strict, print_error)
    if not done.health.fit:
        print_error(f"warning: {health_summary(workspace.task.name, done.health)}")
    if as_json:
        print_json(done.as_json())
    else:
        print(export_summary(done))


def adopt(
    task: TaskFile,
    tests: Annotated[Path | None, Argument(metavar="TESTS", help="An archive or folder with eval/run.sh.")] = None,
    command: Annotated[str | None, Option(metavar="SHELL", help="A test command, run in the built source.")] = None,
    keep_all: Annotated[bool, Option("--all", help="Keep fair tests even if they reach nothing new.")] = False,
    sandbox: SandboxChoice = "auto",
    out: Out = DEFAULT_OUT,
    as_json: AsJson = False,
) -> None:
    """Measure existing tests, and take their invocations as cases."""
    from fuzzgen.adopt import adopt
    from fuzzgen.adopt.recording import ExistingSuite
    from fuzzgen.cli.display import ProgressDisplay
    from fuzzgen.cli.results import adoption_summary, print_json
    from fuzzgen.cli.workspace import open_shared_workspace

    given = ExistingSuite(tests, command)
    with ProgressDisplay() as display, open_shared_workspace(task, out, sandbox, display) as workspace:

        def progress(done: float) -> None:
            display.show(workspace.status("adopting", done))

        display.say("running the tests")
        adoption = adopt(workspace, given, keep_all, progress)
    if as_json:
        print_json(adoption.as_json())
    else:
        print(adoption_summary(adoption))
