"""Grades a program against a suite, in the sandbox."""

import os
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from fuzzgen.build.archives import is_archive
from fuzzgen.errors import FuzzgenError, InputError
from fuzzgen.grade.answers import Answers
from fuzzgen.grade.behaviours import behaviours_of
from fuzzgen.grade.faults import find_sandbox_fault, hit_memory_limit
from fuzzgen.grade.program import StagedProgram, stage_program
from fuzzgen.grade.result import Grade, TestResult
from fuzzgen.grade.submission import build_submission
from fuzzgen.harness import to_name
from fuzzgen.sandbox import Sandbox, SystemRequirements, open_sandbox
from fuzzgen.sandbox.messages import Limits
from fuzzgen.suite.folder import Suite, Test, read_suite
from fuzzgen.suite.replay import replay_tests
from fuzzgen.suite.tags import reject_misspelled_tags

# A sanitizer reserves terabytes, and Java a share of the machine's memory. The limit counts that, though it is unused.
NO_MEMORY_LIMIT = Limits(memory=1 << 62)
SANITIZER_LIMIT = {b"ASAN_OPTIONS": b"hard_rss_limit_mb=%d" % (Limits().memory >> 20)}


def check(
    suite: Path | str,
    program: Path | str,
    *,
    without: Collection[str] = (),
    sandbox: str = "auto",
    jobs: int | None = None,
    text_only: bool = False,
) -> Grade:
    """Runs every test of `suite` on `program`, leaving out tests with a tag in `without`.

    `program` is an executable, or a submission: a folder or an archive whose compile.sh builds ./executable.
    With `text_only`, screens are compared without their colours and attributes.
    Raises InputError, with the cause, if the sandbox keeps the program from passing tests.
    """
    path = Path(program)
    frozen = read_suite(Path(suite))
    if text_only:
        frozen = frozen.without_styles()
    left_out = {without} if isinstance(without, str) else set(without)
    require_gradable(path)
    if path.is_dir() or is_archive(path):
        result = grade(frozen, path, left_out, sandbox_for(frozen, sandbox), jobs)
    else:
        result = _grade_program(frozen, path.resolve(), left_out, sandbox_for(frozen, sandbox), jobs)
    if result.sandbox_fault:
        advice = "" if sandbox == "none" else "\nFor a program that you trust with your files, pass --sandbox none."
        raise InputError(f"{path} cannot be graded: {result.sandbox_fault}{advice}")
    return result


def require_gradable(path: Path) -> None:
    """Raises InputError unless the path is an executable or a submission."""
    if not (path.is_file() or path.is_dir()):
        raise InputError(f"{path} is not a file or a folder: give the path of the program or submission to grade")
    if not (path.is_dir() or is_archive(path) or os.access(path, os.X_OK)):
        raise InputError(f"{path} is not executable: chmod +x it")


def grade(suite: Suite, submission: Path | None, without: Collection[str], sandbox: Sandbox, jobs: int | None) -> Grade:
    """Builds and grades a submission. One that is missing or does not build fails every test.

    A failure of the sandbox or the disk is returned as the grade's `sandbox_fault`, so that others can still be graded.
    """
    tests = _selected_tests(suite, without)
    result = _ungraded(suite, tests)
    if submission is None:
        return replace(result, problem="nothing was handed in")
    answers = Answers(suite)
    try:
        with build_submission(submission, answers, set(map(to_name, suite.assets)), sandbox) as build:
            result = replace(
                result,
                problem=build.problem,
                language=build.language,
                gold_copies=build.gold_copies,
                withheld=build.withheld,
            )
            if build.problem:
                return result
            program = StagedProgram(f"{sandbox.locate(build.workspace)}/executable", (build.workspace,))
            results, fault = _run_tests(suite, tests, program, answers, sandbox, jobs)
            return replace(result, results=results, sandbox_fault=fault)
    except (FuzzgenError, OSError) as error:
        return replace(result, sandbox_fault=str(error))


def _grade_program(suite: Suite, path: Path, without: Collection[str], sandbox: Sandbox, jobs: int | None) -> Grade:
    tests = _selected_tests(suite, without)
    answers = Answers(suite)
    with stage_program(path, answers, sandbox) as program:
        results, fault = _run_tests(suite, tests, program, answers, sandbox, jobs)
    return replace(_ungraded(suite, tests), results=results, withheld=program.withheld, sandbox_fault=fault)


def sandbox_for(suite: Suite, choice: str) -> Sandbox:
    """Opens a sandbox for grading.

    An image gets the packages of the gold build. The host is not checked for them, since a rewrite may need none.
    """
    build = suite.manifest["build"]
    return open_sandbox(
        choice, SystemRequirements(build["image"], tuple(build["packages"]), build["compiler"]), require_packages=False
    )


def _selected_tests(suite: Suite, without: Collection[str]) -> list[Test]:
    reject_misspelled_tags(without, (test.case for test in suite.tests))
    return [test for test in suite.tests if not any(tag in without for tag in test.case.tags)]


def _result(test: Test, seconds: float, failure: str | None) -> TestResult:
    case = test.case
    return TestResult(test.id, case.name, case.tags, seconds, failure, test.stem, behaviours_of(case, test.expected))


def _ungraded(suite: Suite, tests: Sequence[Test]) -> Grade:
    not_run = tuple(_result(test, 0.0, "it was not run") for test in tests)
    return Grade(str(suite.manifest.get("task")), not_run, len(suite.tests) - len(tests))


def _run_tests(
    suite: Suite, tests: Sequence[Test], program: StagedProgram, answers: Answers, sandbox: Sandbox, jobs: int | None
) -> tuple[tuple[TestResult, ...], str | None]:
    """Returns the results, and how the sandbox kept tests from passing, if it did."""
    replayed = replay_tests(suite, tests, program.path, program.mounts, sandbox, jobs, env=program.env)
    limited = [each.test for each in replayed if hit_memory_limit(each)]
    env = program.env | SANITIZER_LIMIT
    again = replay_tests(suite, limited, program.path, program.mounts, sandbox, jobs, env=env, limits=NO_MEMORY_LIMIT)
    final = list({each.test.id: each for each in (*replayed, *again)}.values())
    results = tuple(_result(each.test, each.seconds, each.failure) for each in final)
    return results, find_sandbox_fault(suite, final, program, answers, sandbox)
