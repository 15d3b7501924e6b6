"""Grades a program against a suite, in the sandbox."""

import os
import shutil
import tempfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from fuzzgen.build.unpacking import is_archive
from fuzzgen.errors import InputError
from fuzzgen.grade.behaviours import behaviours_of
from fuzzgen.grade.result import Grade, TestResult
from fuzzgen.grade.submission import built
from fuzzgen.harness import to_name
from fuzzgen.sandbox import Mount, Sandbox, SystemRequirements, open_sandbox
from fuzzgen.suite.folder import PREVIOUS, Suite, Test, read_suite
from fuzzgen.suite.replay import PROGRAM_FOLDER, replay_tests
from fuzzgen.suite.tags import refuse_misspelt

MOST_NEIGHBOURS = 200


def check(
    suite: Path | str,
    program: Path | str,
    *,
    without: Collection[str] = (),
    sandbox: str = "auto",
    jobs: int | None = None,
) -> Grade:
    """Runs every test of `suite` on `program`, leaving out tests with a tag in `without`.

    `program` is an executable, or a submission: a folder or an archive whose compile.sh makes ./executable.
    """
    folder, path = Path(suite), Path(program)
    frozen, left_out = read_suite(folder), {without} if isinstance(without, str) else set(without)
    if not (path.is_file() or path.is_dir()):
        raise InputError(f"{path} is not a file or a folder: give the path of the program or submission to grade")
    if path.is_dir() or is_archive(path):
        return grade(frozen, path, left_out, sandbox_for(frozen, sandbox), jobs)
    if not os.access(path, os.X_OK):
        raise InputError(f"{path} is not executable: chmod +x it")
    tests, box = _counted(frozen, left_out), sandbox_for(frozen, sandbox)
    with _shown(path.resolve(), folder.resolve(), box) as mounts:
        results = _run_tests(frozen, tests, box.locate(mounts[0]), mounts, box, jobs)
    return Grade(str(frozen.manifest.get("task")), tuple(results), len(frozen.tests) - len(tests))


def grade(suite: Suite, submission: Path | None, without: Collection[str], sandbox: Sandbox, jobs: int | None) -> Grade:
    """A submission that is missing or does not build fails every test."""
    tests = _counted(suite, without)
    unrun = tuple(_result(test, 0.0, "it was not run") for test in tests)
    zero = Grade(str(suite.manifest.get("task")), unrun, len(suite.tests) - len(tests), "nothing was handed in")
    if submission is None:
        return zero
    with built(submission, suite.manifest["gold_sha256"], set(map(to_name, suite.assets)), sandbox) as made:
        result = replace(zero, problem=made.problem, language=made.language, gold_copies=made.gold_copies)
        if made.problem:
            return result
        program = f"{sandbox.locate(made.workspace)}/executable"
        return replace(result, results=tuple(_run_tests(suite, tests, program, [made.workspace], sandbox, jobs)))


def sandbox_for(suite: Suite, choice: str) -> Sandbox:
    """An image gets what the gold build had. The host is taken as it is, since a rewrite may need none of that."""
    build = suite.manifest["build"]
    return open_sandbox(
        choice, SystemRequirements(build["image"], tuple(build["packages"]), build["compiler"]), insist=False
    )


def _counted(suite: Suite, without: Collection[str]) -> list[Test]:
    refuse_misspelt(without)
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
def _shown(executable: Path, suite: Path, sandbox: Sandbox) -> Iterator[list[Mount]]:
    """The program, and beside a script the neighbours that it may load: never hidden files, a home or the suite."""
    target = f"{PROGRAM_FOLDER}/{executable.name}"
    if not sandbox.isolates:
        yield [Mount(executable, target)]
        return
    with tempfile.TemporaryDirectory(prefix="fuzzgen-") as scratch:
        copy = Path(shutil.copyfile(executable, Path(scratch, "program")))  # the sandbox's user may not be its owner
        copy.chmod(0o755)
        with copy.open("rb") as file:
            is_script = file.read(2) == b"#!"
        folder, neighbours = executable.parent, list[Path]()
        if is_script and not Path.home().resolve().is_relative_to(folder) and str(folder) != tempfile.gettempdir():
            neighbours = [
                path
                for path in sorted(folder.iterdir())
                if path != executable and not path.name.startswith(".") and _is_plain(path) and not _holds(path, suite)
            ]
        yield [
            Mount(copy, target),
            *(Mount(path, f"{PROGRAM_FOLDER}/{path.name}") for path in neighbours[:MOST_NEIGHBOURS]),
        ]


def _is_plain(path: Path) -> bool:
    return not path.is_symlink() and (path.is_file() or path.is_dir())


def _holds(path: Path, suite: Path) -> bool:
    """Whether a neighbour would show expectations: the suite, a part of it, or the suite that it replaced."""
    return suite.is_relative_to(path) or path.is_relative_to(suite) or path == suite.with_name(PREVIOUS)
