"""Asks apt-file which Debian package has what a build could not find. It reads only this machine's index."""

import re
import shutil
import subprocess
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from fuzzgen.errors import FuzzgenError
from fuzzgen.harness import printable
from fuzzgen.init.build_errors import Kind, Missing
from fuzzgen.init.systems.go import DEBIAN_GOPATH

NO_MATCH = 1  # apt-file's exit statuses
NO_INDEX = (3, 4)
MAX_GUESSES = 3  # a file that more packages have in an unusual place is likely to be the project's own
GENERATED_HEADERS = ("config.h", "version.h")

_TRIPLET = r"(?:\w+-linux-gnu\w*/)?"
# Programs that are alternatives, and so in no package's list of files, and packages that replace the listed one.
_PROGRAMS = {"yacc": "bison", "lex": "flex", "aclocal": "automake", "automake": "automake", "awk": "gawk"}
_PROGRAMS |= {"pkg-config": "pkg-config", "python": "python-is-python3"}
# CMake's own modules whose names are not those of a file.
_CMAKE_MODULES = {"curses": "libncurses-dev", "pkgconfig": "pkg-config", "boost": "libboost-all-dev"}
_CMAKE_MODULES |= {"bzip2": "libbz2-dev", "curl": "libcurl4-openssl-dev", "opengl": "libgl-dev"}
# Macros whose file is not named after them, by the start of their names.
_MACROS = {"PKG_": "pkg-config", "LT_": "libtool", "AC_PROG_LIBTOOL": "libtool", "AM_GNU_GETTEXT": "gettext"}
_MACROS |= {"AM_ICONV": "gettext", "GTK_DOC_": "gtk-doc-tools"}


class NoIndex(FuzzgenError):
    """apt-file cannot answer. The message says what to do about it."""


@dataclass(frozen=True)
class _Place:
    """Where a package may have the file."""

    text: str  # a part of the path, for apt-file's quick search
    pattern: str  # of the whole path
    is_usual: bool = True  # whether a build looks there by default


def find_packages(missing: Sequence[Missing], present: Collection[str]) -> dict[Missing, str]:
    """Returns the package for each thing that has one. If that package is `present`, the fault lies elsewhere."""
    found = {each: package for each in missing if (package := _known_package(each))}
    places = {each: list(_places(each)) for each in missing if each not in found}
    files = _search({place.text for candidates in places.values() for place in candidates})
    for each, candidates in places.items():
        for place in candidates:
            pattern = re.compile(place.pattern)
            packages = {package for package, path in files if pattern.fullmatch(path)}
            if packages and (place.is_usual or len(packages) <= MAX_GUESSES):
                # Some libraries have a package for each TLS library.
                found[each] = min(
                    packages, key=lambda name: (name not in present, "openssl" not in name, len(name), name)
                )
                break
    return {each: package for each, package in found.items() if package not in present}


def _known_package(missing: Missing) -> str | None:
    match missing.kind:
        case Kind.PROGRAM:
            return _PROGRAMS.get(missing.name)
        case Kind.CMAKE:
            return _CMAKE_MODULES.get(missing.name.lower())
        case Kind.MACRO:
            return next((package for start, package in _MACROS.items() if missing.name.startswith(start)), None)
        case Kind.LIBRARY if missing.name == "clang":
            return "libclang-dev"
    return None


def _places(missing: Missing) -> Iterator[_Place]:
    """Yields the places of a file, the likeliest first."""
    name = missing.name
    escaped = re.escape(name)
    match missing.kind:
        case Kind.HEADER if name not in GENERATED_HEADERS:
            yield _Place(f"/{name}", f"/usr/include/{_TRIPLET}{escaped}")
            yield _Place(f"/{name}", f"/usr/include/{_TRIPLET}[^/]+/{escaped}", is_usual=False)
        case Kind.LIBRARY:
            yield _Place(f"/lib{name}.", rf"(?:/usr)?/lib/{_TRIPLET}lib{escaped}\.(?:so|a)")
        case Kind.PKG_CONFIG:
            yield _Place(f"/{name}.pc", rf"/usr/(?:lib/{_TRIPLET}|share/)pkgconfig/{escaped}\.pc")
        case Kind.PROGRAM:
            yield _Place(f"/bin/{name}", f"(?:/usr)?/bin/{escaped}")
        case Kind.MACRO:
            yield _Place(f"/{name.lower()}.m4", rf"/usr/share/aclocal/{escaped.lower()}\.m4")
        case Kind.CMAKE:
            yield from _cmake_places(name)
        case Kind.GO:
            for path in dict.fromkeys([name, re.sub(r"/v\d+(?=/|$)", "", name, count=1)]):
                folder = f"{DEBIAN_GOPATH}/src/{path}"
                yield _Place(folder, rf"{re.escape(folder)}(?:/[^/]+\.go)?")  # the folder itself may be a symlink


def _cmake_places(name: str) -> Iterator[_Place]:
    """A package has a configuration file. Without one, a Find module looks for a library, a header or a program."""
    lower = name.lower()
    for file in (f"{name}Config.cmake", f"{lower}-config.cmake"):
        yield _Place(f"/{file}", f"/usr/(?:lib|share)/.*/{re.escape(file)}")
    yield from _places(Missing(Kind.PKG_CONFIG, lower))
    yield from _places(Missing(Kind.PKG_CONFIG, f"lib{lower}"))
    yield from _places(Missing(Kind.LIBRARY, lower.removeprefix("lib")))
    yield from _places(Missing(Kind.HEADER, f"{lower}.h"))
    yield from _places(Missing(Kind.PROGRAM, lower))


def _search(texts: Collection[str]) -> list[tuple[str, str]]:
    """Returns the package and the path of each file whose path holds one of the texts."""
    if not texts:
        return []
    if not shutil.which("apt-file"):
        raise NoIndex("apt-file is not installed: apt-get install apt-file && apt-file update")
    command = ["apt-file", "search", "--from-file", "-"]
    done = subprocess.run(command, input="\n".join(texts) + "\n", capture_output=True, text=True, errors="replace")
    if done.returncode in NO_INDEX:
        raise NoIndex("apt-file has no index: apt-file update")
    if done.returncode not in (0, NO_MATCH):
        raise NoIndex(f"apt-file failed: {printable(done.stderr.strip()[-300:])}")
    return re.findall(r"^([a-z0-9][a-z0-9.+-]+): (/.*)$", done.stdout, re.MULTILINE)
