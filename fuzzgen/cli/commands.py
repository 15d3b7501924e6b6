"""The commands. Each imports what it needs when it runs, so that --help answers at once."""

import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option, Typer

from fuzzgen.cli.failure import complain
from fuzzgen.cli.flags import DEFAULT_OUT, AsJson, Examples, Jobs, Out, SandboxChoice, TaskFile, takes_run_flags
from fuzzgen.cli.init import init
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
    print_json(
        {**result.as_json(), "check": {key: value for key, value in grade.as_json().items() if key != "failures"}}
    )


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


app.command()(init)


@app.command()
def add(
    task: TaskFile,
    cases: Annotated[Path, Argument(metavar="CASES", help="A cases file, - for standard input, or an earlier suite.")],
    sandbox: SandboxChoice = "auto",
    out: Out = DEFAULT_OUT,
    as_json: AsJson = False,
) -> None:
    """Try cases, and say of each what it gained or why it was refused."""
    from fuzzgen.campaign.run import read_corpus, take_in
    from fuzzgen.campaign.settings import parse_settings
    from fuzzgen.campaign.workspace import open_workspace
    from fuzzgen.cli.display import Announcer
    from fuzzgen.cli.results import print_json, verdict_json
    from fuzzgen.mismatch import printable
    from fuzzgen.task import load_task

    loaded, given = load_task(task), read_corpus(Path("/dev/stdin") if str(cases) == "-" else cases)
    announcer, kept = Announcer(), 0
    with open_workspace(loaded, parse_settings(out=out, sandbox=sandbox), announcer, exclusive=False) as workspace:
        for number, verdict in enumerate(take_in(workspace, given), 1):
            kept += verdict.kept
            if as_json:
                print_json(verdict_json(verdict))
            else:
                print(printable(f"{verdict.case.name or f'case {number}'}: {verdict}"), flush=True)
        announcer.say(f"kept {kept} of {len(given)}; the corpus covers {workspace.gate.novelty.lines} of the lines")


@app.command()
def gaps(
    task: TaskFile,
    limit: Annotated[int, Option(metavar="N", min=1, help="How many to show.")] = 10,
    within: Annotated[str, Option(metavar="TEXT", help="Only files or functions with this in their name.")] = "",
    sandbox: SandboxChoice = "auto",
    out: Out = DEFAULT_OUT,
    as_json: AsJson = False,
) -> None:
    """Show the most rewarding code that no case has reached."""
    from dataclasses import asdict

    from fuzzgen.campaign.settings import parse_settings
    from fuzzgen.campaign.workspace import open_workspace
    from fuzzgen.cli.display import Announcer
    from fuzzgen.cli.results import print_json
    from fuzzgen.gaps import GapFinder, render_gaps
    from fuzzgen.task import load_task

    settings = parse_settings(out=out, sandbox=sandbox)
    with open_workspace(load_task(task), settings, Announcer(), exclusive=False) as workspace:
        found, lines = GapFinder(workspace.gate).find(limit, within=within), workspace.gate.novelty.lines
    if as_json:
        print_json({"task": workspace.task.name, "lines": asdict(lines), "gaps": [gap.as_json() for gap in found]})
    else:
        print(f"{workspace.task.name}: the corpus covers {lines} of the lines\n\n{render_gaps(found)}")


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


@app.command()
def cases(
    task: TaskFile,
    original: Annotated[bool, Option("--original", help="Leave out cases that copy from upstream's files.")] = False,
    max_size: Annotated[int | None, Option(metavar="BYTES", min=0, help="Leave out the largest, to fit.")] = None,
    sandbox: SandboxChoice = "auto",
    out: Out = DEFAULT_OUT,
) -> None:
    """Print the stored cases as a cases file, for a later --corpus."""
    from fuzzgen.campaign.settings import parse_settings
    from fuzzgen.campaign.sharing import cases_file
    from fuzzgen.campaign.workspace import open_workspace
    from fuzzgen.cli.display import Announcer
    from fuzzgen.task import load_task

    settings = parse_settings(out=out, sandbox=sandbox)
    with open_workspace(load_task(task), settings, Announcer(), exclusive=False) as workspace:
        sys.stdout.buffer.writelines(cases_file(workspace, original, max_size))


@app.command()
def mcp(task: TaskFile, examples: Examples = True, sandbox: SandboxChoice = "auto", out: Out = DEFAULT_OUT) -> None:
    """Serve the agent's tools to an MCP client, over stdio."""
    import asyncio
    from importlib.util import find_spec

    from fuzzgen.campaign.serving import open_service
    from fuzzgen.campaign.settings import parse_settings
    from fuzzgen.cli.display import Announcer
    from fuzzgen.task import load_task

    if not find_spec("mcp"):
        raise InputError("this needs the MCP SDK: pip install 'fuzzgen[mcp]'")
    from fuzzgen.cli.mcp import serve

    settings = parse_settings(out=out, sandbox=sandbox, examples=examples)
    with open_service(load_task(task), settings, Announcer()) as service:
        asyncio.run(serve(service))


@app.command()
def check(
    suite: Annotated[Path, Argument(metavar="SUITE", help="A suite's folder.")],
    program: Annotated[Path, Argument(metavar="PROGRAM", help="The executable to grade.")],
    without: Annotated[
        list[str] | None, Option(metavar="TAG", help="Leave out tests with a tag, such as opaque. Repeatable.")
    ] = None,
    junit: Annotated[Path | None, Option(metavar="FILE", help="Also write the results as JUnit XML.")] = None,
    show: Annotated[int, Option(metavar="N", min=0, help="How many failures to explain.")] = 20,
    jobs: Jobs = None,
    sandbox: SandboxChoice = "auto",
    as_json: AsJson = False,
) -> None:
    """Grade a program against a suite. Exits 1 unless every test passes."""
    from fuzzgen.cli.results import grade_summary, print_json
    from fuzzgen.suite.check import check

    tags = [tag.strip() for given in without or () for tag in given.split(",")]
    grade = check(suite, program, without=tags, sandbox=sandbox, jobs=jobs)
    print_json(grade.as_json()) if as_json else print(grade_summary(grade, show))
    if junit:
        junit.parent.mkdir(parents=True, exist_ok=True)
        junit.write_bytes(grade.as_junit())
    raise Exit(0 if grade.resolved else 1)
