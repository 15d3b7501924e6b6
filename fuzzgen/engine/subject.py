"""The program under test, with all that running it takes."""

import hashlib
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from elftools.elf.elffile import ELFFile

from fuzzgen.build import Build
from fuzzgen.case import MAX_FILE, check_files
from fuzzgen.errors import InputError
from fuzzgen.records import Json, decode_program, dumps, encode_files
from fuzzgen.replay import FOLDER, Entry, Files, Program
from fuzzgen.sandbox import Command, Mount, Room, Sandbox, Worker
from fuzzgen.task import Task

MAX_ASSETS = 256 << 20
_FIND_FAKETIME = (
    "for f in /usr/lib*/*/faketime /usr/lib*/faketime /usr/local/lib/faketime; do ls $f/libfaketime.so.1; done"
)


@dataclass(frozen=True)
class Subject:
    task: Task
    build: Build
    sandbox: Sandbox
    assets: Files
    traced: bool  # whether strace works
    faketime: str | None  # the library's path in the sandbox
    clock_shifts: bool  # whether that library has any effect on this program

    def program(self, path: str) -> Program:
        return decode_program(self.settings, path)

    @cached_property
    def settings(self) -> dict[str, Json]:
        """How the program is run, as a manifest records it."""
        return self.task.program.model_dump(mode="json", include={"invoked_as", "timeout", "env", "reads"})

    @property
    def reads(self) -> list[Mount]:
        """The host's files that the task lets tests rely on."""
        paths = self.task.program.reads if self.sandbox.uses_host else ()
        return [Mount(Path(path), path) for path in paths if os.path.exists(path)]

    @property
    def checks(self) -> list[str]:
        """The checks that the gate can make here, by name, for the manifest."""
        checks = ["repeats", "dummies", "builds agree", "working folder", "process ids", "file order", "date in output"]
        checks += ["user", "host name", "cpus", "executable's place", "file system"] if self.sandbox.isolates else []
        checks += ["unset memory"] if self.build.filled else []
        return checks + ["clock"] * self.clock_shifts + ["trace", "host files"] * self.traced

    @property
    def key(self) -> str:
        """A hash of all that a stored verdict depends on."""
        parts = [self.build.key, self.settings, encode_files(self.assets), self.checks]
        return hashlib.sha256(dumps(parts)).hexdigest()


def find_checkers(sandbox: Sandbox, forgive: Callable[[str], None] | None = None) -> tuple[bool, str | None]:
    """Whether strace works, and where libfaketime is. A missing one is an error, unless there is a way to `forgive`."""
    with Worker(sandbox, Room()) as worker:
        trial = worker.run(Command(["strace", "--seccomp-bpf", "-fo", "/dev/null", "bash", "-c", "exit"]))
        libraries = worker.run(Command(["sh", "-c", _FIND_FAKETIME])).stdout.decode().split()
    missing = ["strace"] * (trial.status != 0) + ["faketime"] * (not libraries)
    if missing:
        cause = f" ({trial.stderr.decode(errors='replace').strip()})" if trial.status not in (0, 127) else ""
        message = f"triage needs {' and '.join(missing)}{cause}: apt-get install {' '.join(missing)}"
        if not forgive:
            raise InputError(message)
        forgive(f"{message}. Going on without those checks")
    return trial.status == 0, next(iter(libraries), None)


def make_subject(task: Task, build: Build, sandbox: Sandbox, checkers: tuple[bool, str | None]) -> Subject:
    traced, faketime = checkers
    with build.gold.open("rb") as file:
        dynamic = any(ELFFile(file).iter_segments("PT_INTERP"))
    clock_shifts = bool(faketime) and dynamic and task.language != "go"  # Go reads the clock without libc
    return Subject(task, build, sandbox, load_assets(build.source, task.program.assets), traced, faketime, clock_shifts)


def load_assets(source: Path, names: tuple[str, ...]) -> Files:
    """Modes are reduced to 644 and 755, which is all that git keeps of a suite."""
    assets: dict[bytes, Entry] = {}
    room = MAX_ASSETS
    for path in (path for name in names for path in _below(source / name) if path != source):
        name = os.fsencode(path.relative_to(source))
        if not path.parent.resolve().is_relative_to(source.resolve()):
            raise InputError(f"program.assets: {os.fsdecode(name)} lies outside the source, through a symlink")
        if path.is_symlink():
            assets[name] = Entry("symlink", os.fsencode(path.readlink()))
        elif path.is_dir():
            assets[name] = FOLDER
        elif path.is_file():
            info = path.stat()
            if info.st_size > MAX_FILE or (room := room - info.st_size) < 0:
                limits = f"{MAX_FILE >> 20} MiB a file and {MAX_ASSETS >> 20} MiB in all"
                raise InputError(f"program.assets: {os.fsdecode(name)} is past the limit of {limits}")
            assets[name] = Entry("file", path.read_bytes(), 0o755 if info.st_mode & 0o100 else 0o644)
    try:
        check_files(assets)
    except ValueError as error:
        raise InputError(f"program.assets: {error}") from error
    return assets


def _below(path: Path) -> Iterator[Path]:
    yield path
    if path.is_dir() and not path.is_symlink():
        for child in sorted(path.iterdir()):
            yield from _below(child)
