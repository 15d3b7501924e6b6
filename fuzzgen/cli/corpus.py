"""The commands that read or add to a task's corpus. All of them work while a run is in progress."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fuzzgen.cli.flags import DEFAULT_OUT, AsJson, Examples, Out, SandboxChoice, TaskFile
from fuzzgen.errors import InputError


def add(
    task: TaskFile,
    cases: Annotated[Path, Argument(metavar="CASES", help="A cases file, - for standard input, or an earlier suite.")],
    keep: Annotated[bool, Option("--keep", help="Keep every fair case, unminimized, even with no gain.")] = False,
    sandbox: SandboxChoice = "auto",
    out: Out = DEFAULT_OUT,
    as_json: AsJson = False,
) -> None:
    """Try cases, and say what each gained or why it was refused."""
    from fuzzgen.cli.results import print_json, verdict_json
    from fuzzgen.cli.workspace import open_shared_workspace
    from fuzzgen.fuzzer.campaign import import_cases
    from fuzzgen.fuzzer.request import read_given_cases
    from fuzzgen.harness import printable
    from fuzzgen.triage import RefusalReason

    given = read_given_cases(Path("/dev/stdin") if str(cases) == "-" else cases, pin=keep)
    kept = 0
    with open_shared_workspace(task, out, sandbox) as workspace:
        for number, verdict in enumerate(import_cases(workspace, given), 1):
            kept += verdict.kept
            if as_json:
                print_json(verdict_json(verdict))
            else:
                _, kept_for = given[number - 1]
                text = verdict.describe(kept_for)
                if verdict.reason is RefusalReason.NO_GAIN and kept_for == "coverage":
                    text += ". Use --keep to make it a test anyway"
                print(printable(f"{verdict.case.name or f'case {number}'}: {text}"), flush=True)
        covered = workspace.corpus.coverage.lines
        workspace.watcher.say(f"kept {kept} of {len(given)}; the corpus covers {covered} of the lines")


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

    from fuzzgen.cli.results import print_json
    from fuzzgen.cli.workspace import open_shared_workspace
    from fuzzgen.errors import InputError
    from fuzzgen.gaps import GapFinder, render_gaps

    with open_shared_workspace(task, out, sandbox) as workspace:
        finder = GapFinder(workspace.view)
        found = finder.find(limit, within=within)
        if within and not found and not finder.has_function(within):
            raise InputError(f"--within {within!r}: no measured file or function has this in its name")
        lines = workspace.corpus.coverage.lines
    if as_json:
        print_json({"task": workspace.task.name, "lines": asdict(lines), "gaps": [gap.as_json() for gap in found]})
    else:
        print(f"{workspace.task.name}: the corpus covers {lines} of the lines\n\n{render_gaps(found, within)}")


def cases(
    task: TaskFile,
    original: Annotated[bool, Option("--original", help="Leave out cases that copy from upstream's files.")] = False,
    max_size: Annotated[int | None, Option(metavar="BYTES", min=0, help="Leave out the largest, to fit.")] = None,
    sandbox: SandboxChoice = "auto",
    out: Out = DEFAULT_OUT,
) -> None:
    """Print the stored cases that a later --corpus needs."""
    from fuzzgen.cli.workspace import open_shared_workspace
    from fuzzgen.suite.cases_file import cases_file

    with open_shared_workspace(task, out, sandbox) as workspace:
        sys.stdout.buffer.writelines(cases_file(workspace.view, original, max_size))


def mcp(
    task: TaskFile,
    client_timeout: Annotated[
        int, Option(metavar="SECONDS", min=10, help="How long the client waits for a call. Each is answered sooner.")
    ] = 60,
    examples: Examples = True,
    sandbox: SandboxChoice = "auto",
    out: Out = DEFAULT_OUT,
) -> None:
    """Serve the agent's tools to an MCP client, over stdio."""
    import asyncio
    from importlib.util import find_spec

    from fuzzgen.cli.display import MessagePrinter
    from fuzzgen.fuzzer.mcp_service import open_service
    from fuzzgen.fuzzer.settings import parse_settings
    from fuzzgen.task import load_task

    if not find_spec("mcp"):
        raise InputError("this needs the MCP SDK: pip install 'fuzzgen[mcp]'")
    from fuzzgen.cli.mcp import serve

    settings = parse_settings(out=out, sandbox=sandbox, examples=examples)
    with open_service(load_task(task), settings, MessagePrinter(), client_timeout) as service:
        asyncio.run(serve(service))
