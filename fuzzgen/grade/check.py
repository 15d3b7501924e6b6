"""Grades a program against a suite, in the sandbox."""

import os
import shutil
import tempfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from fuzzgen.build.archives import is_archive
from fuzzgen.errors import InputError
from fuzzgen.grade.behaviours import behaviours_of
from fuzzgen.grade.result import Grade, TestResult
from fuzzgen.grade.submission import build_submission
from fuzzgen.harness import to_name
from fuzzgen.sandbox import Mount, Sandbox, SystemRequirements, open_sandbox
from fuzzgen.suite.folder import PREVIOUS, Suite, Test, read_suite
from fuzzgen.suite.replay import PROGRAM_FOLDER, replay_tests
from fuzzgen.suite.tags import reject_misspelled_tags

MAX_SIBLINGS = 200


def check(
    suite: Path | str,
    program: Path | str,
    *,
    without: Collection[str] = (),
    sandbox: str = "auto",
    jobs: int | None = None,
) -> Grade:
    """Runs every test of `suite` on `program`, leaving out tests with a tag in `without`.

    `program` is an executable, or a submission: a folder or an archive whose compile.sh builds ./executable.
    """
    folder = Path(suite)
    path = Path(program)
    frozen = read_suite(folder)
    left_out = {without} if isinstance(without, str) else set(without)
    if not (path.is_file() or path.is_dir()):
        raise InputError(f"{path} is not a file or a folder: give the path of the program or submission to grade")
    if path.is_dir() or is_archive(path):
        return grade(frozen, path, left_out, sandbox_for(frozen, sandbox), jobs)
    if not os.access(path, os.X_OK):
        raise InputError(f"{path} is not executable: chmod +x it")
    tests = _selected_tests(frozen, left_out)
    opened_sandbox = sandbox_for(frozen, sandbox)
    with _program_mounts(path.resolve(), folder.resolve(), opened_sandbox) as mounts:
        results = _run_tests(frozen, tests, opened_sandbox.locate(mounts[0]), mounts, opened_sandbox, jobs)
    return Grade(str(frozen.manifest.get("task")), tuple(results), len(frozen.tests) - len(tests))


def grade(suite: Suite, submission: Path | None, without: Collection[str], sandbox: Sandbox, jobs: int | None) -> Grade:
    """Builds and grades a submission. One that is missing or does not build fails every test."""
    tests = _selected_tests(suite, without)
    not_run = tuple(_result(test, 0.0, "it was not run") for test in tests)
    all_failed = Grade(str(suite.manifest.get("task")), not_run, len(suite.tests) - len(tests), "nothing was handed in")
    if submission is None:
        return all_failed
    with build_submission(submission, suite.manifest["gold_sha256"], set(map(to_name, suite.assets)), sandbox) as build:
        result = replace(all_failed, problem=build.problem, language=build.language, gold_copies=build.gold_copies)
        if build.problem:
            return result
        program = f"{sandbox.locate(build.workspace)}/executable"
        return replace(result, results=tuple(_run_tests(suite, tests, program, [build.workspace], sandbox, jobs)))


def sandbox_for(suite: Suite, choice: str) -> Sandbox:
    """Opens a sandbox for grading.

    An image gets the packages of the gold build. The host is not checked for them, since a rewrite may need none.
    """
    build = suite.manifest["build"]
    return open_sandbox(
        choice, SystemRequirements(build["image"], tuple(build["packages"]), build["compiler"]), require_packages=False
    )


def _selected_tests(suite: Suite, without: Collection[str]) -> list[Test]:
    reject_misspelled_tags(without)
    return [test for test in suite.tests if not any(tag in without for tag in test.case.tags)]


def _result(test: Test, seconds: float, failure: str | None) -> TestResult:
    case = test.case
    return TestResult(test.id, case.name, case.tags, seconds, failure, test.stem, behaviours_of(case, test.expected))


def _run_tests(
    suite: Suite, tests: Sequence[Test], path: str, mounts: Sequence[Mount], sandbox: Sandbox, jobs: int | None
) -> list[TestResult]:
    replayed = replay_tests(suite, tests, path, mounts, sandbox, jobs)
    return [_result(each.test, each.seconds, each.failure) for each in replayed]


@contextmanager
def _program_mounts(executable: Path, suite: Path, sandbox: Sandbox) -> Iterator[list[Mount]]:
    """Yields mounts for the program and, if it is a script, for the sibling files that it may load.

    Hidden files, the home folder and the suite are never mounted.
    """
    target = f"{PROGRAM_FOLDER}/{executable.name}"
    if not sandbox.isolates:
        yield [Mount(executable, target)]
        return
    with tempfile.TemporaryDirectory(prefix="fuzzgen-") as scratch:
        copy = Path(shutil.copyfile(executable, Path(scratch, "program")))  # the sandbox's user may not be its owner
        copy.chmod(0o755)
        with copy.open("rb") as file:
            is_script = file.read(2) == b"#!"
        folder = executable.parent
        siblings = list[Path]()
        if is_script and not Path.home().resolve().is_relative_to(folder) and str(folder) != tempfile.gettempdir():
            siblings = [
                path
                for path in sorted(folder.iterdir())
                if path != executable
                and not path.name.startswith(".")
                and _is_file_or_folder(path)
                and not _reveals_suite(path, suite)
            ]
        yield [
            Mount(copy, target),
            *(Mount(path, f"{PROGRAM_FOLDER}/{path.name}") for path in siblings[:MAX_SIBLINGS]),
        ]


def _is_file_or_folder(path: Path) -> bool:
    return not path.is_symlink() and (path.is_file() or path.is_dir())


def _reveals_suite(path: Path, suite: Path) -> bool:
    """Returns whether `path` would reveal expectations: it holds the suite, is in it, or is the previous suite."""
    return suite.is_relative_to(path) or path.is_relative_to(suite) or path == suite.with_name(PREVIOUS)
