"""Tells the failures that the sandbox caused from those of the program."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from fuzzgen.grade.answers import Answers
from fuzzgen.grade.program import StagedProgram
from fuzzgen.grade.runtimes import in_system, interpreter_of
from fuzzgen.harness import printable
from fuzzgen.sandbox import SCRATCH, Command, Sandbox, SandboxSpec, Worker
from fuzzgen.suite.folder import Suite
from fuzzgen.suite.replay import PROGRAM_FOLDER, Replayed, replay_tests
from fuzzgen.triage.strace import read_trace

MAX_TRACED_TESTS = 5
MAX_PATHS = 500
NEVER_THE_HOSTS = ("/proc", "/sys", "/dev", SCRATCH)
PROBED_BY_LIBRARIES = ("/etc", "/run", "/var/run", "/var/lib", "/var/cache")  # which carry on if a file is missing
FIRST_UNREADABLE = 'for path; do [ -r "$path" ] || { printf %s "$path"; exit; }; done'

_CANNOT_START = re.compile(
    r"cannot start the program: .*|error while loading shared libraries: .*|version `.*' not found.*"
    r"|^(?:/usr/bin/)?env: .*: No such file or directory"
)
_RESERVES_MEMORY = re.compile(r"Sanitizer.*(?:failed to allocate|unable to mmap)|Shadow memory range|os::commit_memory")
_ABSOLUTE_PATH = re.compile(r"(?<![\w.}/])/[^\s:'\"`‘’(),\0]+")  # noqa: RUF001 (GNU tools quote with these)
_PYTHON_MODULE = re.compile(r"No module named '([\w.]+)'")


def hit_memory_limit(result: Replayed) -> bool:
    """Returns whether a runtime gave up as it started, because it could not reserve memory that it would never use."""
    return bool(_RESERVES_MEMORY.search(result.unexpected_error))


def find_sandbox_fault(
    suite: Suite, results: Sequence[Replayed], program: StagedProgram, answers: Answers, sandbox: Sandbox
) -> str | None:
    """Returns how the sandbox kept tests from passing, or None if there is no sign that it did."""
    failed = [result for result in results if result.failure is not None]
    for result in failed:
        if result.harness_error:
            return f"{printable(result.test.case.name)}: {result.failure}"
        if hit_memory_limit(result):
            return "the program cannot reserve the memory that it needs to start: raise `ulimit -d` and `ulimit -v`"
    if not failed or not sandbox.isolates:
        return None
    none_passed = len(failed) == len(results)
    suspects = failed if none_passed else [result for result in failed if result.unexpected_error]
    needed = {}
    for path in _missed_paths(suite, suspects, none_passed, program, sandbox):
        on_host = _host_path(path, program, sandbox)
        if on_host and not any(map(answers.are_in, (on_host, *on_host.parents[:-1]))):
            needed[path] = on_host
    hidden = _first_unreadable(list(needed)[:MAX_PATHS], program, sandbox)
    if hidden in needed:
        return f"the program needs {printable(str(needed[hidden]))}, which it cannot read in the sandbox"
    return next(filter(None, (_stated_fault(result, none_passed, program) for result in suspects)), None)


def _stated_fault(result: Replayed, none_passed: bool, program: StagedProgram) -> str | None:
    """Returns the fault that the program's error message shows, if any."""
    folder = os.path.dirname(program.path)
    for line in result.unexpected_error.splitlines():
        if "Read-only file system" in line and f"{folder}/" in line:
            return f"the program writes to its own folder, which is read-only in the sandbox: {printable(line)}"
    cannot_start = _CANNOT_START.search(result.unexpected_error)
    if not (cannot_start and none_passed and program.original):  # a submission is built where it runs
        return None
    interpreter = interpreter_of(program.original)
    script = f", with its interpreter {printable(str(interpreter))}," if interpreter else ""
    return f"the program{script} does not start in the sandbox: {printable(cannot_start[0])}"


def _missed_paths(
    suite: Suite, suspects: Sequence[Replayed], none_passed: bool, program: StagedProgram, sandbox: Sandbox
) -> Iterator[str]:
    """Yields the paths, in the sandbox, that may have been missing when the tests failed.

    Programs look for many files that they can do without. So unless every test failed, the error must name the file.
    """
    distinct = list({result.unexpected_error: result for result in suspects if not result.timed_out}.values())
    for result in distinct:
        inputs = repr(result.test.case)
        yield from (path for path in _ABSOLUTE_PATH.findall(result.unexpected_error) if path not in inputs)
        for module in _PYTHON_MODULE.findall(result.unexpected_error):  # Python lists folders, which no trace shows
            yield from (f"{PROGRAM_FOLDER}/{module.replace('.', '/')}{suffix}" for suffix in (".py", ""))
    chosen = distinct[:MAX_TRACED_TESTS]
    tests = [result.test for result in chosen]
    traced = replay_tests(suite, tests, program.path, program.mounts, sandbox, 1, env=program.env, trace=True)
    for result, rerun in zip(chosen, traced, strict=True):
        inputs = repr(result.test.case)
        for call in read_trace(rerun.trace, {program.path}, SCRATCH, {}):
            if call.error not in ("ENOENT", "EACCES") or not call.operands:
                continue
            path = Path(call.operands[0].path)
            routine = any(map(path.is_relative_to, PROBED_BY_LIBRARIES)) or str(path) in inputs
            if not routine and (none_passed or path.name in result.unexpected_error):
                yield str(path)


def _host_path(shown: str, program: StagedProgram, sandbox: Sandbox) -> Path | None:
    """Returns the file that the program would have found in place of `shown` outside the sandbox, if there is one."""
    path = Path(os.path.normpath(shown))
    if not path.is_absolute() or len(path.parts) <= 2 or any(map(path.is_relative_to, NEVER_THE_HOSTS)):
        return None
    if in_system(path) or path.is_relative_to("/etc"):
        choices = [path] if sandbox.uses_host else []
    elif program.original:
        choices = [path]
        if path.is_relative_to(Path(PROGRAM_FOLDER).parent):
            choices.append(program.original.parent / os.path.relpath(path, PROGRAM_FOLDER))
    else:  # no grader shows a submission the user's files
        choices = []
    return next((Path(os.path.normpath(each)) for each in choices if os.access(each, os.R_OK)), None)


def _first_unreadable(paths: Sequence[str], program: StagedProgram, sandbox: Sandbox) -> str:
    if not paths:
        return ""
    with Worker(sandbox, SandboxSpec(program.mounts)) as worker:
        return os.fsdecode(worker.run(Command(["sh", "-c", FIRST_UNREADABLE, "sh", *paths])).stdout)
