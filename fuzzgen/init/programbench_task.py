"""Reads the task.yaml of a ProgramBench task folder."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import yaml
from pydantic import BaseModel, ValidationError, field_validator

from fuzzgen.errors import InputError
from fuzzgen.harness import printable
from fuzzgen.schema import describe
from fuzzgen.task import MAX_TASK_FILE, Source

METADATA = "task.yaml"
HOST = "https://github.com"

_FOLDER_NAME = re.compile(r".+__.+\.[0-9a-f]{7}")


@dataclass(frozen=True)
class ProgramBenchTask:
    source: Source
    language: str  # as a task file names it


class _Metadata(BaseModel):
    repository: str
    commit: str
    language: Literal["c", "cpp", "rs", "go"]

    @field_validator("repository")
    @classmethod
    def _require_owner_and_name(cls, repository: str) -> str:
        if not re.fullmatch(r"\w[\w.-]*/\.?\w[\w.-]*", repository, re.ASCII):
            raise ValueError(f"{repository!r:.80} should look like OWNER/NAME")
        return repository


def read_programbench_task(given: str) -> ProgramBenchTask | None:
    """Reads a task folder, or its task.yaml. Returns None if `given` is neither."""
    file = _metadata_file(Path(given))
    if file is None:
        return None
    try:
        # BaseLoader leaves every value as text, even a commit that has only digits.
        metadata = _Metadata.model_validate(yaml.load(_read(file), yaml.BaseLoader))
        source = Source(git=f"{HOST}/{metadata.repository}", commit=metadata.commit)
    except OSError as error:
        raise InputError(f"{file}: cannot read this ProgramBench task: {error.strerror}") from error
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{file}: this is not valid YAML: {printable(' '.join(str(error).split()))}") from error
    except ValidationError as error:
        raise InputError(f"{file}: {describe(error)}") from error
    return ProgramBenchTask(source, "rust" if metadata.language == "rs" else metadata.language)


def _metadata_file(given: Path) -> Path | None:
    """A project may have a task.yaml of its own, so the name alone does not make its folder a task."""
    if given.name == METADATA and given.is_file():
        return given
    if not given.is_dir():
        return None
    file = given / METADATA
    is_named_as_task = bool(_FOLDER_NAME.fullmatch(given.resolve().name))
    signs = [is_named_as_task, (given / "tests.json").is_file(), file.is_file()]
    if sum(signs) >= 2:
        return file
    return file if file.is_file() and re.search(rb"^repository:", _read(file), re.MULTILINE) else None


def _read(file: Path) -> bytes:
    with file.open("rb") as stream:
        return stream.read(MAX_TASK_FILE)
