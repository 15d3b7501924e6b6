"""The task file: which program to test, how to build it, and what a solver is given."""

import os
import re
import tomllib
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, ValidationError, field_validator, model_validator

from fuzzgen.errors import InputError
from fuzzgen.schema import Table, Variable, describe

TASK_FORMAT = 1
MAX_TASK_FILE = 1 << 20


def _validate_source_path(path: str) -> str:
    pure = PurePosixPath(path)
    if not path or "\0" in path or pure.is_absolute() or ".." in pure.parts:
        raise ValueError(f"{path!r} must be relative to the source's root, without '..'")
    return str(pure)


def _validate_host_path(path: str) -> str:
    pure = PurePosixPath(path)
    if not pure.is_absolute() or ".." in pure.parts or len(pure.parts) < 2:
        raise ValueError(f"{path!r} must be an absolute path below /, such as /usr/include")
    return str(pure)


def _matching(pattern: str, example: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"{text!r:.80} should look like {example}")
        return text

    return AfterValidator(check)


SourcePath = Annotated[str, AfterValidator(_validate_source_path)]
Text = Annotated[str, _matching(r"[^\0]*", "text with no NUL character")]
Package = Annotated[str, _matching(r"[a-z0-9][a-z0-9.+:-]+", "a Debian package's name")]


class Source(Table):
    path: Path | None = None
    git: Annotated[str, _matching(r"[^-\0][^\0]*", "a repository's URL or path")] | None = None
    commit: Annotated[str, _matching(r"[0-9a-fA-F]{7,64}", "a commit's hash; git rev-parse gives one")] | None = None
    url: Annotated[str, _matching(r"(https?|file)://.+", "https://example.org/tool-1.0.tar.gz")] | None = None
    sha256: Annotated[str, _matching(r"[0-9a-fA-F]{64}", "the 64 digits that sha256sum prints")] | None = None
    crate: Annotated[str, _matching(r"\w[\w-]*@\d[\w.+-]*", "NAME@VERSION")] | None = None
    debian: Annotated[str, _matching(r"[a-z0-9][a-z0-9.+-]+(=[\w.+:~-]+)?", "NAME=VERSION")] | None = None

    @model_validator(mode="after")
    def _require_one_kind(self) -> Self:
        if sum(kind is not None for kind in (self.path, self.git, self.url, self.crate, self.debian)) != 1:
            raise ValueError("give exactly one of path, git, url, crate and debian")
        for kind, pin in (("git", "commit"), ("url", "sha256")):
            if (getattr(self, kind) is None) != (getattr(self, pin) is None):
                raise ValueError(f"{kind} and {pin} go together: give both, so that the source is pinned")
        return self


class BuildSettings(Table):
    command: Annotated[Text, Field(min_length=1)]
    executable: SourcePath
    compiler: Literal["gcc", "clang"] = "gcc"
    packages: tuple[Package, ...] = ()
    image: str | None = None
    network: bool = False


class ProgramSettings(Table):
    docs: tuple[SourcePath, ...] = ()
    assets: tuple[SourcePath, ...] = ()
    reads: tuple[Annotated[str, AfterValidator(_validate_host_path)], ...] = ()
    examples: tuple[SourcePath, ...] = ()
    invoked_as: Annotated[Text, Field(min_length=1)] = "./executable"
    timeout: Annotated[float, Field(gt=0, le=3600)] = 5.0
    env: dict[Variable, Text] = Field(default_factory=dict)


class CoverageSettings(Table):
    exclude: tuple[SourcePath, ...] = ()
    include: tuple[SourcePath, ...] = ()  # if there are any, all other files are left out too

    def counts(self, file: str) -> bool:
        """Returns whether a file is measured. The path is relative to the source's root."""
        return not self.excludes(file) and (not self.include or _matches(file, self.include))

    def excludes(self, file: str) -> bool:
        return _matches(file, self.exclude)


def _matches(file: str, patterns: tuple[str, ...]) -> bool:
    """Whether a pattern matches the file, or a folder above it."""
    path = PurePosixPath(file)
    return any(fnmatchcase(str(part), pattern) for part in (path, *path.parents) for pattern in patterns)


class Task(Table):
    name: Annotated[str, _matching(r"\w[\w.+ -]{0,99}", "a folder's name: letters, digits, spaces and . _ + -")]
    language: Literal["c", "cpp", "rust", "go"]
    format: int = TASK_FORMAT
    source: Source
    build: BuildSettings
    program: ProgramSettings = ProgramSettings()
    coverage: CoverageSettings = CoverageSettings()
    retired: dict[Annotated[str, _matching(r"[0-9a-f]{16}", "a test's id, 16 hex digits")], str] = Field(
        default_factory=dict
    )

    @field_validator("format")
    @classmethod
    def _require_known_format(cls, version: int) -> int:
        if version != TASK_FORMAT:
            raise ValueError(f"this fuzzgen reads format {TASK_FORMAT}, not {version}: upgrade fuzzgen")
        return version


def load_task(path: Path) -> Task:
    """Reads a task file. `source.path` is made absolute, and so is a `source.git` that names a local folder."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_TASK_FILE + 1)
        if len(text) > MAX_TASK_FILE:
            raise InputError(f"{path}: a task file may hold at most {MAX_TASK_FILE >> 20} MiB")
        task = Task.model_validate(tomllib.loads(text))
    except OSError as error:
        hint = f". Did you mean {path}.toml?" if os.path.isfile(f"{path}.toml") else ""
        raise InputError(f"{path}: cannot read the task file: {error.strerror}{hint}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: this is not UTF-8 text: save it as UTF-8") from error
    except tomllib.TOMLDecodeError as error:
        raise InputError(f'{path}: {error}. A line of TOML reads key = "text in straight quotes"') from error
    except RecursionError as error:
        raise InputError(f"{path}: lists or tables are nested too deeply") from error
    except ValidationError as error:
        raise InputError(f"{path}: {describe(error)}") from error

    source = task.source
    if source.path is not None:
        try:
            folder = (path.parent / source.path.expanduser()).resolve()
        except (RuntimeError, ValueError) as error:
            raise InputError(f"{path}: source.path: {error}") from error
        if not folder.is_dir():
            raise InputError(f"{path}: source.path: {folder} is not a folder; the path is relative to the task file")
        source = source.model_copy(update={"path": folder})
    elif source.git is not None and (path.parent / source.git).is_dir():
        source = source.model_copy(update={"git": str((path.parent / source.git).resolve())})
    return task.model_copy(update={"source": source})
