"""Cargo packages and workspaces. Manifests are read as data, since cargo itself would obey the project's settings."""

import shlex
import tomllib
from collections.abc import Iterator
from fnmatch import fnmatchcase

from pydantic import BaseModel, Field, ValidationError

from fuzzgen.errors import FuzzgenError
from fuzzgen.init.project import Name, Project
from fuzzgen.init.systems.plan import BuildTarget, Plan


class _Binary(BaseModel):
    name: str
    path: str = ""
    features: list[str] = Field([], alias="required-features")


class _Package(BaseModel):
    name: str
    autobins: bool = True


class _Workspace(BaseModel):
    members: list[str] = []
    exclude: list[str] = []

    def holds(self, folder: Name) -> bool:
        listed = any(fnmatchcase(str(folder), str(Name(member))) for member in self.members)
        return listed and not any(folder.is_relative_to(excluded) for excluded in self.exclude)


class _Manifest(BaseModel):
    package: _Package | None = None
    workspace: _Workspace = _Workspace()
    bin: list[_Binary] = []


def cargo(project: Project) -> Iterator[Plan]:
    """A lock file is obeyed if it can be: a packager's patches often leave it out of date."""
    if not project.has("Cargo.toml"):
        return
    workspace = _manifest(project, Name()).workspace
    members = [name.parent for name in project.files if name.name == "Cargo.toml" and workspace.holds(name.parent)]
    for flags in (["--locked"], []) if project.has("Cargo.lock") else ([],):
        targets = [target for home in dict.fromkeys([Name(), *members]) for target in _targets(project, home, flags)]
        if targets:
            yield Plan("Cargo", "rust", tuple(targets))


def _manifest(project: Project, folder: Name) -> _Manifest:
    try:
        return _Manifest.model_validate(tomllib.loads(project.read(folder / "Cargo.toml")))
    except (tomllib.TOMLDecodeError, ValidationError, RecursionError) as error:
        raise FuzzgenError(f"cannot read {folder / 'Cargo.toml'}: {error}") from error


def _targets(project: Project, home: Name, flags: list[str]) -> Iterator[BuildTarget]:
    manifest = _manifest(project, home)
    if not (package := manifest.package):
        return
    names, paths = {binary.name for binary in manifest.bin}, {Name(binary.path) for binary in manifest.bin}
    implied = _implied_binaries(project, home, package.name) if package.autobins else ()
    for binary in (*manifest.bin, *(one for one in implied if one.name not in names and Name(one.path) not in paths)):
        words = ["cargo", "build", "--release", *flags, *(["--package", package.name] if home.parts else [])]
        words += ["--bin", binary.name, *(["--features", ",".join(binary.features)] if binary.features else [])]
        yield BuildTarget(Name("target/release", binary.name), home, shlex.join(words))


def _implied_binaries(project: Project, home: Name, package: str) -> Iterator[_Binary]:
    """By the rules of "Target auto-discovery" in the Cargo book."""
    for path in (name.relative_to(home) for name in project.code("rust") if name.is_relative_to(home)):
        match path.with_suffix("").parts:
            case ("src", "main"):
                yield _Binary.model_validate({"name": package, "path": str(path)})
            case ("src", "bin", name) | ("src", "bin", name, "main"):
                yield _Binary.model_validate({"name": name, "path": str(path)})
