"""Runs a suite's tests on a program, in the sandbox, with the harness that the suite's manifest names."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path

from fuzzgen.harness import Observation, decode_program
from fuzzgen.pool import Pool
from fuzzgen.sandbox import Mount, ReplayRequest, Sandbox, SandboxSpec, Worker, cores
from fuzzgen.sandbox.messages import Limits
from fuzzgen.suite.folder import Suite, Test
from fuzzgen.target import host_mounts

PROGRAM_FOLDER = "/opt/candidate"  # where the sandbox shows the program that is tested
ERROR_BYTES = 2000  # that are kept from each end of an error message


@dataclass(frozen=True)
class Replayed:
    test: Test
    seconds: float
    failure: str | None  # how the program differed, in words
    harness_error: bool = False  # whether the failure is that fuzzgen could not run the test
    timed_out: bool = False
    unexpected_error: str = ""  # the stderr of the first step that ended in an error other than the expected one
    trace: bytes = b""


def replay_tests(
    suite: Suite,
    tests: Sequence[Test],
    path: str,
    mounts: Sequence[Mount],
    sandbox: Sandbox,
    jobs: int | None,
    *,
    env: Mapping[bytes, bytes] | None = None,
    limits: Limits | None = None,
    trace: bool = False,
) -> list[Replayed]:
    """Runs tests as pytest would, each with its own copy of the assets, on the program that `mounts` show at `path`.

    `env` adds to the suite's variables, and `trace` runs the tests under strace.
    """
    settings = suite.manifest["program"]
    program = decode_program(settings, path)
    program = replace(program, env={**program.env, **(env or {})})
    reads = host_mounts(path for path in settings["reads"] if sandbox.uses_host and _may_mount(Path(path)))
    spec = SandboxSpec((*mounts, *reads), suite.assets, limits=limits or Limits())
    workers = Pool(lambda: Worker(sandbox, spec))

    def replay(test: Test) -> Replayed:
        request = ReplayRequest(program, [test.case.expecting(test.expected)], fresh=True, trace=trace)
        with workers.borrow() as worker:
            (run,) = worker.replay(request)
        if run.harness_error:
            return Replayed(
                test, run.seconds, f"fuzzgen could not run the test: {run.harness_error}", harness_error=True
            )
        failure = suite.harness.failure(test.case, test.expected, run.observation, program)
        return Replayed(
            test,
            run.seconds,
            failure,
            timed_out=any(outcome.fault == "hang" for outcome in run.observation),
            unexpected_error=_unexpected_error(test.expected, run.observation) if failure else "",
            trace=run.trace,
        )

    with ExitStack() as stack:
        stack.enter_context(closing(workers))
        threads = ThreadPoolExecutor(jobs or cores())
        stack.callback(threads.shutdown, cancel_futures=True)
        return list(threads.map(replay, tests))


def _unexpected_error(expected: Observation, actual: Observation) -> str:
    for wanted, outcome in zip(expected, actual, strict=False):
        error = outcome.stderr
        if not outcome.succeeded and error != wanted.stderr:
            if len(error) > 2 * ERROR_BYTES:
                error = error[:ERROR_BYTES] + b"\n" + error[-ERROR_BYTES:]
            return error.decode(errors="replace")
    return ""


def _may_mount(path: Path) -> bool:
    """A manifest may ask for the system's files, but not for the user's."""
    real = path.resolve()
    home = Path.home().resolve()
    return real.exists() and not real.is_relative_to(home) and not home.is_relative_to(real)
