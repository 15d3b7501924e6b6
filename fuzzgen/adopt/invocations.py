"""Converts a recorded invocation to a case, which can use only its own folders."""

import json
import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Annotated, Literal

from pydantic import BaseModel, Field, InstanceOf, SkipValidation

from fuzzgen.action_schema import MAX_ACTIONS
from fuzzgen.adopt.exchanges import actions_for, service_for
from fuzzgen.adopt.sockets import Connection, read_connections
from fuzzgen.harness import BASE_ENV, FOLDER, LOOPBACK, PLACEHOLDERS, Case, Entry, Signal, Step, from_name, with_texts
from fuzzgen.schema import RESERVED_VARIABLE
from fuzzgen.target import FuzzTarget

ORIGIN = "adopted"
_TEST_RUNNER_VARIABLE = re.compile(r"_|PWD|OLDPWD|SHLVL|HOME|TMPDIR|PATH|PYTEST_.*|PYTHON.*|MAKE.*|MFLAGS|FUZZGEN_.*")
_PATH = re.compile(r"(?:^|(?<=[\s=:,@'\"])|(?<=^-\w))(?:/|\.\./)[^\s=:,'\"]*")

Text = Annotated[str, SkipValidation]  # which may hold the surrogates that stand for bytes
Blob = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]


class Invocation(BaseModel):
    """One recorded run of the program. The tests could have forged it, so no path in it is used as a host path."""

    blobs: Path
    connections: list[InstanceOf[Connection]] = []  # from the trace
    signals: list[Literal["INT", "TERM", "HUP"]] = []  # that the tests sent to it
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
        if self.stdin is None and not any(each.is_accepted for each in self.connections):
            return "it never ended by itself: the tests stopped it"
        return "what was typed at its terminal cannot be recorded" if "stdin" in self.tty else None

    def read(self, blob: str | None) -> bytes:
        return (self.blobs / blob).read_bytes() if blob else b""


def read_invocation(record: Path) -> Invocation | None:
    try:
        fields = json.loads(record.read_bytes()) | {"blobs": record.parent}
        invocation = Invocation.model_validate(fields)
    except (ValueError, TypeError):  # the recorder did not write it
        return None
    with suppress(FileNotFoundError), record.with_suffix(".trace").open(errors="replace") as trace:
        invocation.connections = read_connections(trace)
    return invocation


def as_case(invocation: Invocation, target: FuzzTarget) -> Case:
    mapper = _PathMapper(invocation)
    args = tuple(from_name(mapper.rewrite(arg)) for arg in invocation.args)
    env = {
        from_name(name): from_name(mapper.rewrite(value))
        for name, value in invocation.env.items()
        if not _TEST_RUNNER_VARIABLE.fullmatch(name) and not RESERVED_VARIABLE.fullmatch(name)
        if BASE_ENV.get(from_name(name)) != from_name(value)
    }
    files = {name: entry for name, entry in mapper.files() if not _is_asset(entry, target.assets.get(name))}
    program_name = posixpath.basename(invocation.argv0)
    is_default_name = program_name in ("executable", posixpath.basename(target.task.build.executable))
    step = Step(
        args=args,
        stdin=invocation.read(invocation.stdin),
        env=env,
        argv0=None if is_default_name else from_name(program_name),
        tty=(*invocation.tty,),
    )
    test = invocation.env.get("PYTEST_CURRENT_TEST", "").rpartition("::")[2].rpartition(" (")[0]
    case = Case((step,), files, test.removeprefix("test_").replace("_", " "), ORIGIN)
    return _with_surroundings(case, invocation)


def _with_surroundings(case: Case, invocation: Invocation) -> Case:
    """Adds the signals, and the exchanges on one port: the program's own, or else the first that it used."""
    signals = [Signal(name) for name in invocation.signals]
    connections = [each for each in invocation.connections if each.is_accepted] or invocation.connections
    connections = [each for each in connections if each.port == connections[0].port]
    is_server = bool(connections) and connections[0].is_accepted
    requests = actions_for(connections) if is_server else []
    if actions := (*requests, *signals)[:MAX_ACTIONS]:
        case = replace(case, steps=(replace(case.steps[0], actions=actions, tty=()),))
    if not connections:
        return case
    case = case if is_server else replace(case, serve=service_for(connections))
    if not connections[0].port:
        return replace(case, steps=(replace(case.steps[0], args=_with_placeholder_for_zero(case.steps[0].args)),))
    port = re.compile(rb"(?:(localhost:)|(?<!\d))%d(?!\d)" % connections[0].port)
    host = LOOPBACK.encode() + b":"
    return with_texts(case, lambda text: port.sub(lambda found: (host if found[1] else b"") + PLACEHOLDERS[0], text))


def _with_placeholder_for_zero(args: tuple[bytes, ...]) -> tuple[bytes, ...]:
    """A zero is taken for the port only after a host, or as the value of an option that is named so."""
    zero = re.compile(rb"(?:(?<=:)|(?<=port[=\0])|(?<=-p\0))0(?=\0|$)")
    return tuple(zero.sub(PLACEHOLDERS[0], b"\0".join(args)).split(b"\0")) if args else ()


def _is_asset(entry: Entry, asset: Entry | None) -> bool:
    return asset is not None and (entry.kind, entry.data) == (asset.kind, asset.data)


class _PathMapper:
    """Maps recorded paths to a case's paths.

    The current folder becomes the working folder, and each other folder that the command names becomes a subfolder of
    it.
    """

    def __init__(self, invocation: Invocation) -> None:
        self._invocation = invocation
        self._mapped_folders = {PurePosixPath(invocation.cwd): "."}

    def rewrite(self, word: str) -> str:
        return _PATH.sub(lambda found: self._relocate(found[0]), word)

    def files(self) -> Iterator[tuple[bytes, Entry]]:
        """Yields the case's files, without those outside every mapped folder. Call this after `rewrite`."""
        invocation = self._invocation
        yield from ((from_name(name), FOLDER) for name in self._mapped_folders.values() if name != ".")
        if invocation.home:
            self._mapped_folders.setdefault(PurePosixPath(invocation.home), "~")
        for path, (kind, mode, blob) in invocation.files.items():
            name = self._map(PurePosixPath(path))
            if name and name not in self._mapped_folders.values():
                yield from_name(name), Entry(kind, invocation.read(blob), mode & 0o777)

    def _relocate(self, written: str) -> str:
        path = PurePosixPath(posixpath.normpath(f"{self._invocation.cwd}/{written}"))
        files = self._invocation.files
        path = PurePosixPath(posixpath.normpath(written)) if written.startswith("/") else path
        folders = [each for each in (path, *path.parents) if files.get(str(each), ("",))[0] == "folder"]
        if folders and not self._map(path):
            self._mapped_folders[folders[0]] = f"folder{len(self._mapped_folders)}"
        mapped = self._map(path)
        if not mapped:
            return written
        return mapped + "/" if written.endswith("/") else mapped

    def _map(self, path: PurePosixPath) -> str | None:
        top = next((each for each in (path, *path.parents) if each in self._mapped_folders), None)
        return posixpath.normpath(f"{self._mapped_folders[top]}/{path.relative_to(top)}") if top else None
