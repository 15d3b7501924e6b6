"""Runs an existing suite in the sandbox, with the program replaced by a wrapper that records its invocations."""

import json
import os
import shlex
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from fuzzgen.adopt.invocations import Invocation, read_invocation
from fuzzgen.build import trees
from fuzzgen.build.archives import is_archive, scratch_folder, unpack
from fuzzgen.build.builder import GOLD, log_tail
from fuzzgen.coverage import offline_build_environment
from fuzzgen.errors import InputError
from fuzzgen.sandbox import BUILD_LIMITS, Command, Counters, Mount, SandboxSpec, Worker
from fuzzgen.sandbox.folders import take_files
from fuzzgen.sandbox.libraries import LIBRARIES, library_mounts
from fuzzgen.target import FuzzTarget
from fuzzgen.templating import Templates

RUN_SH = "eval/run.sh"
TIMEOUT = 3600  # as in ProgramBench's harness
PYTEST_DISTRIBUTIONS = (
    "pytest",
    "iniconfig",
    "packaging",
    "pluggy",
    "pygments",
    "pytest-xdist",
    "execnet",
    "pytest-timeout",
)


@dataclass(frozen=True)
class ExistingSuite:
    """An existing suite.

    With a `command`, `files` are copied over the built source; without one, they are a ProgramBench archive.
    """

    files: Path | None
    command: str | None

    def __post_init__(self) -> None:
        if not self.files and not self.command:
            raise InputError("give the tests: an archive or folder in ProgramBench's layout, or --command")
        if self.files and not (self.files.is_dir() or (self.files.is_file() and is_archive(self.files))):
            raise InputError(f"{self.files} is neither a folder nor an archive. To run a script, use --command")


@dataclass(frozen=True)
class Recording:
    folder: Path
    status: int | None
    log_tail: str

    def invocations(self) -> list[Invocation]:
        return list(filter(None, map(read_invocation, sorted(self.folder.glob("records/*.json")))))

    def counters(self) -> Counters:
        return take_files(os.fsencode(self.folder / "counters"))


@contextmanager
def record(target: FuzzTarget, tests: ExistingSuite, log: Path) -> Iterator[Recording]:
    sandbox = target.sandbox
    build = target.build
    with scratch_folder() as scratch:
        workspace = Mount(scratch / "workspace", "/workspace", writable=True)
        output = Mount(scratch / "notes", "/opt/notes", writable=True)
        given = Mount(scratch / "given", "/opt/given")
        script = Mount(Path(shutil.copy(Path(__file__).with_name("recorder.py"), scratch)), "/opt/recorder.py")
        program = Mount(build.instrumented, "/opt/instrumented/executable")
        _prepare_workspace(target, tests, workspace.source, given.source)
        for part in ("records", "counters"):
            (output.source / part).mkdir(parents=True)
        libraries = list(library_mounts(*PYTEST_DISTRIBUTIONS))
        (compilers, env) = offline_build_environment(sandbox)
        spec = SandboxSpec((workspace, output, given, script, program, *libraries, *compilers), limits=BUILD_LIMITS)
        with Worker(sandbox, spec) as worker:
            root = sandbox.locate(workspace)
            tools = f"{worker.scratch}/tools"
            home = f"{worker.scratch}/home"
            env |= {"PATH": f"{tools}/bin:{env['PATH']}", "HOME": home, "LANG": "C.UTF-8", "TZ": "UTC"}
            env |= {"FUZZGEN_EXECUTABLE": f"{root}/executable"}
            settings = {
                "program": sandbox.locate(program),
                "records": f"{sandbox.locate(output)}/records",
                "coverage_env": dict(build.reader.environment(f"{sandbox.locate(output)}/counters")),
                "network": target.may_use_network,
                "test_folders": [root, home, "/tmp"],
                "env": {**sandbox.environment, **env},
            }
            wrapper = shlex.join([sandbox.python, "-IS", sandbox.locate(script), json.dumps(settings)])
            start = Templates("fuzzgen.adopt").render(
                "adopt.sh",
                given=sandbox.locate(given),
                python=sandbox.python,
                tools=tools,
                libraries=[LIBRARIES] if sandbox.isolates else sorted({str(each.source.parent) for each in libraries}),
                recorder=f'#!/bin/sh\nexec {wrapper} "$0" "$@"\n',
                places=["executable", *([target.task.build.executable] if tests.command else [])],
                command=tests.command or f"chmod +x {RUN_SH} && ./{RUN_SH}",
            )
            result = worker.run(Command(["sh", "-ec", start], root, env, TIMEOUT))
        log.write_bytes(result.stdout)
        trees.confine(output.source)
        yield Recording(output.source, result.status, log_tail(result.stdout))


def _prepare_workspace(target: FuzzTarget, tests: ExistingSuite, workspace: Path, given: Path) -> None:
    """Creates the workspace and unpacks the tests.

    For a command, the workspace is the built tree, with mtimes that leave make nothing to do. For an archive, it holds
    the task's assets.
    """
    root = target.build.tree
    assets = target.task.program.assets
    wanted = {root / name for name in assets}

    def unwanted(path: Path) -> bool:
        return not tests.command and not any(path.is_relative_to(each) or each.is_relative_to(path) for each in wanted)

    trees.copy(root, trees.walk(root, unwanted), workspace)
    for name, _ in trees.walk(workspace):
        os.utime(workspace / name, (GOLD.build_time.timestamp(),) * 2, follow_symlinks=False)
    if tests.files:
        unpack(tests.files, given, target.sandbox)
    else:
        given.mkdir()
    trees.confine(given)
    if not tests.command and not (given / RUN_SH).is_file():
        raise InputError(f"{tests.files} has no {RUN_SH}, as ProgramBench's tests do: say how to run it with --command")
