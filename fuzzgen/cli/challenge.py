"""The `challenge` command, and its result as text."""

import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from fuzzgen.cli.flags import (
    DEFAULT_OUT,
    ApiBase,
    AsJson,
    Cost,
    Effort,
    Examples,
    Jobs,
    ModelName,
    Out,
    Price,
    SandboxChoice,
    TaskFile,
    Tokens,
)

if TYPE_CHECKING:
    from fuzzgen.differential.result import ChallengeResult, Difference, TestOutcomes

MAX_LISTED_TESTS = 10
MAX_INPUTS = 3


def challenge(
    task: TaskFile,
    programs: Annotated[
        list[Path], Argument(metavar="PROGRAM", help="Executables, or folders or archives with compile.sh.")
    ],
    time: Annotated[str | None, Option(metavar="90s|5m", help="How long to search.  [default: 1m]")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Report the differences, and add no test.")] = False,
    show: Annotated[int, Option(metavar="N", min=0, help="How many differences of each program to explain.")] = 20,
    seed: Annotated[int | None, Option(metavar="N", help="Seeds the search.")] = None,
    examples: Examples = True,
    model: ModelName = None,
    api_base: ApiBase = None,
    effort: Effort = None,
    price: Price = None,
    cost: Cost = 3.0,
    tokens: Tokens = None,
    jobs: Jobs = None,
    sandbox: SandboxChoice = "auto",
    out: Out = DEFAULT_OUT,
    as_json: AsJson = False,
) -> None:
    """Find where rewrites differ, and add tests for it."""
    from fuzzgen.cli.display import ProgressDisplay
    from fuzzgen.cli.results import print_json
    from fuzzgen.differential.campaign import challenge

    with ProgressDisplay() as display:
        result = challenge(
            task,
            programs,
            dry_run=dry_run,
            watcher=display,
            time=time,
            seed=seed,
            examples=examples,
            model=model,
            api_base=api_base,
            effort=effort,
            price=price,
            cost=cost,
            tokens=tokens,
            jobs=jobs,
            sandbox=sandbox,
            out=out,
        )
    if as_json:
        print_json(result.as_json())
    else:
        print(challenge_summary(result, show))


def challenge_summary(result: "ChallengeResult", max_differences: int) -> str:
    from fuzzgen.harness import printable

    blocks: list[str] = []
    for rewrite in result.rewrites:
        shown = rewrite.differences[:max_differences]
        blocks += (_difference(number, each) for number, each in enumerate(shown, 1))
        if len(rewrite.differences) > len(shown):
            blocks.append(f"... and {len(rewrite.differences) - len(shown)} more")
        blocks.append(f"{printable(rewrite.name)}: {rewrite} ({rewrite.compared:,} cases compared)")
    if len(result.rewrites) > 1:
        blocks.append(_tests("tell the rewrites apart", result.distinguishing))
        blocks.append(_tests("are passed by no rewrite, and so may be unfair", result.passed_by_none))
    added = f"added {result.added:,} {'test' if result.added == 1 else 'tests'} to the suite, with the tag challenge"
    blocks.append(f"{result.task}: {'this was a dry run, so no test was added' if result.dry_run else added}")
    return printable("\n\n".join(blocks), keep="\n")


def _difference(number: int, difference: "Difference") -> str:
    from fuzzgen.harness import decode_case, excerpt, printable

    case = decode_case(difference.case)
    inputs = [(printable(name), entry.data) for name, entry in case.files.items() if entry.kind == "file"]
    inputs += [("stdin", step.stdin) for step in case.steps if step.stdin]
    notes = [f"{difference.cases:,} case{'s' if difference.cases > 1 else ''}"]
    notes += [] if difference.documented else ["undocumented"]
    notes += ["the suite caught it already"] if difference.caught else []
    lines = [f"$ {difference.command}", *(f"{name}: {excerpt(data)}" for name, data in inputs[:MAX_INPUTS])]
    body = textwrap.indent("\n".join([*lines, difference.diff]), "   ")
    return f"{number}. {difference.title} [{', '.join(notes)}]\n{body}"


def _tests(claim: str, tests: Sequence["TestOutcomes"]) -> str:
    from fuzzgen.harness import printable

    lines = [f"{len(tests):,} tests {claim}{':' if tests else '.'}"]
    for test in tests[:MAX_LISTED_TESTS]:
        passed_by = f": passed by {', '.join(test.passed_by)}" if test.passed_by else ""
        lines.append(printable(f"  {test.name} [{test.id}]{passed_by}"))
    if len(tests) > MAX_LISTED_TESTS:
        lines.append(f"  ... and {len(tests) - MAX_LISTED_TESTS:,} more, which --json and the report list")
    return "\n".join(lines)
