"""Plans builds of Go modules, and of Debian's Go sources, which build against the libraries that Debian installs."""

import re
from collections.abc import Iterator
from shlex import quote

from fuzzgen.init.project import Project, RelativePath
from fuzzgen.init.systems.plan import BuildTarget, Plan

DEBIAN_GOPATH = "/usr/share/gocode"

_MAIN = re.compile(r"^package main\b.*^func main\(", re.MULTILINE | re.DOTALL)
_IGNORE_TAG = re.compile(r"^//(go:build| \+build) (ignore|tools|generate|mage)\b", re.MULTILINE)
_MODULE = re.compile(r'^module\s+"?(\w[\w.~/-]*)', re.MULTILINE)
_MAJOR = re.compile(r"/v\d+$")
_NOT_DOWNLOADED = re.compile(r"GOPROXY=off|missing go\.sum entry")
_DEBIAN_IMPORT_PATH = re.compile(r"^XS-Go-Import-Path:\s*(\w[\w.~/-]*)", re.MULTILINE | re.IGNORECASE)


def go(project: Project) -> Iterator[Plan]:
    """Yields a plan that uses modules, then one for when they cannot be downloaded, which uses Debian's libraries."""
    modules = _modules(project)
    in_modules = []
    in_gopath = []
    for folder in _main_packages(project):
        roots = [root for root in (folder, *folder.parents) if root in modules]
        if not roots:
            continue
        import_path = modules[roots[0]] / folder.relative_to(roots[0])
        executable = RelativePath(project.unused_name("bin"), RelativePath(_MAJOR.sub("", str(import_path))).name)
        enter = f"cd {_relative(roots[0])}\n" if roots[0].parts else ""
        in_modules.append(BuildTarget(executable, folder, enter + _build(executable, folder, roots[0])))
        # The outermost module is linked, as one inside it usually imports it.
        command = _in_gopath(modules[roots[-1]], roots[-1], _build(executable, folder, roots[-1]))
        in_gopath.append(BuildTarget(executable, folder, command))
    if not in_modules:
        return
    if project.debian or not any(project.has(root / "go.mod") for root in modules):
        yield Plan("Go", "go", tuple(in_gopath))
    else:
        yield Plan("Go", "go", tuple(in_modules))
        yield Plan("Go", "go", tuple(in_gopath), variant="with Debian's libraries", only_after=_NOT_DOWNLOADED)


def _modules(project: Project) -> dict[RelativePath, RelativePath]:
    """Returns the import path of each module, by its folder."""
    declared = {RelativePath(): _DEBIAN_IMPORT_PATH.search(project.read("debian/control"))}
    for name in project.files:
        if name.name == "go.mod" and (found := _MODULE.search(project.read(name))):
            declared[name.parent] = found
    return {root: RelativePath(found[1]) for root, found in declared.items() if found and ".." not in found[1]}


def _build(executable: RelativePath, package: RelativePath, module_root: RelativePath) -> str:
    """Returns the command that builds a package, after one `cd` to its module's folder if that is not the root."""
    output = ('"$OLDPWD"/' if module_root.parts else "") + quote(str(executable))
    return f"go build -o {output} {_relative(package.relative_to(module_root))}"


def _relative(folder: RelativePath) -> str:
    return quote(f"./{folder}") if folder.parts else "."


def _in_gopath(module: RelativePath, root: RelativePath, build: str) -> str:
    """Wraps a command to build in GOPATH mode, where a project finds its own packages only at its import path."""
    link = RelativePath("_gopath/src", module)
    below = f"/{quote(str(root))}" if root.parts else ""
    return (
        f'export GO111MODULE=off GOPATH="$PWD/_gopath:{DEBIAN_GOPATH}"\n'
        f'mkdir -p {link.parent}\nln -s "$PWD"{below} {link}\ncd {link}\n{build}'
    )


def _is_main_file(text: str) -> bool:
    return bool(_MAIN.search(text)) and not _IGNORE_TAG.search(text)


def _main_packages(project: Project) -> list[RelativePath]:
    """Returns the folders of main packages.

    Like the go command, it skips vendor/, testdata/, and names that start with _.
    """
    folders = [
        name.parent
        for name in project.code("go")
        if not name.stem.endswith("_test")
        if not any(part in ("vendor", "testdata") or part.startswith("_") for part in name.parts)
        if _is_main_file(project.read(name))
    ]
    return list(dict.fromkeys(folders))
