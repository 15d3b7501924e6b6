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
_DEBIAN_IMPORT_PATH = re.compile(r"^XS-Go-Import-Path:\s*(\w[\w.~/-]*)", re.MULTILINE | re.IGNORECASE)


def go(project: Project) -> Iterator[Plan]:
    declared = _MODULE.search(project.read("go.mod")) or _DEBIAN_IMPORT_PATH.search(project.read("debian/control"))
    if not declared or ".." in declared[1]:
        return
    folders = _main_packages(project)
    if not folders:
        return
    module = RelativePath(declared[1])
    targets = []
    for folder in folders:
        executable = RelativePath(
            project.unused_name("bin"), RelativePath(re.sub(r"/v\d+$", "", str(module / folder))).name
        )
        build = f"go build -o {quote(str(executable))} {quote(f'./{folder}' if folder.parts else '.')}"
        in_gopath = project.debian or not project.has("go.mod")
        targets.append(BuildTarget(executable, folder, _in_gopath(module, build) if in_gopath else build))
    yield Plan("Go", "go", tuple(targets))


def _in_gopath(module: RelativePath, build: str) -> str:
    """Wraps a command to build in GOPATH mode, where a project finds its own packages only at its import path."""
    link = RelativePath("_gopath/src", module)
    return (
        f'export GO111MODULE=off GOPATH="$PWD/_gopath:{DEBIAN_GOPATH}"\n'
        f'mkdir -p {link.parent}\nln -s "$PWD" {link}\ncd {link}\n{build}'
    )


def _is_main_file(text: str) -> bool:
    return bool(_MAIN.search(text)) and not _IGNORE_TAG.search(text)


def _main_packages(project: Project) -> list[RelativePath]:
    """Returns the folders of main packages.

    Like the go command, it skips other modules, vendor/, testdata/, and names that start with _.
    """
    others = {name.parent for name in project.files if name.name == "go.mod"} - {RelativePath()}
    folders = [
        name.parent
        for name in project.code("go")
        if not name.stem.endswith("_test") and others.isdisjoint(name.parents)
        if not any(part in ("vendor", "testdata") or part.startswith("_") for part in name.parts)
        if _is_main_file(project.read(name))
    ]
    return list(dict.fromkeys(folders))
