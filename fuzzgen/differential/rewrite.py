"""A rewrite in the sandbox, which can be run on any case."""

import os
import statistics
import threading
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path

from fuzzgen.build.archives import is_archive
from fuzzgen.errors import FuzzgenError, InputError
from fuzzgen.executor import Execution
from fuzzgen.grade.answers import Answers
from fuzzgen.grade.check import NO_MEMORY_LIMIT, SANITIZER_LIMIT, require_gradable
from fuzzgen.grade.faults import find_sandbox_fault, hit_memory_limit
from fuzzgen.grade.program import StagedProgram, stage_program
from fuzzgen.grade.submission import IGNORED_FOLDERS, LANGUAGES, build_submission
from fuzzgen.harness import Observation, Program, to_name
from fuzzgen.manual import files_below
from fuzzgen.pool import Pool
from fuzzgen.sandbox import ReplayRequest, SandboxSpec, Worker
from fuzzgen.sandbox.messages import Limits
from fuzzgen.suite.folder import Suite
from fuzzgen.suite.replay import replay_tests
from fuzzgen.target import FuzzTarget

PROBE_TESTS = 2  # that show whether the program can run in the sandbox at all
MIN_TIMEOUT = 0.5  # seconds
MEDIAN_FACTOR = 10  # times the rewrite's usual run
GOLD_FACTOR = 100  # times the original's run of the same case


class Rewrite:
    """Thread-safe."""

    def __init__(self, name: str, program: Program, workers: Pool[Worker], sources: Mapping[str, Path]) -> None:
        self.name = name
        self.program = program
        self.sources = sources  # by their paths in its folder
        self._workers = workers
        self._durations = deque[float](maxlen=51)
        self._lock = threading.Lock()

    def run(self, gold: Execution, is_patient: bool = False) -> Observation:
        """Runs the case of an execution of the original. Only a patient run gets the task's whole timeout."""
        timeout = self.program.timeout if is_patient else self._short_timeout(gold)
        program = replace(self.program, timeout=timeout, max_output=min(gold.ample_output, self.program.max_output))
        with self._workers.borrow() as worker:
            (run,) = worker.replay(ReplayRequest(program, [gold.as_test]))
        if run.harness_error:
            raise FuzzgenError(f"{self.name} could not be run: {run.harness_error}")
        if not run.observation[-1].fault:
            with self._lock:
                self._durations.append(run.seconds)
        return run.observation

    def _short_timeout(self, gold: Execution) -> float:
        """How long to wait before a run is suspected of hanging."""
        with self._lock:
            usual = statistics.median(self._durations or [0])
        return min(max(MIN_TIMEOUT, MEDIAN_FACTOR * usual, GOLD_FACTOR * gold.seconds), self.program.timeout)


@contextmanager
def open_rewrite(path: Path, target: FuzzTarget, suite: Suite) -> Iterator[Rewrite]:
    """Builds or copies a program as `check` does. Raises InputError if it does not build, or cannot run there."""
    require_gradable(path)
    sandbox = target.sandbox
    answers = Answers(suite)
    with ExitStack() as stack:
        if path.is_dir() or is_archive(path):
            build = stack.enter_context(build_submission(path, answers, set(map(to_name, suite.assets)), sandbox))
            if build.problem:
                raise InputError(f"{path} cannot be challenged, because {build.problem}")
            staged = StagedProgram(f"{sandbox.locate(build.workspace)}/executable", (build.workspace,))
            sources = _source_files(build.workspace.source)
        else:
            staged = stack.enter_context(stage_program(path.resolve(), answers, sandbox))
            neighbours = _source_files(staged.mounts[0].source) if staged.mounts else {}
            sources = {path.name: path.resolve(), **neighbours}
        tests = suite.tests[:PROBE_TESTS]
        probes = replay_tests(suite, tests, staged.path, staged.mounts, sandbox, None, env=staged.env)
        needs_memory = any(map(hit_memory_limit, probes))
        if fault := not needs_memory and find_sandbox_fault(suite, probes, staged, answers, sandbox):
            raise InputError(f"{path} cannot be challenged: {fault}")
        program = target.program(staged.path)
        program = replace(program, env={**program.env, **staged.env, **(SANITIZER_LIMIT if needs_memory else {})})
        limits = NO_MEMORY_LIMIT if needs_memory else Limits()
        spec = SandboxSpec((*staged.mounts, *target.reads), target.assets, limits=limits)
        workers = stack.enter_context(closing(Pool(lambda: Worker(sandbox, spec))))
        yield Rewrite(os.fspath(path), program, workers, sources)


def _source_files(root: Path) -> dict[str, Path]:
    found = {path.relative_to(root): path for path in files_below(root, ".") if path.suffix in LANGUAGES}
    return {str(name): path for name, path in found.items() if IGNORED_FOLDERS.isdisjoint(name.parts)}
