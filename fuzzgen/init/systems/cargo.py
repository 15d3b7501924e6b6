"""Plans builds of Cargo packages and workspaces.

Manifests are parsed here, as cargo would obey the project's settings.
"""

import platform
import re
import shlex
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import TypeVar

from pydantic import BaseModel, Field, ValidationError

from fuzzgen.errors import FuzzgenError
from fuzzgen.init.project import AUXILIARY_FOLDERS, Project, RelativePath, is_inside
from fuzzgen.init.systems.plan import BuildTarget, Plan

CONFIG_FILES = (".cargo/config", ".cargo/config.toml")  # cargo reads the first that exists
HOST_TRIPLE = f"{platform.machine().replace('arm64', 'aarch64')}-unknown-linux-gnu"

_Model = TypeVar("_Model", bound=BaseModel)
_LOCK_IS_OUTDATED = re.compile(r"--locked|lock file|failed to (select|download)|no matching package")
_DENIED_LINT = re.compile(r"#!?\[(deny|forbid)\(|`-D [\w-]+`")


class _BuildConfig(BaseModel):
    target_dir: str = Field("target", alias="target-dir")
    target: str | list[str] = []


class _Config(BaseModel):
    build: _BuildConfig = _BuildConfig.model_validate({})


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
    """Yields a plan with --locked if there is a lock file, then plans for an outdated lock file and for new lints."""
    is_locked = project.has("Cargo.lock")
    targets = _all_targets(project, ["--locked"] if is_locked else [])
    if not targets:
        return
    yield Plan("Cargo", "rust", targets)
    unlocked = _all_targets(project, [])
    if is_locked:
        yield Plan("Cargo", "rust", unlocked, variant="without --locked", only_after=_LOCK_IS_OUTDATED)
    lenient = tuple(replace(target, command=f"RUSTFLAGS=--cap-lints=warn {target.command}") for target in unlocked)
    yield Plan("Cargo", "rust", lenient, variant="with lints as warnings", only_after=_DENIED_LINT)


def _all_targets(project: Project, lock_flags: list[str]) -> tuple[BuildTarget, ...]:
    """Returns the binaries of the root's package and workspace. If they have none, returns those of other packages."""
    config = _build_config(project)
    target_dir = RelativePath(config.target_dir)
    is_outside = target_dir.is_absolute() or ".." in target_dir.parts
    if is_outside:
        target_dir = RelativePath(project.unused_name("target"))
    target_dir_flags = ["--target-dir", str(target_dir)]
    # The tests run on this machine, whichever one the project builds for.
    triple_flags = ["--target", HOST_TRIPLE] if config.target else []
    output = target_dir.joinpath(*triple_flags[1:], "release")

    folders = [name.parent for name in project.files if name.name == "Cargo.toml"]
    targets: list[BuildTarget] = []
    if project.has("Cargo.toml"):
        workspace = _manifest(project, RelativePath()).workspace
        flags = [*lock_flags, *(target_dir_flags if is_outside else []), *triple_flags]
        for folder in folders:
            if not folder.parts or workspace.has_member(folder):
                targets += _targets(project, folder, output, flags)
    if targets:
        return tuple(targets)
    for folder in folders:
        if not is_inside(folder / "Cargo.toml", AUXILIARY_FOLDERS):
            flags = ["--manifest-path", f"./{folder}/Cargo.toml", *target_dir_flags, *triple_flags]
            with suppress(FuzzgenError):  # a template, say, in a project of another language
                targets += _targets(project, folder, output, flags)
    return tuple(targets)


def _build_config(project: Project) -> _BuildConfig:
    files = [RelativePath(name) for name in CONFIG_FILES if (project.root / name).is_file()]
    return (_parse(_Config, project, files[0]) if files else _Config()).build


def _manifest(project: Project, folder: RelativePath) -> _Manifest:
    return _parse(_Manifest, project, folder / "Cargo.toml")


def _parse(model: type[_Model], project: Project, file: RelativePath) -> _Model:
    try:
        return model.model_validate(tomllib.loads((project.root / file).read_text("utf-8-sig", "replace")))
    except (tomllib.TOMLDecodeError, ValidationError, RecursionError) as error:
        raise FuzzgenError(f"cannot read {file}: {error}") from error


def _targets(
    project: Project, source_folder: RelativePath, output: RelativePath, flags: list[str]
) -> Iterator[BuildTarget]:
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
        yield BuildTarget(output / binary.name, source_folder, shlex.join(words))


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
