"""Runs a suite's tests on a program, in the sandbox, with the harness that the suite's manifest names."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from fuzzgen.harness import decode_program
from fuzzgen.pool import Pool
from fuzzgen.sandbox import Mount, ReplayRequest, Sandbox, SandboxSpec, Worker, cores
from fuzzgen.suite.folder import Suite, Test

PROGRAM_FOLDER = "/opt/candidate"  # where the sandbox shows the program that is tested


@dataclass(frozen=True)
class Replayed:
    test: Test
    seconds: float
    failure: str | None  # how the program differed, in words
    harness_error: bool = False  # whether the failure is that fuzzgen could not run the test


def replay_tests(
    suite: Suite, tests: Sequence[Test], path: str, mounts: Sequence[Mount], sandbox: Sandbox, jobs: int | None
) -> list[Replayed]:
    """Runs tests as pytest would, each with its own copy of the assets, on the program that `mounts` show at `path`."""
    settings = suite.manifest["program"]
    program = decode_program(settings, path)
    reads = [Mount(Path(path), path) for path in settings["reads"] if sandbox.uses_host and _may_mount(Path(path))]
    workers = Pool(lambda: Worker(sandbox, SandboxSpec((*mounts, *reads), suite.assets)))

    def replay(test: Test) -> Replayed:
        with workers.borrow() as worker:
            (run,) = worker.replay(ReplayRequest(program, [test.case], fresh=True, format=suite.harness.format))
        if run.harness_error:
            return Replayed(
                test, run.seconds, f"fuzzgen could not run the test: {run.harness_error}", harness_error=True
            )
        return Replayed(test, run.seconds, suite.harness.failure(test.case, test.expected, run.observation, program))

    with ExitStack() as stack:
        stack.enter_context(closing(workers))
        threads = ThreadPoolExecutor(jobs or cores())
        stack.callback(threads.shutdown, cancel_futures=True)
        return list(threads.map(replay, tests))


def _may_mount(path: Path) -> bool:
    """A manifest may ask for the system's files, but not for the user's."""
    real = path.resolve()
    home = Path.home().resolve()
    return real.exists() and not real.is_relative_to(home) and not home.is_relative_to(real)
