"""Plans builds of Cargo packages and workspaces.

Manifests are parsed here, as cargo would obey the project's settings.
"""

import shlex
import tomllib
from collections.abc import Iterator
from fnmatch import fnmatchcase

from pydantic import BaseModel, Field, ValidationError

from fuzzgen.errors import FuzzgenError
from fuzzgen.init.project import Project, RelativePath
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

    def has_member(self, folder: RelativePath) -> bool:
        listed = any(fnmatchcase(str(folder), str(RelativePath(member))) for member in self.members)
        return listed and not any(folder.is_relative_to(excluded) for excluded in self.exclude)


class _Manifest(BaseModel):
    package: _Package | None = None
    workspace: _Workspace = _Workspace()
    bin: list[_Binary] = []


def cargo(project: Project) -> Iterator[Plan]:
    """Yields a plan with --locked if there is a lock file, then one without: a packager's patches often outdate it."""
    if not project.has("Cargo.toml"):
        return
    workspace = _manifest(project, RelativePath()).workspace
    members = [name.parent for name in project.files if name.name == "Cargo.toml" and workspace.has_member(name.parent)]
    for flags in (["--locked"], []) if project.has("Cargo.lock") else ([],):
        targets = [
            target
            for source_folder in dict.fromkeys([RelativePath(), *members])
            for target in _targets(project, source_folder, flags)
        ]
        if targets:
            yield Plan("Cargo", "rust", tuple(targets))


def _manifest(project: Project, folder: RelativePath) -> _Manifest:
    try:
        return _Manifest.model_validate(tomllib.loads(project.read(folder / "Cargo.toml")))
    except (tomllib.TOMLDecodeError, ValidationError, RecursionError) as error:
        raise FuzzgenError(f"cannot read {folder / 'Cargo.toml'}: {error}") from error


def _targets(project: Project, source_folder: RelativePath, flags: list[str]) -> Iterator[BuildTarget]:
    manifest = _manifest(project, source_folder)
    package = manifest.package
    if not package:
        return
    names = {binary.name for binary in manifest.bin}
    paths = {RelativePath(binary.path) for binary in manifest.bin}
    implied = _implied_binaries(project, source_folder, package.name) if package.autobins else ()
    for binary in (
        *manifest.bin,
        *(one for one in implied if one.name not in names and RelativePath(one.path) not in paths),
    ):
        words = ["cargo", "build", "--release", *flags, *(["--package", package.name] if source_folder.parts else [])]
        words += ["--bin", binary.name, *(["--features", ",".join(binary.features)] if binary.features else [])]
        yield BuildTarget(RelativePath("target/release", binary.name), source_folder, shlex.join(words))


def _implied_binaries(project: Project, source_folder: RelativePath, package: str) -> Iterator[_Binary]:
    """Yields the binaries that follow from "Target auto-discovery" in the Cargo book."""
    for path in (
        name.relative_to(source_folder) for name in project.code("rust") if name.is_relative_to(source_folder)
    ):
        match path.with_suffix("").parts:
            case ("src", "main"):
                yield _Binary.model_validate({"name": package, "path": str(path)})
            case ("src", "bin", name) | ("src", "bin", name, "main"):
                yield _Binary.model_validate({"name": name, "path": str(path)})
