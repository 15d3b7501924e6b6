"""Runs an existing suite in the sandbox, against the stand-in."""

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
from fuzzgen.build.compiling import GOLD, end_of_log
from fuzzgen.build.unpacking import is_archive, scratch_folder, unpack
from fuzzgen.coverage import every_compiler
from fuzzgen.errors import InputError
from fuzzgen.sandbox import BUILD_LIMITS, Command, Counters, Mount, SandboxSpec, Worker
from fuzzgen.sandbox.libraries import LIBRARIES, lend
from fuzzgen.sandbox.worker import take_files
from fuzzgen.target import FuzzTarget
from fuzzgen.templating import Templates

RUN_SH = "eval/run.sh"
SECONDS = 3600  # as in ProgramBench's harness
PYTEST = ("pytest", "iniconfig", "packaging", "pluggy", "pygments", "pytest-xdist", "execnet", "pytest-timeout")


@dataclass(frozen=True)
class Tests:
    """With a `command`, `files` are laid over the built source. Without one, they are a ProgramBench archive."""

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
    ending: str

    def invocations(self) -> list[Invocation]:
        return list(filter(None, map(read_invocation, sorted(self.folder.glob("records/*.json")))))

    def counters(self) -> Counters:
        return take_files(os.fsencode(self.folder / "counters"))


@contextmanager
def record(target: FuzzTarget, tests: Tests, log: Path) -> Iterator[Recording]:
    sandbox, build = target.sandbox, target.build
    with scratch_folder() as scratch:
        workspace = Mount(scratch / "workspace", "/workspace", writable=True)
        notes, given = Mount(scratch / "notes", "/opt/notes", writable=True), Mount(scratch / "given", "/opt/given")
        script = Mount(Path(shutil.copy(Path(__file__).with_name("stand_in.py"), scratch)), "/opt/stand_in.py")
        program = Mount(build.instrumented, "/opt/instrumented/executable")
        _lay_out(target, tests, workspace.source, given.source)
        for part in ("records", "counters"):
            (notes.source / part).mkdir(parents=True)
        libraries, (compilers, env) = list(lend(*PYTEST)), every_compiler(sandbox)
        room = SandboxSpec((workspace, notes, given, script, program, *libraries, *compilers), limits=BUILD_LIMITS)
        with Worker(sandbox, room) as worker:
            root, tools, home = sandbox.locate(workspace), f"{worker.scratch}/tools", f"{worker.scratch}/home"
            env |= {"PATH": f"{tools}/bin:{env['PATH']}", "HOME": home, "LANG": "C.UTF-8", "TZ": "UTC"}
            env |= {"FUZZGEN_EXECUTABLE": f"{root}/executable"}
            settings = {
                "program": sandbox.locate(program),
                "records": f"{sandbox.locate(notes)}/records",
                "counting": dict(build.reader.environment(f"{sandbox.locate(notes)}/counters")),
                "areas": [root, home, "/tmp"],
                "env": {**sandbox.environment, **env},
            }
            stand_in = shlex.join([sandbox.python, "-IS", sandbox.locate(script), json.dumps(settings)])
            start = Templates("fuzzgen.adopt").render(
                "adopt.sh",
                given=sandbox.locate(given),
                python=sandbox.python,
                tools=tools,
                libraries=[LIBRARIES] if sandbox.isolates else sorted({str(each.source.parent) for each in libraries}),
                stand_in=f'#!/bin/sh\nexec {stand_in} "$0" "$@"\n',
                places=["executable", *([target.task.build.executable] if tests.command else [])],
                command=tests.command or f"chmod +x {RUN_SH} && ./{RUN_SH}",
            )
            finished = worker.run(Command(["sh", "-ec", start], root, env, SECONDS))
        log.write_bytes(finished.stdout)
        trees.confine(notes.source)
        yield Recording(notes.source, finished.status, end_of_log(finished.stdout))


def _lay_out(target: FuzzTarget, tests: Tests, workspace: Path, given: Path) -> None:
    """A command gets the built tree, dated so that make finds nothing to do. An archive gets the task's assets."""
    root, assets = target.build.tree, target.task.program.assets
    wanted = {root / name for name in assets}

    def unwanted(path: Path) -> bool:
        return not tests.command and not any(path.is_relative_to(each) or each.is_relative_to(path) for each in wanted)

    trees.copy(root, trees.walk(root, unwanted), workspace)
    for name, _ in trees.walk(workspace):
        os.utime(workspace / name, (GOLD.moment.timestamp(),) * 2, follow_symlinks=False)
    unpack(tests.files, given, target.sandbox) if tests.files else given.mkdir()
    trees.confine(given)
    if not tests.command and not (given / RUN_SH).is_file():
        raise InputError(f"{tests.files} has no {RUN_SH}, as ProgramBench's tests do: say how to run it with --command")
