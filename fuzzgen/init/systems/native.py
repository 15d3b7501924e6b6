"""Plans builds of C and C++ with Meson, CMake, autotools or Make. The project's own libraries are linked statically."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from shlex import quote

from fuzzgen.init.project import AUXILIARY_FOLDERS, Project, RelativePath, is_inside
from fuzzgen.init.systems.plan import Plan

BUILD_FILES = ("meson.build", "CMakeLists.txt", "configure", "configure.ac", "configure.in")
BOOTSTRAP_SCRIPTS = ("autogen.sh", "bootstrap.sh", "bootstrap")  # which may make files that autoreconf needs
MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
PLATFORM_SUFFIXES = ("linux", "unix", "posix", "gcc")  # as in Makefile.linux
MAX_DEPTH = 2  # folders below the root at which a build may start, unless the instructions name one
MIN_CPP_SHARE = 0.1  # of the code. With less, the C++ is likely to be for another system, or for a binding.
IGNORE_FAILURE = "|| true  # other targets fail, but the executable does not need them"
LENIENT_COMPILERS = "CC='cc -w -fcommon' CXX='c++ -w'"

_NEWER_COMPILER = re.compile(r"multiple definition of|\[-Werror")
_INSTRUCTIONS = re.compile(r"(docs?/)?(readme|install|build|compil)[^/]*", re.IGNORECASE)
_CD = re.compile(r"\bcd +([\w./+-]+)")


@dataclass(frozen=True)
class _BuildSteps:
    system: str
    configure: tuple[str, ...]
    build: str
    keep_going: str = "-k"
    packages: tuple[str, ...] = ()
    variant: str = ""


def native(project: Project) -> Iterator[Plan]:
    """Yields a plan for each build system of the project, then the first again for older code, and with errors ignored.

    That last plan is for projects in which only a manual or a test fails to build.
    """
    sources = [name for name in project.code("c", "cpp") if not is_inside(name, AUXILIARY_FOLDERS)]
    if not sources:
        return
    # This is a guess, which the build corrects.
    cpp_bytes = sum(project.files[name] for name in sources if name.suffix != ".c")
    language = "cpp" if cpp_bytes > MIN_CPP_SHARE * sum(project.files[name] for name in sources) else "c"
    found = [steps for root in _build_roots(project) for steps in _systems_in(project, root)]
    if project.is_large:  # Small ones often have Makefiles that only work in order.
        found = [replace(steps, build=_in_parallel(steps.build)) for steps in found]
    for steps in found:
        yield _plan(steps, language)
    for steps in found[:1]:
        # A Makefile that sets CC ignores the environment, but not make's arguments.
        build = f"{steps.build} {LENIENT_COMPILERS}" if steps.build.startswith("make") else steps.build
        lenient = replace(steps, configure=(f"export {LENIENT_COMPILERS}", *steps.configure), build=build)
        yield replace(_plan(lenient, language), variant="as for an older compiler", only_after=_NEWER_COMPILER)
        keeps_going = replace(steps, build=f"{steps.build} {steps.keep_going} {IGNORE_FAILURE}")
        yield replace(_plan(keeps_going, language), variant="going on past errors", ignores_errors=True)


def _in_parallel(build: str) -> str:
    return build if build.startswith("ninja") else f'{build} -j "$(nproc)"'


def _plan(steps: _BuildSteps, language: str) -> Plan:
    command = "\n".join([*steps.configure, steps.build])
    return Plan(steps.system, language, command=command, packages=steps.packages, variant=steps.variant)


def _systems_in(project: Project, root: RelativePath) -> Iterator[_BuildSteps]:
    enter = [f"cd {quote(f'./{root}')}"] if root.parts else []
    for steps in _systems(project, root):
        yield replace(steps, configure=(*enter, *steps.configure))


def _build_roots(project: Project) -> list[RelativePath]:
    """Returns the shallowest folder with a build file. Of several, it prefers src/ or one named after the project.

    If that is not the root, the folder that the project's instructions enter most often comes before it.
    """
    folders = [
        name.parent
        for name in project.files
        if name.name in (*BUILD_FILES, *MAKEFILES) or _is_platform_makefile(name)
        if not is_inside(name, {*AUXILIARY_FOLDERS, "doc", "docs", "man", "po", "debian"})
    ]
    if RelativePath() in folders:
        return [RelativePath()]
    instructions = "\n".join(project.read(name) for name in project.files if _INSTRUCTIONS.fullmatch(str(name)))
    entered = Counter(folder for folder in map(RelativePath, _CD.findall(instructions)) if folder in folders)
    shallow = [folder for folder in folders if len(folder.parts) <= MAX_DEPTH]
    shallow.sort(key=lambda root: (len(root.parts), root.name not in ("src", project.name)))
    return list(dict.fromkeys([*(folder for folder, _ in entered.most_common(1)), *shallow[:1]]))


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
        for name in (name for name in BOOTSTRAP_SCRIPTS if project.has(root / name)):
            start = f"./{name}" if os.access(project.root / root / name, os.X_OK) else f"sh {name}"
            steps = (f"NOCONFIGURE=1 {start}", configure)
            yield _BuildSteps("autotools", steps, "make", packages=packages, variant=f"after {name}")

    if any(project.has(root / name) for name in MAKEFILES):
        yield _BuildSteps("Make", (), "make")
    for makefile in (name for name in project.files if name.parent == root and _is_platform_makefile(name)):
        yield _BuildSteps("Make", (), f"make -f {makefile.name}", variant=f"with {makefile.name}")
