"""Plans builds of C and C++ with Meson, CMake, autotools or Make. The project's own libraries are linked statically."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from shlex import quote

from fuzzgen.init.project import AUXILIARY_FOLDERS, Project, RelativePath, is_inside
from fuzzgen.init.systems.plan import Plan

BUILD_FILES = ("meson.build", "CMakeLists.txt", "configure", "configure.ac", "configure.in")
MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
PLATFORM_SUFFIXES = ("linux", "unix", "posix", "gcc")  # as in Makefile.linux
MAX_DEPTH = 2  # folders below the root at which a build may start
IGNORE_FAILURE = "|| true  # other targets fail, but the executable does not need them"


@dataclass(frozen=True)
class _BuildSteps:
    system: str
    configure: tuple[str, ...]
    build: str
    keep_going: str = "-k"
    packages: tuple[str, ...] = ()
    variant: str = ""


def native(project: Project) -> Iterator[Plan]:
    """Yields a plan for each build system of the project, then the first again with errors ignored.

    That last plan is for projects in which only a manual or a test fails to build.
    """
    sources = [name for name in project.code("c", "cpp") if not is_inside(name, AUXILIARY_FOLDERS)]
    if not sources:
        return
    root = _build_root(project)
    if root is None:
        return
    language = "c" if all(name.suffix == ".c" for name in sources) else "cpp"
    enter = [f"cd {quote(f'./{root}')}"] if root.parts else []
    found = list(_systems(project, root))
    for steps, ignores_errors in [*((steps, False) for steps in found), *((steps, True) for steps in found[:1])]:
        build = f"{steps.build} {steps.keep_going} {IGNORE_FAILURE}" if ignores_errors else steps.build
        command = "\n".join([*enter, *steps.configure, build])
        variant = "going on past errors" if ignores_errors else steps.variant
        yield Plan(
            steps.system,
            language,
            command=command,
            ignores_errors=ignores_errors,
            packages=steps.packages,
            variant=variant,
        )


def _build_root(project: Project) -> RelativePath | None:
    """Returns the shallowest folder with a build file. Of several, it prefers src/ or one named after the project."""
    folders = [
        name.parent
        for name in project.files
        if name.name in (*BUILD_FILES, *MAKEFILES) or _is_platform_makefile(name)
        if len(name.parent.parts) <= MAX_DEPTH
        and not is_inside(name, {*AUXILIARY_FOLDERS, "doc", "docs", "man", "po", "debian"})
    ]
    return min(folders, key=lambda root: (len(root.parts), root.name not in ("src", project.name)), default=None)


def _is_platform_makefile(name: RelativePath) -> bool:
    return name.stem.lower() == "makefile" and name.suffix[1:].lower() in PLATFORM_SUFFIXES


def _systems(project: Project, root: RelativePath) -> Iterator[_BuildSteps]:
    out = project.unused_name("build")
    if project.has(root / "meson.build"):
        setup = f"meson setup {out} --buildtype=release --default-library=static --wrap-mode=nodownload -Dwerror=false"
        yield _BuildSteps("Meson", (setup,), f"ninja -C {out}", "-k 0", ("meson",))
    if project.has(root / "CMakeLists.txt"):
        setup = f"cmake -S . -B {out} -DCMAKE_BUILD_TYPE=Release -DBUILD_SHARED_LIBS=OFF -DBUILD_TESTING=OFF"
        yield _BuildSteps("CMake", (setup,), f"cmake --build {out}", "-- -k", ("cmake",))

    configure = "./configure --disable-shared"
    if script := project.read(root / "configure"):
        shell = "" if os.access(project.root / root / "configure", os.X_OK) else "sh "
        if "GNU Autoconf" in script:
            yield _BuildSteps("autotools", (shell + configure,), "make")
        else:  # written by hand, so it may refuse an option that it does not know
            yield _BuildSteps(
                "configure", (shell + (configure if "--disable-shared" in script else "./configure"),), "make"
            )
    if autoconf := project.read(root / "configure.ac") or project.read(root / "configure.in"):
        libtool = ("libtool",) if "LT_INIT" in autoconf or "PROG_LIBTOOL" in autoconf else ()
        packages = ("autoconf", "automake", *libtool)
        yield _BuildSteps(
            "autotools", ("autoreconf -fi", configure), "make", packages=packages, variant="after autoreconf"
        )

    if any(project.has(root / name) for name in MAKEFILES):
        yield _BuildSteps("Make", (), "make")
    for makefile in (name for name in project.files if name.parent == root and _is_platform_makefile(name)):
        yield _BuildSteps("Make", (), f"make -f {makefile.name}", variant=f"with {makefile.name}")
