"""Checks that a case gives the same result with and without the host's programs and files that it touches.

A helper is a program that the case starts, and that is neither standard nor listed in `program.reads`.
"""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import replace

from fuzzgen.executor.runner import Runner
from fuzzgen.harness import BASE_ENV, Case, Entry, Step, from_name, to_name
from fuzzgen.pool import Pool
from fuzzgen.target import FuzzTarget
from fuzzgen.triage import syscall_policy
from fuzzgen.triage.diagnosis import require_no_harness_error
from fuzzgen.triage.processes import program_of
from fuzzgen.triage.reads import is_installed, within
from fuzzgen.triage.refusal import Refusal, RefusalReason
from fuzzgen.triage.syscall_policy import STANDARD_PROGRAMS, host_refusal
from fuzzgen.triage.traced_run import TracedRun, run_traced

LINKS_FOLDER = ".fuzzgen-path"  # in the case's home. It holds a link to each allowed program.


class HostDependence:
    """Thread-safe."""

    def __init__(self) -> None:
        self._runners_with: dict[tuple[str, ...], Pool[Runner]] = {}  # by the further files that their sandboxes show

    def close(self) -> None:
        for runners in self._runners_with.values():
            runners.close()

    def check(self, runner: Runner, run: TracedRun) -> TracedRun:
        """Raises Refusal if the case depends on the host. Returns its run without helpers, or else `run` itself."""
        bare = _without_helpers_on_path(runner, run)
        calls = syscall_policy.without_helper_calls(bare.calls, bare.bounds)
        helpers = syscall_policy.helpers_started(calls, bare.bounds)  # started by their full paths
        files = syscall_policy.host_files(calls, bare.bounds)
        if helpers and not _is_same_without(runner, bare, helpers):
            raise host_refusal("it starts", helpers)
        if files and not _is_same_without(runner, bare, (*files, *helpers)):
            raise host_refusal("its result depends on", _files_at_fault(runner, bare, files))
        if unshown := syscall_policy.unshown_config_files(calls, bare.bounds):
            self._require_same_with(runner.target, bare, unshown)
        calls = [call for call in calls if program_of(call) not in helpers]
        return replace(bare, calls=calls)

    def _require_same_with(self, target: FuzzTarget, run: TracedRun, files: tuple[str, ...]) -> None:
        """Nothing of this run is reported but that it failed, as the program could copy the files into a message."""
        program = target.task.program
        program = program.model_copy(update={"reads": (*program.reads, *files)})
        showing = replace(target, task=target.task.model_copy(update={"program": program}))
        with self._runners_with.setdefault(files, Pool(lambda: Runner(showing))).borrow() as runner:
            try:
                rerun = run_traced(runner, run.execution.case, run.conditions)
            except Refusal:
                raise host_refusal("it looks for", files) from None
        if rerun.execution.observation != run.execution.observation:
            raise host_refusal("its result depends on", files)


def forbid_pinned_messages(run: TracedRun, programs: Sequence[str]) -> None:
    """Refuses a case that expects an error message of a standard program, unless the task lists that program."""
    for path in programs:
        name = posixpath.basename(path)
        if name not in STANDARD_PROGRAMS or run.bounds.lists(path):
            continue
        message = re.compile(rb"(^|[/\n])" + re.escape(name.encode()) + b": ")
        if any(message.search(outcome.stderr) for outcome in run.execution.observation):
            detail = f"it pins an error message of {name}, whose wording differs between systems"
            raise Refusal(RefusalReason.HOST_FILE, detail, f"an error message of {name}", (path,))


def _without_helpers_on_path(runner: Runner, run: TracedRun) -> TracedRun:
    """Runs the case with a PATH that has only allowed programs, so that what it does in a helper's place is traced."""
    helpers = syscall_policy.helpers_started(run.calls, run.bounds)
    if not helpers:
        return run
    bare = run_traced(runner, _with_allowed_path(runner.target, run), run.conditions, run.bounds.inputs)
    if bare.execution.observation != run.execution.observation:
        raise host_refusal("it starts", helpers)
    return bare


def _with_allowed_path(target: FuzzTarget, run: TracedRun) -> Case:
    bounds = run.bounds
    started = [path for path in syscall_policy.programs_started(run.calls, bounds) if bounds.allows_program(path)]
    programs = [*(f"/usr/bin/{name}" for name in STANDARD_PROGRAMS), *bounds.reads, *started]
    links = {
        from_name(f"~/{LINKS_FOLDER}/{posixpath.basename(path)}"): Entry("symlink", from_name(path))
        for path in programs
    }
    env = {**BASE_ENV, **target.program(bounds.program).env}

    def with_path(step: Step) -> Step:
        folders = to_name({**env, **step.env}[b"PATH"]).split(":")
        kept = [folder for folder in folders if not folder.startswith("/") or bounds.lists(folder)]
        path = ":".join([*kept, f"{bounds.root}/home/{LINKS_FOLDER}"])
        return replace(step, env={**step.env, b"PATH": from_name(path)})

    case = run.execution.case
    return replace(case, files={**case.files, **links}, steps=tuple(map(with_path, case.steps)))


def _is_same_without(runner: Runner, run: TracedRun, paths: Sequence[str]) -> bool:
    rerun = runner.trace(run.execution.case, tuple(paths), run.conditions)
    require_no_harness_error(rerun.execution)
    return rerun.execution.observation == run.execution.observation and b"(INJECTED)" in rerun.log


def _files_at_fault(runner: Runner, run: TracedRun, files: Sequence[str]) -> Sequence[str]:
    """Blames the installed files only if the others do not matter, as listing them would otherwise not help."""
    installed = list(filter(is_installed, files))
    others = [file for file in files if file not in installed and not any(within(each, [file]) for each in installed)]
    if not installed:
        return files
    return others if others and not _is_same_without(runner, run, others) else installed
