"""C and C++, with Meson, CMake, autotools or plain Make. The project's own libraries are linked statically."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from shlex import quote

from fuzzgen.init.project import SIDELINES, Name, Project, lies_in
from fuzzgen.init.systems.plan import Plan

BUILD_FILES = ("meson.build", "CMakeLists.txt", "configure", "configure.ac", "configure.in")
MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
PORTS = ("linux", "unix", "posix", "gcc")  # as in Makefile.linux
DEEPEST = 2  # folders below the root at which a build may start
TOLERANCE = "|| true  # other targets fail, but the executable does not need them"


@dataclass(frozen=True)
class _Steps:
    system: str
    configure: tuple[str, ...]
    build: str
    keep_going: str = "-k"
    packages: tuple[str, ...] = ()
    variant: str = ""


def native(project: Project) -> Iterator[Plan]:
    """Every system that the project offers, and then the first again, tolerant of a manual or test that fails."""
    own = [name for name in project.code("c", "cpp") if not lies_in(name, SIDELINES)]
    if not own or (home := _home(project)) is None:
        return
    language = "c" if all(name.suffix == ".c" for name in own) else "cpp"
    enter = [f"cd {quote(f'./{home}')}"] if home.parts else []
    found = list(_systems(project, home))
    for steps, tolerant in [*((steps, False) for steps in found), *((steps, True) for steps in found[:1])]:
        build = f"{steps.build} {steps.keep_going} {TOLERANCE}" if tolerant else steps.build
        command = "\n".join([*enter, *steps.configure, build])
        variant = "going on past errors" if tolerant else steps.variant
        yield Plan(steps.system, language, command=command, tolerant=tolerant, packages=steps.packages, variant=variant)


def _home(project: Project) -> Name | None:
    """The shallowest folder with a build file, and of several, src/ or the one that is named for the project."""
    homes = [
        name.parent
        for name in project.files
        if name.name in (*BUILD_FILES, *MAKEFILES) or _is_port(name)
        if len(name.parent.parts) <= DEEPEST and not lies_in(name, {*SIDELINES, "doc", "docs", "man", "po", "debian"})
    ]
    return min(homes, key=lambda home: (len(home.parts), home.name not in ("src", project.name)), default=None)


def _is_port(name: Name) -> bool:
    return name.stem.lower() == "makefile" and name.suffix[1:].lower() in PORTS


def _systems(project: Project, home: Name) -> Iterator[_Steps]:
    out = project.unused("build")
    if project.has(home / "meson.build"):
        setup = f"meson setup {out} --buildtype=release --default-library=static --wrap-mode=nodownload -Dwerror=false"
        yield _Steps("Meson", (setup,), f"ninja -C {out}", "-k 0", ("meson",))
    if project.has(home / "CMakeLists.txt"):
        setup = f"cmake -S . -B {out} -DCMAKE_BUILD_TYPE=Release -DBUILD_SHARED_LIBS=OFF -DBUILD_TESTING=OFF"
        yield _Steps("CMake", (setup,), f"cmake --build {out}", "-- -k", ("cmake",))

    configure = "./configure --disable-shared"
    if script := project.read(home / "configure"):
        shell = "" if os.access(project.root / home / "configure", os.X_OK) else "sh "
        if "GNU Autoconf" in script:
            yield _Steps("autotools", (shell + configure,), "make")
        else:  # written by hand, so it may refuse an option that it does not know
            yield _Steps("configure", (shell + (configure if "--disable-shared" in script else "./configure"),), "make")
    if autoconf := project.read(home / "configure.ac") or project.read(home / "configure.in"):
        libtool = ("libtool",) if "LT_INIT" in autoconf or "PROG_LIBTOOL" in autoconf else ()
        packages = ("autoconf", "automake", *libtool)
        yield _Steps("autotools", ("autoreconf -fi", configure), "make", packages=packages, variant="after autoreconf")

    if any(project.has(home / name) for name in MAKEFILES):
        yield _Steps("Make", (), "make")
    for port in (name for name in project.files if name.parent == home and _is_port(name)):
        yield _Steps("Make", (), f"make -f {port.name}", variant=f"with {port.name}")
