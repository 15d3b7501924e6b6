"""A wrapper around the linker, which links a project's own shared libraries into its executables.

Every link first runs unchanged. The inputs of a shared library are then saved, and an executable that needs such a
library is linked again with those inputs in its place.

This file runs in the sandbox and in an exported gold submission, so it uses only the standard library and binutils.

    link_in.py install FOLDER       in the source's root; the compilers then need COMPILER_PATH=FOLDER
"""

import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

LINKERS = ("ld", "ld.bfd", "ld.gold", "ld.lld", "ld.mold")
LIBRARIES = "libraries"  # below FOLDER: a folder for each shared library, by the name that executables need it by
# Most links are a configure script's, and need not wait for Python to start.
WRAPPER = """#!/bin/sh
case " $* " in *" -shared "* | *" @"*) ;; *) [ -d {libraries} ] || exec {linker} "$@" ;; esac
exec {python} -IS {script} link {libraries} {root} {linker} "$@"
"""
SYSTEM_FOLDERS = ("/usr/", "/lib", "/opt/")
RUNTIME_LIBRARIES = ("libgcov", "libclang_rt")  # which may lie anywhere
START_FILE = re.compile(r"(clang_rt\.)?[A-Za-z]?crt(1|i|n|begin|end|fastmath)[\w-]*\.o")
OPTIONS_WITH_VALUE = frozenset(
    ("-o", "-l", "-L", "-h", "-R", "-soname", "--soname", "-rpath", "--rpath", "-plugin", "-dynamic-linker")
)
RPATH = re.compile(r"(?:--?rpath[= ]|-R ?)(.*)", re.DOTALL)
# These change what a library's code does, and cannot be applied to a part of an executable.
UNSUPPORTED_OPTION = re.compile(r"--?(wrap|defsym|init|fini)(=.*)?")
ARCHIVE = b"!<arch>\n"
THIN_ARCHIVE = b"!<thin>\n"
BITCODE = b"BC\xc0\xde"
STRONG_SYMBOL_TYPES = "BCDGRSTi"
RUNTIME_SYMBOLS = ("__gcov", "__llvm_profile")  # of which a process must have only one


@dataclass(frozen=True)
class Argument:
    """An argument of the linker, with its value if that is a separate word."""

    words: list[str]
    file: Path | None = None  # the object, archive or library that it adds to the link
    whole_archive: bool = False


@dataclass(frozen=True)
class SavedLibrary:
    """The linker's arguments that replace a shared library."""

    own_inputs: list[str]
    system_inputs: list[str]
    needed: list[str]  # the shared libraries that it needs
    rpath: list[str]


