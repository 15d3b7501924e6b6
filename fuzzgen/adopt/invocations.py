"""Turns what the stand-in noted into a case, which has only its own folders."""

import json
import posixpath
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Annotated, Literal

from pydantic import BaseModel, Field, SkipValidation

from fuzzgen.harness import BASE_ENV, FOLDER, Case, Entry, Step, from_name
from fuzzgen.schema import RESERVED_VARIABLE
from fuzzgen.target import FuzzTarget

ORIGIN = "adopted"
_HARNESS = re.compile(r"_|PWD|OLDPWD|SHLVL|HOME|TMPDIR|PATH|PYTEST_.*|PYTHON.*|MAKE.*|MFLAGS|FUZZGEN_.*")
_PATH = re.compile(r"(?:^|(?<=[\s=:,@'\"])|(?<=^-\w))(?:/|\.\./)[^\s=:,'\"]*")

Text = Annotated[str, SkipValidation]  # which may hold the surrogates that stand for bytes
Blob = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]


class Invocation(BaseModel):
    """The tests could have written this as well as the stand-in, so nothing in it is taken for a path of the host."""

    blobs: Path
    argv0: Text
    args: list[Text]
    env: dict[Text, Text]
    cwd: Text
    home: Text
    tty: list[Literal["stdin", "stdout", "stderr"]]
    stdin: Blob | None = None
    files: dict[Text, tuple[Literal["file", "folder", "symlink"], int, Blob]] = {}

    @property
    def problem(self) -> str | None:
        if self.stdin is None:
            return "it never ended by itself: the tests stopped it"
        return "what was typed at its terminal cannot be recorded" if "stdin" in self.tty else None

    def read(self, blob: str | None) -> bytes:
        return (self.blobs / blob).read_bytes() if blob else b""


def read_invocation(record: Path) -> Invocation | None:
    try:
        return Invocation.model_validate({**json.loads(record.read_bytes()), "blobs": record.parent})
    except (ValueError, TypeError):  # the stand-in did not write it
        return None


def as_case(invocation: Invocation, target: FuzzTarget) -> Case:
    places = _Places(invocation)
    args = tuple(from_name(places.rewrite(arg)) for arg in invocation.args)
    env = {
        from_name(name): from_name(places.rewrite(value))
        for name, value in invocation.env.items()
        if not _HARNESS.fullmatch(name) and not RESERVED_VARIABLE.fullmatch(name)
        if BASE_ENV.get(from_name(name)) != from_name(value)
    }
    files = {name: entry for name, entry in places.files() if not _is_asset(entry, target.assets.get(name))}
    called = posixpath.basename(invocation.argv0)
    usual = called in ("executable", posixpath.basename(target.task.build.executable))
    step = Step(args, invocation.read(invocation.stdin), env, None if usual else from_name(called), (*invocation.tty,))
    test = invocation.env.get("PYTEST_CURRENT_TEST", "").rpartition("::")[2].rpartition(" (")[0]
    return Case((step,), files, test.removeprefix("test_").replace("_", " "), ORIGIN)


def _is_asset(entry: Entry, asset: Entry | None) -> bool:
    return asset is not None and (entry.kind, entry.data) == (asset.kind, asset.data)


class _Places:
    """The current folder becomes the working folder, and each other folder that the command names a folder in it."""

    def __init__(self, invocation: Invocation) -> None:
        self._invocation, self._moved = invocation, {PurePosixPath(invocation.cwd): "."}

    def rewrite(self, word: str) -> str:
        return _PATH.sub(lambda found: self._relocate(found[0]), word)

    def files(self) -> Iterator[tuple[bytes, Entry]]:
        """Call this after `rewrite`. What lies in no folder that has a place is left out."""
        invocation = self._invocation
        yield from ((from_name(name), FOLDER) for name in self._moved.values() if name != ".")
        if invocation.home:
            self._moved.setdefault(PurePosixPath(invocation.home), "~")
        for path, (kind, mode, blob) in invocation.files.items():
            if (name := self._place(PurePosixPath(path))) and name not in self._moved.values():
                yield from_name(name), Entry(kind, invocation.read(blob), mode & 0o777)

    def _relocate(self, written: str) -> str:
        path, files = PurePosixPath(posixpath.normpath(f"{self._invocation.cwd}/{written}")), self._invocation.files
        path = PurePosixPath(posixpath.normpath(written)) if written.startswith("/") else path
        folders = [each for each in (path, *path.parents) if files.get(str(each), ("",))[0] == "folder"]
        if folders and not self._place(path):
            self._moved[folders[0]] = f"folder{len(self._moved)}"
        return place + "/" * written.endswith("/") if (place := self._place(path)) else written

    def _place(self, path: PurePosixPath) -> str | None:
        top = next((each for each in (path, *path.parents) if each in self._moved), None)
        return posixpath.normpath(f"{self._moved[top]}/{path.relative_to(top)}") if top else None
