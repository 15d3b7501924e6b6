"""The commands that work on suites alone, with no task file."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from fuzzgen.cli.flags import AsJson, Jobs, SandboxChoice, TextOnly, Without, parse_tags


def check(
    suite: Annotated[Path, Argument(metavar="SUITE", help="A suite's folder.")],
    program: Annotated[
        Path, Argument(metavar="PROGRAM", help="An executable, or a folder or archive with compile.sh.")
    ],
    without: Without = None,
    text_only: TextOnly = False,
    junit: Annotated[Path | None, Option(metavar="FILE", help="Also write the results as JUnit XML.")] = None,
    show: Annotated[int, Option(metavar="N", min=0, help="How many failures to explain.")] = 20,
    jobs: Jobs = None,
    sandbox: SandboxChoice = "auto",
    as_json: AsJson = False,
) -> None:
    """Grade a program or a submission against a suite. Exits 1 unless every test passes."""
    from fuzzgen.cli.results import grade_summary, print_json
    from fuzzgen.grade.check import check

    grade = check(suite, program, without=parse_tags(without), sandbox=sandbox, jobs=jobs, text_only=text_only)
    if as_json:
        print_json(grade.as_json())
    else:
        print(grade_summary(grade, show))
    if junit:
        junit.parent.mkdir(parents=True, exist_ok=True)
        junit.write_bytes(grade.as_junit())
    raise Exit(0 if grade.resolved else 1)


def leaderboard(
    suites: Annotated[Path, Argument(metavar="SUITES", help="The --out of run, or the --to of export.")],
    submissions: Annotated[Path, Argument(metavar="SUBMISSIONS", help="A folder of SOLVER/TASK/submission.tar.gz.")],
    without: Without = None,
    text_only: TextOnly = False,
    jobs: Jobs = None,
    sandbox: SandboxChoice = "auto",
    as_json: AsJson = False,
) -> None:
    """Grade many solvers on many tasks."""
    from fuzzgen.cli.display import MessagePrinter
    from fuzzgen.cli.results import leaderboard_table, print_json
    from fuzzgen.grade.leaderboard import leaderboard

    standings = leaderboard(suites, submissions, parse_tags(without), sandbox, jobs, MessagePrinter().say, text_only)
    if as_json:
        print_json({"solvers": [standing.as_json() for standing in standings]})
    else:
        print(leaderboard_table(standings))


def diff(
    old: Annotated[Path, Argument(metavar="OLD", help="A suite's folder.")],
    new: Annotated[Path, Argument(metavar="NEW", help="The suite that follows it.")],
    as_markdown: Annotated[bool, Option("--markdown", help="Print the result for a pull request.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show how the tests of two suites differ."""
    from fuzzgen.cli.results import print_json
    from fuzzgen.suite.diff import compare
    from fuzzgen.suite.folder import read_suite

    difference = compare(read_suite(old), read_suite(new))
    if as_json:
        print_json(difference.as_json())
    else:
        print(difference.as_markdown() if as_markdown else difference.as_text())
