"""Finds what a program needs from outside its own folder and the system's: shared libraries, and a Python."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.elf.dynamic import DynamicSegment
from elftools.elf.elffile import ELFFile

from fuzzgen.build import trees
from fuzzgen.sandbox import Mount
from fuzzgen.sandbox.bwrap import SYSTEM_FOLDERS
from fuzzgen.sandbox.spec import HOST_PYTHON, SHARED_FOLDERS

VIRTUALENV = "/opt/virtualenv"  # not its own path, which may be in a folder that is emptied after each case
MAX_SHEBANG_BYTES = 256  # Linux reads no more

_SHEBANG = re.compile(rb"#![ \t]*([^\s\0]+)")
_ORIGIN = re.compile(r"\$ORIGIN|\$\{ORIGIN\}")
_HOME = re.compile(r"^home *= *(.+)$", re.MULTILINE)


def in_system(path: Path) -> bool:
    """Returns whether a path is in one of the folders of programs and libraries that every sandbox has."""
    return any(map(path.is_relative_to, SYSTEM_FOLDERS))


def interpreter_of(program: Path) -> Path | None:
    """Returns the interpreter that a script's first line names, or None if the program is not a script."""
    with program.open("rb") as file:
        shebang = _SHEBANG.match(file.read(MAX_SHEBANG_BYTES))
    return Path(os.fsdecode(shebang[1])) if shebang else None


@dataclass(frozen=True)
class Library:
    path: Path  # ends in the name that it is loaded by
    relative: bool  # whether it is found through $ORIGIN, and so still found when its folder is moved


def private_libraries(program: Path) -> list[Library]:
    """Returns the libraries outside the system's folders that a binary finds by run paths. Nothing is executed."""
    found: dict[str, Library] = {}
    pending: list[tuple[Path, Sequence[tuple[Path, bool]]]] = [(program, ())]
    while pending:
        binary, inherited = pending.pop()
        needed, run_paths = _dynamic_entries(binary)
        origin = str(binary.parent)
        own = [(Path(origin.join(_ORIGIN.split(entry))), bool(_ORIGIN.match(entry))) for entry in run_paths]
        folders = [(folder.resolve(), relative) for folder, relative in own if folder.is_absolute()] + [*inherited]
        for name in needed:
            if name in found or "/" in name:
                continue
            choices = (Library(folder / name, relative) for folder, relative in folders)
            library = next((each for each in choices if _is_binary(each.path)), None)
            if library and not (in_system(library.path) and not library.relative):
                found[name] = library
                pending.append((library.path, folders))
    return list(found.values())


def _dynamic_entries(binary: Path) -> tuple[list[str], list[str]]:
    """Returns the libraries that a binary needs, and its run paths. Both are empty unless it is a valid ELF file."""
    try:
        with binary.open("rb") as file:
            segments = [each for each in ELFFile(file).iter_segments() if isinstance(each, DynamicSegment)]
            tags = [vars(tag) for segment in segments for tag in segment.iter_tags()]
    except (ELFError, ValueError):
        return [], []
    run_paths = [tag[kind] for kind in ("rpath", "runpath") for tag in tags if kind in tag]
    return [tag["needed"] for tag in tags if "needed" in tag], ":".join(run_paths).split(":")


def _is_binary(path: Path) -> bool:
    return os.path.isfile(path) and os.access(path, os.R_OK) and trees.is_compiled(path)


def virtualenv_of(interpreter: Path) -> Path | None:
    root = interpreter.parent.parent
    return root if interpreter.name.startswith("python") and os.path.isfile(root / "pyvenv.cfg") else None


def show_python(interpreter: Path, scratch: Path) -> tuple[str, list[Mount]]:
    """Returns the path of a script's interpreter in the sandbox, and the mounts that a Python needs there.

    An untrusted script chooses `interpreter`, so nothing is mounted but a Python's own binary and libraries.
    """
    root = virtualenv_of(interpreter)
    base = Path(os.path.realpath(interpreter))
    if root is None:
        mounts = _python_mounts(base)
        return str(base if mounts else interpreter), mounts
    settings = (root / "pyvenv.cfg").read_text(errors="surrogateescape")
    home = _HOME.search(settings)
    if home and not interpreter.is_symlink():  # made with --copies
        base = Path(os.path.realpath(Path(home[1].strip(), "python3")))
    copy = scratch / "virtualenv"
    (copy / "bin").mkdir(parents=True)
    (copy / "bin" / interpreter.name).symlink_to(base)
    (copy / "lib64").symlink_to("lib")
    (copy / "pyvenv.cfg").write_text(f"home = {base.parent}\n{_HOME.sub('', settings)}", errors="surrogateescape")
    mounts = [Mount(copy, VIRTUALENV), *_python_mounts(base)]
    for packages in root.resolve().glob("lib/python*/site-packages"):
        if packages.is_dir() and packages.resolve() == packages:
            name = packages.relative_to(root.resolve())
            (copy / name).mkdir(parents=True)
            mounts.append(Mount(packages, f"{VIRTUALENV}/{name}"))
    trees.make_readable(copy)
    return f"{VIRTUALENV}/bin/{interpreter.name}", mounts


def _python_mounts(python: Path) -> list[Mount]:
    """Returns the mounts for an installation of Python that the sandbox lacks, and none for any other program."""
    libraries = python.parent.parent / "lib"
    if in_system(python) or str(python) == HOST_PYTHON or any(map(python.is_relative_to, SHARED_FOLDERS)):
        return []
    if not python.name.startswith("python") or not _is_binary(python):
        return []
    if libraries.is_symlink() or not any(libraries.glob("python*/os.py")):
        return []
    return [Mount(path, str(path)) for path in (python, libraries)]
