"""The commands that make a suite, and the list of all.

Each imports what it needs when it runs, so that --help answers at once.
"""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option, Typer

from fuzzgen.cli.corpus import add, cases, gaps, mcp
from fuzzgen.cli.failure import complain
from fuzzgen.cli.flags import DEFAULT_OUT, AsJson, Jobs, Out, SandboxChoice, TaskFile, takes_run_flags
from fuzzgen.cli.grading import check, diff, leaderboard
from fuzzgen.cli.init import init
from fuzzgen.cli.programbench import adopt, export
from fuzzgen.errors import FuzzgenError, InputError

app = Typer(
    help="Makes behavioural test suites for command-line programs, guided by coverage.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"fuzzgen {version('fuzzgen')}")
        raise Exit


@app.callback()
def _top(
    _: Annotated[bool, Option("--version", callback=_print_version, is_eager=True, help="Print the version.")] = False,
) -> None: ...


@app.command()
@takes_run_flags
def demo(as_json: AsJson = False, **flags: Any) -> None:
    """Make a suite for a small C tool, and catch a wrong rewrite with it."""
    from fuzzgen.campaign.demo import run_demo
    from fuzzgen.campaign.settings import parse_settings
    from fuzzgen.cli.display import Display
    from fuzzgen.cli.results import grade_summary, print_json, run_summary

    with Display() as display:
        result, grade = run_demo(parse_settings(**flags), display)
    display.say(f"\n{run_summary(result)}\n\nChecking a rewrite in Python that is subtly wrong:\n")
    display.say(grade_summary(grade, most=3) + "\n")
    print_json({**result.as_json(), "check": grade.as_json(in_full=False)})


@app.command()
@takes_run_flags
def run(
    tasks: Annotated[list[Path], Argument(metavar="TASK...", help="Task files.")], as_json: AsJson = False, **flags: Any
) -> None:
    """Build each task, explore it, and freeze its suite.

    Budgets add up over a task's runs, so run it again to resume, or with more time to go further.
    Without --time or --runs, it stops on a plateau or at 10 minutes. Ctrl-C freezes what there is.
    """
    from fuzzgen.campaign.run import run_task
    from fuzzgen.campaign.settings import parse_settings
    from fuzzgen.cli.display import Display
    from fuzzgen.cli.results import print_json, run_summary
    from fuzzgen.task import load_task

    settings, loaded, status = parse_settings(**flags), [load_task(path) for path in tasks], 0
    if len({task.name for task in loaded}) < len(loaded):
        raise InputError("two tasks have the same name, and would share a folder: rename one")
    for task in loaded:
        try:
            with Display() as display:
                result = run_task(task, settings, display)
        except FuzzgenError as error:
            complain(f"{task.name}: {error}")
            status = max(status, error.exit_status)
            continue
        print_json(result.as_json()) if as_json else print(run_summary(result), flush=True)
        if result.stop_reason == "interrupted":
            break
    raise Exit(status)


@app.command()
def freeze(
    task: TaskFile, jobs: Jobs = None, sandbox: SandboxChoice = "auto", out: Out = DEFAULT_OUT, as_json: AsJson = False
) -> None:
    """Write the suite from the stored cases."""
    from fuzzgen.campaign.run import freeze_task
    from fuzzgen.campaign.settings import parse_settings
    from fuzzgen.cli.display import Display
    from fuzzgen.cli.results import print_json, run_summary
    from fuzzgen.task import load_task

    with Display() as display:
        result = freeze_task(load_task(task), parse_settings(out=out, sandbox=sandbox, jobs=jobs), display)
    print_json(result.as_json()) if as_json else print(run_summary(result))


for command in (init, gaps, add, cases, mcp, check, leaderboard, diff, adopt, export):
    app.command()(command)
