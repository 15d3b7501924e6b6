"""Go modules, and Debian's Go sources, which build against the libraries that Debian installs."""

import re
from collections.abc import Iterator
from shlex import quote

from fuzzgen.init.project import Name, Project
from fuzzgen.init.systems.plan import BuildTarget, Plan

DEBIAN_GOPATH = "/usr/share/gocode"

_MAIN = re.compile(r"^package main\b.*^func main\(", re.MULTILINE | re.DOTALL)
_LEFT_OUT = re.compile(r"^//(go:build| \+build) (ignore|tools|generate|mage)\b", re.MULTILINE)
_MODULE = re.compile(r'^module\s+"?(\w[\w.~/-]*)', re.MULTILINE)
_DEBIAN_IMPORT_PATH = re.compile(r"^XS-Go-Import-Path:\s*(\w[\w.~/-]*)", re.MULTILINE | re.IGNORECASE)


def go(project: Project) -> Iterator[Plan]:
    declared = _MODULE.search(project.read("go.mod")) or _DEBIAN_IMPORT_PATH.search(project.read("debian/control"))
    if not declared or ".." in declared[1] or not (homes := _main_packages(project)):
        return
    module, targets = Name(declared[1]), []
    for home in homes:
        executable = Name(project.unused("bin"), Name(re.sub(r"/v\d+$", "", str(module / home))).name)
        build = f"go build -o {quote(str(executable))} {quote(f'./{home}' if home.parts else '.')}"
        in_gopath = project.debian or not project.has("go.mod")
        targets.append(BuildTarget(executable, home, _in_gopath(module, build) if in_gopath else build))
    yield Plan("Go", "go", tuple(targets))


def _in_gopath(module: Name, build: str) -> str:
    """Without modules, a project finds its own packages only if it lies at its import path."""
    place = Name("_gopath/src", module)
    return (
        f'export GO111MODULE=off GOPATH="$PWD/_gopath:{DEBIAN_GOPATH}"\n'
        f'mkdir -p {place.parent}\nln -s "$PWD" {place}\ncd {place}\n{build}'
    )


def _main_packages(project: Project) -> list[Name]:
    """Leaves out what the go command does: other modules, vendor/, testdata/, and names that start with _."""
    others = {name.parent for name in project.files if name.name == "go.mod"} - {Name()}
    homes = [
        name.parent
        for name in project.code("go")
        if not name.stem.endswith("_test") and others.isdisjoint(name.parents)
        if not any(part in ("vendor", "testdata") or part.startswith("_") for part in name.parts)
        if _MAIN.search(text := project.read(name)) and not _LEFT_OUT.search(text)
    ]
    return list(dict.fromkeys(homes))