def install(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name in LINKERS:
        linker = shutil.which(name)
        if linker:
            paths = {
                "python": sys.executable,
                "script": os.path.abspath(__file__),
                "libraries": str(folder / LIBRARIES),
                "root": os.getcwd(),
                "linker": linker,
            }
            (folder / name).write_text(WRAPPER.format_map({key: shlex.quote(path) for key, path in paths.items()}))
            (folder / name).chmod(0o755)


class Link:
    """One command line of the linker."""

    def __init__(self, libraries: Path, root: Path, linker: str, words: list[str]) -> None:
        self.libraries = libraries
        self.root = root
        self.linker = linker
        self.arguments = list(_find_inputs(list(_group(_expand(words)))))
        outputs = [argument.words[1] for argument in self.arguments if argument.words[0] == "-o"]
        self.output = Path(outputs[-1] if outputs else "a.out")

    def finish(self) -> None:
        """Saves a shared library, or links an executable again. The unchanged link must have succeeded."""
        if not self.output.is_file():
            return
        if any(argument.words == ["-shared"] for argument in self.arguments):
            self._save_library()
        else:
            self._link_again()

    def _save_library(self) -> None:
        folder = self._folder_of(_library_name(self.output))
        shutil.rmtree(folder, ignore_errors=True)
        if any(UNSUPPORTED_OPTION.fullmatch(argument.words[0]) for argument in self.arguments):
            return
        folder.mkdir(parents=True)
        own_inputs: list[str] = []
        system_inputs: list[str] = []
        copies: list[Path] = []
        for argument in self.arguments:
            file = argument.file
            if not file:
                system_inputs += argument.words if argument.words[0].startswith("-l") else []
            elif START_FILE.fullmatch(file.name) or self._is_saved_library(file):
                continue
            elif self._is_own(file) and _is_static_input(file):
                copies.append(_copy_input(file, folder / f"{len(copies)}-{file.name}"))
                own_inputs += _input_words(copies[-1], argument.whole_archive)
            else:
                system_inputs += _input_words(file.absolute(), argument.whole_archive)
        weakened = _imitate_dynamic_binding(copies, self.output, folder)
        if any(_header(copy).startswith(ARCHIVE) for copy in copies):  # a weak reference takes nothing from an archive
            own_inputs[:0] = (f"--undefined={name}" for name in weakened)
        saved = SavedLibrary(own_inputs, system_inputs, _dynamic_entries(self.output, "NEEDED"), self._rpath())
        (folder / "library.json").write_text(json.dumps(asdict(saved)))

    def _link_again(self) -> None:
        """Leaves the first executable in place if the second link fails."""
        needed = _dynamic_entries(self.output, "NEEDED")
        named = {_library_name(each.file) for each in self.arguments if self._is_saved_library(each.file)}
        libraries = list(self._load([name for name in needed if name in named], set()))
        if not libraries:
            return
        words = []
        # A library's constructors run before those of the code that uses it, and they run in the order of the link.
        pending = [word for library in libraries for word in library.own_inputs]
        for argument in self.arguments:
            if argument.file and not START_FILE.fullmatch(argument.file.name):
                words += pending
                pending = []
            if not self._is_saved_library(argument.file) and not RPATH.fullmatch(" ".join(argument.words)):
                words += argument.words
        system_inputs = [word for library in libraries for word in library.system_inputs]
        end = next((index for index, word in enumerate(words) if "crtend" in os.path.basename(word)), len(words))
        words[end:end] = ["--push-state", "--as-needed", *system_inputs, "--pop-state"]
        words += self._remaining_rpath(needed, libraries)
        second = self.output.with_name(f"{self.output.name}.linked-in")
        _run(self.linker, *words, "-o", second)
        second.replace(self.output)

    def _load(self, names: list[str], seen: set[str]) -> Iterator[SavedLibrary]:
        """Yields the saved libraries among `names` and those that they need, each after its dependencies."""
        for name in reversed(names):
            file = self._folder_of(name) / "library.json"
            if name not in seen and file.exists():
                seen.add(name)
                library = SavedLibrary(**json.loads(file.read_text()))
                yield from self._load(library.needed, seen)
                yield library

    def _rpath(self) -> list[str]:
        options = (RPATH.fullmatch(" ".join(argument.words)) for argument in self.arguments)
        return [folder for option in options if option for folder in option[1].split(":")]

    def _remaining_rpath(self, needed: list[str], libraries: list[SavedLibrary]) -> list[str]:
        """Returns options for only the folders that hold a library which is not linked in."""
        names = [*needed, *(name for library in libraries for name in library.needed)]
        others = [name for name in names if not self._folder_of(name).exists()]
        folders = dict.fromkeys([*self._rpath(), *(folder for library in libraries for folder in library.rpath)])
        return [f"-rpath={folder}" for folder in folders if any(Path(folder, name).exists() for name in others)]

    def _folder_of(self, name: str) -> Path:
        return self.libraries / os.path.basename(name)

    def _is_own(self, file: Path) -> bool:
        real = file.resolve()
        if real.name.startswith(RUNTIME_LIBRARIES):
            return False
        return real.is_relative_to(self.root) or not str(real).startswith(SYSTEM_FOLDERS)

    def _is_saved_library(self, file: Path | None) -> bool:
        if not file or not self._is_own(file) or not _is_shared_library(file):
            return False
        return (self._folder_of(_library_name(file)) / "library.json").exists()


def _expand(words: Iterable[str]) -> Iterator[str]:
    """Replaces each @FILE by the words in that file."""
    for word in words:
        if word.startswith("@") and os.path.isfile(word[1:]):
            yield from _expand(shlex.split(os.fsdecode(Path(word[1:]).read_bytes())))
        else:
            yield word


def _group(words: Iterator[str]) -> Iterator[list[str]]:
    for word in words:
        yield [word, next(words, "")] if word in OPTIONS_WITH_VALUE else [word]


def _find_inputs(groups: list[list[str]]) -> Iterator[Argument]:
    folders = ["".join(words)[2:] for words in groups if words[0].startswith("-L")]
    suffixes = [".so", ".a"]
    whole_archive = False
    for words in groups:
        option = words[0].lstrip("-")
        file = None
        if words[0].startswith("-l"):
            name = "".join(words)[2:]
            names = [name[1:]] if name.startswith(":") else [f"lib{name}{suffix}" for suffix in suffixes]
            file = next(filter(Path.is_file, (Path(folder, name) for folder in folders for name in names)), None)
        elif not words[0].startswith("-"):
            is_input = os.path.isfile(option) and (_is_static_input(Path(option)) or _is_shared_library(Path(option)))
            file = Path(option) if is_input else None
        elif option in ("Bstatic", "static", "Bdynamic"):
            suffixes = [".so", ".a"] if option == "Bdynamic" else [".a"]
        elif option in ("whole-archive", "no-whole-archive"):
            whole_archive = option == "whole-archive"
        yield Argument(words, file, whole_archive)


def _header(file: Path) -> bytes:
    with file.open("rb") as stream:
        return stream.read(18)


def _elf_type(file: Path) -> int | None:
    header = _header(file)
    return int.from_bytes(header[16:], sys.byteorder) if header.startswith(b"\x7fELF") else None


def _is_static_input(file: Path) -> bool:
    return _elf_type(file) == 1 or _header(file).startswith((ARCHIVE, THIN_ARCHIVE, BITCODE))


def _is_shared_library(file: Path) -> bool:
    return _elf_type(file) == 3


def _dynamic_entries(file: Path, tag: str) -> list[str]:
    return re.findall(rf"\({tag}\).*?\[(.*)\]", _run("readelf", "--dynamic", "--wide", file))


def _library_name(file: Path | None) -> str:
    assert file
    return next(iter(_dynamic_entries(file, "SONAME")), file.resolve().name)


def _input_words(file: Path, whole_archive: bool) -> list[str]:
    return ["--whole-archive", str(file), "--no-whole-archive"] if whole_archive else [str(file)]


def _copy_input(file: Path, copy: Path) -> Path:
    if _header(file).startswith(THIN_ARCHIVE):  # which only names its members
        _run("ar", "qcsD", copy, *_run("ar", "t", file).splitlines())
    else:
        shutil.copyfile(file, copy)
    return copy


def _imitate_dynamic_binding(copies: list[Path], library: Path, folder: Path) -> list[str]:
    """Renames the symbols that the library hides, and weakens those that it exports. Returns the weakened names.

    The executable may then define the same names, with the same result as beside the shared library.
    """
    copies = [copy for copy in copies if not _header(copy).startswith(BITCODE)]
    exported = {name.partition("@")[0] for name in _strong_symbols("--dynamic", library)}
    defined = {name for copy in copies for name in _strong_symbols(copy) if "@" not in name}
    defined = {name for name in defined if not name.startswith(RUNTIME_SYMBOLS)}
    suffix = hashlib.sha256(os.fsencode(folder.name)).hexdigest()[:8]
    options = [f"--redefine-sym={name}={name}.{suffix}" for name in sorted(defined - exported)]
    options += [f"--weaken-symbol={name}" for name in sorted(defined & exported)]
    if options:
        (folder / "options").write_text("\n".join(options))
        for copy in copies:
            _run("objcopy", f"@{folder / 'options'}", copy)
    return sorted(defined & exported)


def _strong_symbols(*arguments: str | Path) -> list[str]:
    listing = _run("nm", "--portability", "--extern-only", "--defined-only", *arguments)
    return re.findall(rf"^(\S+) [{STRONG_SYMBOL_TYPES}] ", listing, re.MULTILINE)


def _run(*argv: str | Path) -> str:
    return os.fsdecode(subprocess.run(argv, capture_output=True, check=True).stdout)


def main(arguments: list[str]) -> int:
    if arguments[0] == "install":
        install(Path(arguments[1]).absolute())
        return 0
    libraries, root, linker, *words = arguments[1:]
    status = subprocess.call([linker, *words], close_fds=False)
    if status == 0:
        link = Link(Path(libraries), Path(root), linker, words)
        try:
            link.finish()
        except subprocess.CalledProcessError as error:  # The task's executable may not need this output.
            reason = os.fsdecode(error.stderr)
            sys.stderr.write(f"fuzzgen: cannot link in the shared libraries for {link.output}:\n{reason}")
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
