"""The commands that make a suite, and the registration of all commands.

Each command imports what it needs when it runs, so that --help is fast.
"""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option, Typer

from fuzzgen.cli.challenge import challenge, challenge_summary
from fuzzgen.cli.corpus import add, cases, gaps, mcp
from fuzzgen.cli.doctor import doctor
from fuzzgen.cli.flags import (
    DEFAULT_OUT,
    AsJson,
    Jobs,
    Minimal,
    Out,
    SandboxChoice,
    TaskFile,
    Tests,
    takes_run_flags,
    takes_verbose,
)
from fuzzgen.cli.grading import check, diff, leaderboard
from fuzzgen.cli.init import init
from fuzzgen.cli.programbench import adopt, export
from fuzzgen.cli.quality import mutate, report

app = Typer(
    help="Makes behavioural test suites for command-line programs, guided by coverage.",
    epilog="To begin: fuzzgen init SOURCE, then fuzzgen run NAME.toml. Each command has its own --help.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


def _print_version(requested: bool) -> None:
    if requested:
        from importlib.metadata import version

        print(f"fuzzgen {version('fuzzgen')}")
        raise Exit


@app.callback()
def _global_options(
    _: Annotated[bool, Option("--version", callback=_print_version, is_eager=True, help="Print the version.")] = False,
) -> None: ...


@takes_run_flags
def demo(as_json: AsJson = False, **flags: Any) -> None:
    """Make a suite for a small tool, and catch wrong rewrites."""
    from fuzzgen.cli.display import ProgressDisplay
    from fuzzgen.cli.results import grade_summary, print_json, run_summary
    from fuzzgen.demo import run_demo
    from fuzzgen.fuzzer.settings import parse_settings

    with ProgressDisplay() as display:
        result, grade, challenged = run_demo(parse_settings(**flags), display)
    display.say(f"\n{run_summary(result)}\n\nChecking a rewrite in Python that is subtly wrong:\n")
    display.say(grade_summary(grade, max_failures=3) + "\n")
    display.say("Challenging another rewrite, with a suite of only the tests that coverage needs:\n")
    display.say(challenge_summary(challenged, max_differences=2) + "\n")
    print_json({**result.as_json(), "check": grade.as_json(in_full=False), "challenge": challenged.as_json()})


@takes_run_flags
def run(
    tasks: Annotated[list[Path], Argument(metavar="TASK", help="Task files, or folders of them.")],
    as_json: AsJson = False,
    **flags: Any,
) -> None:
    """Build each task, explore it, and freeze its suite.

    Budgets add up over a task's runs, so run it again to resume, or with more time to go further.
    Without --time or --runs, it stops on a plateau or at 10 minutes. Ctrl-C freezes what there is.
    """
    from fuzzgen.api import run_task
    from fuzzgen.cli.batch import run_all, task_files
    from fuzzgen.cli.display import ProgressDisplay
    from fuzzgen.cli.results import print_json, run_summary
    from fuzzgen.fuzzer.settings import parse_settings
    from fuzzgen.task import load_task

    settings = parse_settings(**flags)
    files = list(dict.fromkeys(task_files(tasks)))
    if len(files) > 1 or tasks[0].is_dir():
        raise Exit(run_all(files, settings, as_json))
    with ProgressDisplay() as display:
        result = run_task(load_task(files[0]), settings, display)
    if as_json:
        print_json(result.as_json())
    else:
        print(run_summary(result))


def freeze(
    task: TaskFile,
    tests: Tests = None,
    minimal: Minimal = False,
    jobs: Jobs = None,
    sandbox: SandboxChoice = "auto",
    out: Out = DEFAULT_OUT,
    as_json: AsJson = False,
) -> None:
    """Write the suite from the stored cases."""
    from fuzzgen.cli.display import ProgressDisplay
    from fuzzgen.cli.results import print_json, run_summary
    from fuzzgen.fuzzer.campaign import freeze_task
    from fuzzgen.fuzzer.settings import parse_settings
    from fuzzgen.task import load_task

    settings = parse_settings(out=out, sandbox=sandbox, jobs=jobs, tests=tests, minimal=minimal)
    with ProgressDisplay() as display:
        result = freeze_task(load_task(task), settings, display)
    if as_json:
        print_json(result.as_json())
    else:
        print(run_summary(result))


MAIN_COMMANDS = (demo, doctor, init, run, report, check, challenge, export)
for command in (*MAIN_COMMANDS, gaps, add, freeze, cases, mcp, mutate, diff, leaderboard, adopt):
    app.command()(takes_verbose(command))
