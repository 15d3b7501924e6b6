"""The fuzz target: the program under test, with its build, its assets and its manual."""

import hashlib
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path

from elftools.elf.elffile import ELFFile

from fuzzgen.build import Build, StoredBuild
from fuzzgen.case import MAX_FILE, check_case, check_files
from fuzzgen.errors import InputError
from fuzzgen.harness import (
    FOLDER,
    Case,
    Entry,
    Files,
    Json,
    Program,
    Step,
    decode_program,
    dumps,
    encode_files,
    with_parents,
)
from fuzzgen.interface import Interface
from fuzzgen.manual import Manual, read_manual
from fuzzgen.sandbox import Alteration, Command, Mount, ReplayRequest, Sandbox, SandboxSpec, Worker
from fuzzgen.sandbox.bwrap import SYSTEM_FOLDERS
from fuzzgen.source_index import SourceIndex
from fuzzgen.task import Task

MAX_ASSETS = 256 << 20
_TERMINAL_CODE = re.compile(rb"tcsetattr|lib(ncurses|tinfo|readline|edit|slang|newt)|\[\?1049h|MakeRaw|tcell|termbox")
_NETWORK_CODE = re.compile(rb"\0(listen|connect|sendto)\0|\0net\.\(\*(Dialer|ListenConfig)\)|libcurl")
_WATCHING_CODE = re.compile(rb"inotify_add_watch|InotifyAddWatch")
_FIND_STRACE = 'IFS=:; for folder in $PATH; do test -e "$folder/strace" && exit; done'
_FIND_FAKETIME = (
    "for f in /usr/lib*/*/faketime /usr/lib*/faketime /usr/local/lib/faketime; do ls $f/libfaketime.so.1; done"
)


@dataclass(frozen=True)
class TargetInfo:
    """What can be read about the program under test without a sandbox."""

    task: Task
    build: StoredBuild
    assets: Files
    checks: tuple[str, ...]  # the names of the triage checks that this machine can make, for the manifest

    @cached_property
    def manual(self) -> Manual:
        return read_manual([self.build.source, self.build.tree], self.task.program.docs)

    @cached_property
    def source_index(self) -> SourceIndex:
        return SourceIndex(self.build)

    @cached_property
    def may_be_interactive(self) -> bool:
        """Whether the gold binary seems to have code that controls a terminal."""
        return bool(_TERMINAL_CODE.search(self.build.gold.read_bytes()))

    @cached_property
    def may_use_network(self) -> bool:
        return bool(_NETWORK_CODE.search(self.build.gold.read_bytes()))

    @cached_property
    def may_watch_files(self) -> bool:
        return bool(_WATCHING_CODE.search(self.build.gold.read_bytes()))

    @property
    def may_wait(self) -> bool:
        """Whether the program may run until it is stopped."""
        return self.may_be_interactive or self.may_use_network or self.may_watch_files

    @property
    def program_names(self) -> list[str]:
        """What the program may be called in its docs and its help."""
        names = [self.task.build.executable, self.task.program.invoked_as, "executable"]
        return list(dict.fromkeys([self.task.name, *map(os.path.basename, names)]))

    @cached_property
    def settings(self) -> dict[str, Json]:
        """How the program is run, as a manifest records it."""
        return self.task.program.model_dump(mode="json", include={"invoked_as", "timeout", "env", "reads"})

    @cached_property
    def key(self) -> str:
        """A hash of everything about the target that a stored verdict depends on.

        It is that of the JSON list of the build's key, the settings, the assets and the checks, one asset at a time.
        """
        digest = hashlib.sha256(dumps([self.build.key, self.settings])[:-1] + b", {")
        for number, name in enumerate(sorted(self.assets)):
            digest.update((b", " if number else b"") + dumps(encode_files({name: self.assets[name]}))[1:-1])
        digest.update(b"}, " + dumps(self.checks) + b"]")
        return digest.hexdigest()

    def interface(self, help_texts: Mapping[str, str], unknown_options: Sequence[str]) -> Interface:
        """Parses the help texts with the manual. The last result is cached."""
        return self._parse_interface(tuple(help_texts.items()), tuple(unknown_options))

    @cached_property
    def _parse_interface(self) -> Callable[[tuple[tuple[str, str], ...], tuple[str, ...]], Interface]:
        return lru_cache(maxsize=1)(
            lambda texts, unknown: Interface(self.manual, self.program_names, dict(texts), unknown)
        )

    def check_case(self, case: Case) -> None:
        """Raises ValueError if the case is past a limit, or cannot be laid out beside the assets."""
        check_case(case)
        if not self._top_level_assets.isdisjoint(name.partition(b"/")[0] for name in case.all_files):
            with_parents({**self.assets, **case.all_files})

    @cached_property
    def _top_level_assets(self) -> frozenset[bytes]:
        return frozenset(name.partition(b"/")[0] for name in self.assets)


@dataclass(frozen=True)
class TriageTools:
    """The optional tools that triage uses in the sandbox."""

    strace: bool
    faketime: str | None  # the path of libfaketime in the sandbox
    ptrace: bool = False  # whether the worker can rewrite system calls


