"""Copies a program that is already built, with the files that it may load, for the sandbox to show."""

import os
import shutil
import stat
import tempfile
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from fuzzgen.build import trees
from fuzzgen.build.archives import scratch_folder
from fuzzgen.grade.answers import Answers
from fuzzgen.grade.runtimes import in_system, interpreter_of, private_libraries, show_python, virtualenv_of
from fuzzgen.sandbox import Mount, Sandbox
from fuzzgen.suite.replay import PROGRAM_FOLDER

LIBRARY_FOLDER = "/opt/candidate-libraries"
# These keep the copy to a few seconds. If a program needs a file that was left out, `faults` names it.
MAX_ENTRIES = 50_000
MAX_BYTES = 512 << 20


@dataclass(frozen=True)
class StagedProgram:
    """A program as the sandbox shows it."""

    path: str
    mounts: tuple[Mount, ...]
    env: dict[bytes, bytes] = field(default_factory=dict)
    original: Path | None = None  # the program on the host; None for a submission, which is built in the sandbox
    withheld: tuple[str, ...] = ()  # its neighbours that hold answers, or are the gold binary


@contextmanager
def stage_program(executable: Path, answers: Answers, sandbox: Sandbox) -> Iterator[StagedProgram]:
    """Yields a readable copy of a program, its neighbours, its private libraries and its Python.

    `executable` must be a resolved path. A sandbox that does not isolate runs the program where it is.
    """
    if not sandbox.isolates:
        yield StagedProgram(str(executable), (), original=executable)
        return
    with scratch_folder() as scratch:
        copy = scratch / "program"
        copy.mkdir()
        mounts = [Mount(copy, PROGRAM_FOLDER)]
        interpreter = interpreter_of(executable)
        withheld = []
        if not _is_shared(executable.parent) and not answers.is_gold(executable):  # which is known to stand alone
            withheld = _copy_neighbours(executable, copy, answers, interpreter and virtualenv_of(interpreter))
        program = Path(shutil.copyfile(executable, copy / executable.name))
        program.chmod(0o755)
        if interpreter and interpreter.is_absolute() and sandbox.uses_host:
            shown_at, python_mounts = show_python(interpreter, scratch)
            mounts += python_mounts
            if shown_at != str(interpreter):
                program.write_bytes(program.read_bytes().replace(bytes(interpreter), os.fsencode(shown_at), 1))
        trees.make_readable(copy)
        env = {}
        if _copy_libraries(executable, copy, scratch / "libraries"):
            mounts.append(Mount(scratch / "libraries", LIBRARY_FOLDER))
            env[b"LD_LIBRARY_PATH"] = LIBRARY_FOLDER.encode()
        yield StagedProgram(f"{PROGRAM_FOLDER}/{executable.name}", tuple(mounts), env, executable, tuple(withheld))


def _is_shared(folder: Path) -> bool:
    """Returns whether a folder's files have nothing to do with a program that lies among them."""
    if in_system(folder) and folder.name in ("bin", "sbin"):
        return True
    return Path.home().resolve().is_relative_to(folder) or folder == Path(tempfile.gettempdir()).resolve()


def _copy_neighbours(executable: Path, target: Path, answers: Answers, virtualenv: Path | None) -> list[str]:
    """Copies the rest of a program's folder, nearest files first, within the limits. Returns what was withheld."""
    root = executable.parent
    withheld = []
    folders = deque([root])
    entries_left = MAX_ENTRIES
    bytes_left = MAX_BYTES
    while folders and entries_left:
        for path in _visible_entries(folders.popleft(), root)[:entries_left]:
            entries_left -= 1
            name = path.relative_to(root)
            with suppress(PermissionError, FileNotFoundError):  # the program could not read it outside either
                info = path.lstat()
                is_file = stat.S_ISREG(info.st_mode)
                if path in (executable, virtualenv, target.parent) or (is_file and info.st_size > bytes_left):
                    continue
                if answers.are_in(path) or (is_file and answers.is_gold(path)):
                    withheld.append(str(name))
                elif is_file:
                    bytes_left -= info.st_size
                    shutil.copy2(path, target / name)
                elif stat.S_ISDIR(info.st_mode):
                    (target / name).mkdir()
                    folders.append(path)
                elif stat.S_ISLNK(info.st_mode):
                    (target / name).symlink_to(_link_target(path, root))
    return withheld


def _visible_entries(folder: Path, root: Path) -> list[Path]:
    """Lists a folder without what often holds secrets or old files: hidden entries at the top, and .git anywhere."""
    try:
        paths = sorted(folder.iterdir())
    except OSError:
        return []
    return [path for path in paths if path.name != ".git" and not (folder == root and path.name.startswith("."))]


def _link_target(link: Path, root: Path) -> Path:
    """Returns what a symlink's copy points to. It is followed only inside the sandbox."""
    target = link.readlink()
    return PROGRAM_FOLDER / target.relative_to(root) if target.is_relative_to(root) else target


def _copy_libraries(executable: Path, neighbours: Path, target: Path) -> bool:
    """Copies a binary's private libraries, unless it will find them all among its neighbours. Says whether it did."""
    libraries = private_libraries(executable)
    root = executable.parent
    if all(
        each.relative and each.path.is_relative_to(root) and os.path.isfile(neighbours / each.path.relative_to(root))
        for each in libraries
    ):
        return False
    target.mkdir()
    for library in libraries:
        shutil.copyfile(library.path, target / library.path.name)
    trees.make_readable(target)
    return True
