"""Grades a program against a suite, in the sandbox."""

import os
import shutil
import tempfile
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from queue import SimpleQueue

from fuzzgen.errors import InputError
from fuzzgen.mismatch import explain
from fuzzgen.records import decode_program
from fuzzgen.replay import comparable
from fuzzgen.sandbox import Mount, Replay, Room, Sandbox, Worker, open_sandbox
from fuzzgen.suite.folder import Suite, Test, read_suite
from fuzzgen.suite.grade import Grade, TestResult

CANDIDATE = "/opt/candidate"
MOST_NEIGHBOURS = 200


def check(
    suite: Path | str,
    program: Path | str,
    *,
    without: Collection[str] = (),
    sandbox: str = "auto",
    jobs: int | None = None,
) -> Grade:
    """Runs every test of `suite` on the executable `program`, leaving out tests with a tag in `without`."""
    folder, executable = Path(suite), Path(program)
    frozen = read_suite(folder)
    if not executable.is_file():
        raise InputError(f"{executable} is not a file: give the path of the program to grade")
    if not os.access(executable, os.X_OK):
        raise InputError(f"{executable} is not executable: chmod +x it")
    left_out = {without} if isinstance(without, str) else set(without)
    tests = [test for test in frozen.tests if left_out.isdisjoint(test.case.tags)]
    box = open_sandbox(sandbox)
    with _shown(executable.resolve(), folder.resolve(), box) as mounts:
        results = replay_tests(frozen, tests, mounts, box, jobs or os.cpu_count() or 1)
    return Grade(str(frozen.manifest.get("task")), tuple(results), len(frozen.tests) - len(tests))


def replay_tests(
    suite: Suite, tests: Sequence[Test], mounts: Sequence[Mount], sandbox: Sandbox, jobs: int
) -> list[TestResult]:
    """Runs tests as pytest would, each with assets of its own. The first mount is the program."""
    settings = suite.manifest["program"]
    program = decode_program(settings, sandbox.locate(mounts[0]))
    reads = [Mount(Path(path), path) for path in settings["reads"] if sandbox.uses_host and _may_show(Path(path))]
    idle: SimpleQueue[Worker] = SimpleQueue()

    def grade(test: Test) -> TestResult:
        worker = idle.get()
        try:
            (run,) = worker.replay(Replay(program, [test.case], fresh=True))
        finally:
            idle.put(worker)
        expected, actual = (comparable(test.case, seen, program) for seen in (test.expected, run.observation))
        failure = None if actual == expected else explain(test.case, expected, actual, program.invoked_as)
        return TestResult(test.id, test.case.name, test.case.tags, run.seconds, failure, test.stem)

    with ExitStack() as stack:
        for _ in range(jobs):
            idle.put(stack.enter_context(Worker(sandbox, Room((*mounts, *reads), suite.assets))))
        pool = ThreadPoolExecutor(jobs)
        stack.callback(pool.shutdown, cancel_futures=True)
        return list(pool.map(grade, tests))


def _may_show(path: Path) -> bool:
    """A manifest may ask for the system's files, but not for the user's."""
    real, home = path.resolve(), Path.home().resolve()
    return real.exists() and not real.is_relative_to(home) and not home.is_relative_to(real)


@contextmanager
def _shown(executable: Path, suite: Path, sandbox: Sandbox) -> Iterator[list[Mount]]:
    """The program, and beside a script the neighbours that it may load: never hidden files, a home or the suite."""
    target = f"{CANDIDATE}/{executable.name}"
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
        yield [Mount(copy, target), *(Mount(path, f"{CANDIDATE}/{path.name}") for path in neighbours[:MOST_NEIGHBOURS])]


def _is_plain(path: Path) -> bool:
    return not path.is_symlink() and (path.is_file() or path.is_dir())


def _holds(path: Path, suite: Path) -> bool:
    """Whether a neighbour would show expectations: the suite, a part of it, or the suite that it replaced."""
    return suite.is_relative_to(path) or path.is_relative_to(suite) or path == suite.with_name("previous-suite")