@dataclass(frozen=True)
class FuzzTarget(TargetInfo):
    """The program under test, with everything that is needed to run it."""

    build: Build
    sandbox: Sandbox
    tools: TriageTools  # without libfaketime if the program ignores it

    def program(self, path: str) -> Program:
        return decode_program(self.settings, path)

    @property
    def reads(self) -> list[Mount]:
        """The host's files that the task lets tests rely on, unless the sandbox shows them anyway."""
        return host_mounts(self.task.program.reads if self.sandbox.uses_host else ())


def host_mounts(paths: Iterable[str]) -> list[Mount]:
    """The mounts that show these paths of the host. A sandbox shows those in the system's folders anyway."""
    hidden = [path for path in paths if not any(map(Path(path).is_relative_to, SYSTEM_FOLDERS))]
    return [Mount(Path(path), path) for path in hidden if os.path.exists(path)]


def find_triage_tools(sandbox: Sandbox, warn: Callable[[str], None] | None = None) -> TriageTools:
    """A tool that is missing or cannot start raises InputError. If `warn` is given, it gets the message instead."""
    with Worker(sandbox, SandboxSpec()) as worker:
        strace = worker.run(Command(["strace", "--seccomp-bpf", "-fo", "/dev/null", "bash", "-c", "exit"]))
        has_strace = strace.status == 0 or worker.run(Command(["sh", "-c", _FIND_STRACE])).status == 0
        libraries = worker.run(Command(["sh", "-c", _FIND_FAKETIME])).stdout.decode().split()
        tools = TriageTools(strace.status == 0, libraries[0] if libraries else None, _can_rewrite_calls(worker))
    problems = []
    if has_strace and not tools.strace:
        cause = strace.stderr.decode(errors="replace").strip() or f"it ended with status {strace.status}"
        problems.append(f"triage needs strace, which is installed but cannot start in the sandbox: {cause}")
    missing = [name for name, found in {"strace": has_strace, "faketime": libraries}.items() if not found]
    if missing:
        problems.append(f"triage needs {' and '.join(missing)}: apt-get install {' '.join(missing)}")
    for problem in problems:
        if not warn:
            raise InputError("\n".join(problems))
        warn(f"{problem}. Going on without those checks")
    return tools


def _can_rewrite_calls(worker: Worker) -> bool:
    """Whether `uname` can be shown another kernel. That takes Linux 5.3, on x86-64 or ARM64."""
    request = ReplayRequest(Program(b"/bin/uname"), [Case((Step((b"-r",)),))])
    (real,) = worker.replay(request)
    (altered,) = worker.replay(replace(request, alteration=Alteration(frozenset({"kernel"}))))
    return altered.observation[0].status == 0 and altered.observation != real.observation


def make_target(task: Task, build: Build, sandbox: Sandbox, tools: TriageTools) -> FuzzTarget:
    with build.gold.open("rb") as file:
        dynamic = any(ELFFile(file).iter_segments("PT_INTERP"))
    if not dynamic or task.language == "go":  # Go reads the clock without libc
        tools = replace(tools, faketime=None)
    assets = load_assets(build.source, task.program.assets)
    return FuzzTarget(task, build, assets, _check_names(build, sandbox, tools), sandbox, tools)


def _check_names(build: Build, sandbox: Sandbox, tools: TriageTools) -> tuple[str, ...]:
    names = ["repeats", "dummies", "builds agree", "working folder", "process ids", "file order", "date in output"]
    if sandbox.isolates:
        names += ["user", "host name", "cpus", "executable's place", "file system"]
    if build.filled:
        names += ["unset memory"]
    if tools.faketime or tools.ptrace:
        names += ["clock"]
    if tools.ptrace:
        names += ["kernel's answers"]
    if tools.strace:
        names += ["trace", "host files"]
    return tuple(names)


def load_assets(source: Path, names: tuple[str, ...]) -> Files:
    """Modes are reduced to 644 and 755, which is all that git keeps of a suite."""
    assets: dict[bytes, Entry] = {}
    total = 0
    for path in (path for name in names for path in _walk(source / name) if path != source):
        name = os.fsencode(path.relative_to(source))
        if not path.parent.resolve().is_relative_to(source.resolve()):
            raise InputError(f"program.assets: {os.fsdecode(name)} lies outside the source, through a symlink")
        if path.is_symlink():
            assets[name] = Entry("symlink", os.fsencode(path.readlink()))
        elif path.is_dir():
            assets[name] = FOLDER
        elif path.is_file():
            info = path.stat()
            total += info.st_size
            if info.st_size > MAX_FILE or total > MAX_ASSETS:
                limits = f"{MAX_FILE >> 20} MiB a file and {MAX_ASSETS >> 20} MiB in all"
                raise InputError(f"program.assets: {os.fsdecode(name)} is past the limit of {limits}")
            assets[name] = Entry("file", path.read_bytes(), 0o755 if info.st_mode & 0o100 else 0o644)
    try:
        check_files(assets)
    except ValueError as error:
        raise InputError(f"program.assets: {error}") from error
    return assets


def _walk(path: Path) -> Iterator[Path]:
    yield path
    if path.is_dir() and not path.is_symlink():
        for child in sorted(path.iterdir()):
            yield from _walk(child)
