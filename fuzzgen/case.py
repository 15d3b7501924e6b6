"""Parses and validates cases as people and models write them, and defines a case's id, size and limits."""

import hashlib
import json
import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import PlainValidator, ValidationError, WithJsonSchema, model_validator

from fuzzgen.action_schema import ACTIONS_SCHEMA, MAX_ACTIONS, SIZE_SCHEMA, validate_actions, validate_size
from fuzzgen.errors import InputError
from fuzzgen.harness import (
    FOLDER,
    MAX_DEPTH,
    Action,
    Case,
    Datagram,
    Files,
    Http,
    Keys,
    Paste,
    Run,
    Send,
    Stdin,
    Step,
    TerminalAction,
    Write,
    decode_case,
    encode_inputs,
    from_name,
    to_name,
    with_parents,
)
from fuzzgen.schema import Table, check_variable, describe
from fuzzgen.service_schema import validate_service
from fuzzgen.text_schema import (
    validate_content,
    validate_files,
    validate_name,
    validate_string,
    validate_text,
    validate_times,
)

MAX_STEPS = 64
MAX_FILES = 1_000
MAX_FILE = 16 << 20  # bytes of one file, or of one step's stdin
MAX_CASE = 32 << 20
MAX_LINE = 48 << 20  # of a cases file: the largest case, in base64
MAX_JSON_VALUES = 1_000_000  # on one line, as each costs far more memory than its few characters
MAX_ARGUMENT = 100_000  # Linux allows 128 KiB for one argument or variable
MAX_COMMAND = 1 << 20  # Linux allows 2 MiB for all arguments and variables
MAX_NAME = 255
MAX_PATH = 1_024
MAX_LINK_HOPS = 40  # as in Linux
# The only absolute path that a case can give for its working folder, as the real one differs from run to run.
WORKING_FOLDER = b"/proc/self/cwd"


def case_id(case: Case) -> str:
    """Returns a hash of the inputs alone. Listing a folder that other files already imply does not change it."""
    parents = {posixpath.dirname(name) for name in with_parents(case.files)}
    files = {name: entry for name, entry in case.files.items() if entry != FOLDER or name not in parents}
    canonical = json.dumps(encode_inputs(replace(case, files=files)), sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(canonical.encode()).hexdigest()[:16]


def case_size(case: Case) -> int:
    """Returns the bytes of input plus one for each part, so that dropping anything makes a case smaller."""
    files = sum(len(name) + len(entry.data) + 1 for name, entry in case.files.items())
    actions = sum(len(str(action)) for step in case.steps for action in step.actions)
    served = len(str(case.serve)) if case.serve else 0
    return (
        files + actions + served + sum(_command_size(step) + len(step.stdin) + len(step.tty) + 1 for step in case.steps)
    )


def input_text(case: Case) -> bytes:
    """Returns all of a case's inputs joined by NUL bytes, for substring searches."""
    steps = (text for step in case.steps for text in (*step.args, step.stdin, *step.env.values()))
    sent = (text for step in case.steps for action in step.actions for text in _texts_of(action))
    routes = case.serve.routes if case.serve else ()
    served = (text for _, each in routes for text in (each.body, *(from_name(value) for _, value in each.headers)))
    files = case.all_files
    return b"\0".join([*steps, *sent, *served, *files, *(entry.data for entry in files.values())])


def _texts_of(action: Action) -> tuple[bytes, ...]:
    match action:
        case Keys(keys):
            return ("".join(key if len(key) == 1 else "\0" for key in keys).encode(),)
        case Paste(text):
            return (text.encode(),)
        case Stdin(data) | Send(data) | Datagram(data):
            return (data,)
        case Write(files):
            return tuple(text for file in files for text in file)
        case Http(path, _, headers, body):
            return from_name(path), body, *(from_name(value) for _, value in headers)
        case Run(args, stdin):
            return *args, stdin
    return ()


def _command_size(step: Step) -> int:
    return sum(len(word) + 1 for word in _command_strings(step))


def _command_strings(step: Step) -> Iterator[bytes]:
    yield from step.args
    yield from (name + b"=" + value for name, value in step.env.items())
    if step.argv0:
        yield step.argv0


def resolve_symlinks(path: str, links: Mapping[str, str]) -> str:
    """Resolves an absolute path. `links` maps the absolute path of each symlink to its target."""
    resolved = "/"
    remaining = path.split("/")[::-1]
    hops = 0
    while remaining:
        resolved = posixpath.normpath(posixpath.join(resolved, remaining.pop()))
        if resolved not in links:
            continue
        hops += 1
        if hops <= MAX_LINK_HOPS:
            remaining += links[resolved].split("/")[::-1]
            resolved = "/" if links[resolved].startswith("/") else posixpath.dirname(resolved)
    return resolved


def symlinks(files: Files, work: str, home: str) -> dict[str, str]:
    """Returns the target of each symlink in `files`, by the absolute path that the link will have."""

    def absolute_path(name: str) -> str:
        return posixpath.normpath(home + name[1:] if name.startswith("~/") else f"{work}/{name}")

    return {
        absolute_path(to_name(name)): to_name(entry.data) for name, entry in files.items() if entry.kind == "symlink"
    }


def check_files(files: Files) -> None:
    """Raises ValueError unless the files can be laid out, and every name and symlink stays in its own folder."""
    for name, entry in files.items():
        shown = repr(to_name(name))[:60]
        parts = name.split(b"/")
        if len(parts) > MAX_DEPTH or len(name) > MAX_PATH or max(map(len, parts)) > MAX_NAME:
            raise ValueError(f"{shown} is past a limit: {MAX_DEPTH} levels, {MAX_NAME} bytes each, {MAX_PATH} in all")
        if len(entry.data) > MAX_FILE:
            raise ValueError(f"{shown} is larger than the limit of {MAX_FILE >> 20} MiB")
        if entry.mode > 0o1777 or entry.kind == "special":
            raise ValueError(f"{shown} must be a plain file, folder or symlink, with no set-id bit")
        if entry.kind == "symlink" and (not 0 < len(entry.data) <= MAX_PATH or b"\0" in entry.data):
            raise ValueError(f"the symlink {shown} needs a target of 1 to {MAX_PATH} bytes, without NUL")
    with_parents(files)
    links = symlinks(files, work="/\0work", home="/\0home")  # folders that no target can name
    for link, target in links.items():
        if resolve_symlinks(link, links).split("/")[1] != link.split("/")[1]:
            raise ValueError(f"the symlink to {target!r:.60} leads outside its folder: point it at a file of the case")


def check_case(case: Case) -> Case:
    """Raises ValueError for a case that is past a limit, cannot be run, or reaches outside its folders."""
    if not 0 < len(case.steps) <= MAX_STEPS or len(case.all_files) > MAX_FILES or case_size(case) > MAX_CASE:
        raise ValueError(f"a case may hold 1 to {MAX_STEPS} steps, {MAX_FILES:,} files and {MAX_CASE >> 20} MiB")
    for step in case.steps:
        if len(step.stdin) > MAX_FILE:
            raise ValueError(f"stdin is larger than the limit of {MAX_FILE >> 20} MiB")
        if any(b"\0" in word for word in _command_strings(step)):
            raise ValueError("an argument or variable cannot hold a NUL byte: use stdin or a file")
        if (
            any(len(word) > MAX_ARGUMENT for word in _command_strings(step))
            or _command_size(step) + 8 * len(step.args) > MAX_COMMAND
        ):
            raise ValueError(f"an argument may hold {MAX_ARGUMENT:,} bytes, and a command {MAX_COMMAND >> 20} MiB")
        if step.argv0 and (b"/" in step.argv0 or step.argv0 in (b".", b"..") or len(step.argv0) > MAX_NAME):
            raise ValueError("argv0 must be a plain file name, without /")
        _check_streams(step)
        for name in step.env:
            check_variable(to_name(name))
    check_files(case.all_files)
    if case.times or case.hardlinks or case.fifos:
        _check_named_files(case)
    return case


def _check_streams(step: Step) -> None:
    if len(step.actions) > MAX_ACTIONS:
        raise ValueError(f"a step may hold {MAX_ACTIONS} actions")
    if not step.terminal and any(isinstance(action, TerminalAction) for action in step.actions):
        raise ValueError('keys, paste, mouse and resize need a terminal: add "terminal": [80, 24]')
    if step.terminal and (step.stdout_to or any(isinstance(action, Stdin) for action in step.actions)):
        raise ValueError("terminal cannot stand beside stdout_to or a stdin action: remove one")
    if step.tty and (step.terminal or step.actions or step.stdout_to):
        raise ValueError("tty cannot stand beside terminal, actions or stdout_to: remove tty")
    if step.stdin and step.stdin_from:
        raise ValueError("stdin cannot stand beside stdin_from: remove one")
    if any(b"\0" in arg for action in step.actions if isinstance(action, Run) for arg in action.args):
        raise ValueError("an argument cannot hold a NUL byte: use stdin or a file")


def _check_named_files(case: Case) -> None:
    """A setup may still make any file."""
    files = with_parents(case.all_files)
    made = [*case.fifos, *case.hardlinks]
    for name in made:
        if name in files or posixpath.dirname(name) not in (b"", b"~", *files) or made.count(name) > 1:
            raise ValueError(f"{to_name(name)!r:.60} must be a new name, in a folder that files has")
    for name in () if case.setup else (*case.times, *case.hardlinks.values()):
        if name not in files and name not in made:
            raise ValueError(f"{to_name(name)!r:.60} is in times or hardlinks, but not in files: add it there")


_TEXT_SCHEMA = {"type": "string"}
_BYTES_SCHEMA = {
    "type": "object",
    "properties": {"base64": _TEXT_SCHEMA},
    "required": ["base64"],
    "additionalProperties": False,
}
_Text = Annotated[Any, PlainValidator(validate_text)]
_Name = Annotated[Any, PlainValidator(validate_name)]
_Stream = Literal["stdin", "stdout", "stderr"]


class _Step(Table):
    """The fields of a step. Each has its validator, and the narrower JSON schema that a model is asked to follow."""

    args: Annotated[list[_Text], WithJsonSchema({"type": "array", "items": _TEXT_SCHEMA})] = []
    stdin: Annotated[
        Any, PlainValidator(validate_content), WithJsonSchema({"anyOf": [_TEXT_SCHEMA, _BYTES_SCHEMA]})
    ] = ""
    env: Annotated[
        dict[Annotated[str, PlainValidator(validate_string)], _Text],
        WithJsonSchema({"type": "object", "additionalProperties": _TEXT_SCHEMA}),
    ] = {}
    argv0: Annotated[_Text, WithJsonSchema(_TEXT_SCHEMA)] = ""
    tty: Annotated[
        list[_Stream], WithJsonSchema({"type": "array", "items": {"type": "string", "enum": list(get_args(_Stream))}})
    ] = []
    stdin_from: Annotated[_Name, WithJsonSchema(_TEXT_SCHEMA)] = ""
    stdout_to: Annotated[_Name, WithJsonSchema(_TEXT_SCHEMA)] = ""
    terminal: Annotated[Any, PlainValidator(validate_size), WithJsonSchema(SIZE_SCHEMA)] = None
    actions: Annotated[Any, PlainValidator(validate_actions), WithJsonSchema(ACTIONS_SCHEMA)] = []


# The JSON schema of each field of a step. `model_json_schema` would add titles and defaults, and reorder the keys.
STEP_PROPERTIES = {
    name: next(item.json_schema for item in field.metadata if isinstance(item, WithJsonSchema))
    for name, field in _Step.model_fields.items()
}


class _Case(_Step):
    name: str = ""
    files: Annotated[Any, PlainValidator(validate_files)] = {}
    serve: Annotated[Any, PlainValidator(validate_service)] = None
    setup: Annotated[str, PlainValidator(validate_string)] = ""
    fixture: Annotated[Any, PlainValidator(validate_files)] = {}
    times: Annotated[Any, PlainValidator(validate_times)] = {}
    hardlinks: dict[_Name, _Name] = {}
    fifos: list[_Name] = []
    steps: list[_Step] = []
    origin: str = ""
    tags: list[str] = []

    @model_validator(mode="after")
    def _forbid_step_fields_beside_steps(self) -> Self:
        top_level = sorted(key for key in _Step.model_fields if getattr(self, key))
        if self.steps and top_level:
            raise ValueError(f"{top_level[0]} cannot stand beside steps: move it into a step")
        return self


def parse_case(value: Any) -> Case:
    """Parses a case from its JSON form. Raises ValueError with the key at fault and the likely fix."""
    if not isinstance(value, dict):
        raise ValueError('a case is an object on a line of its own, such as {"args": ["-v"]}')
    try:
        valid = _Case.model_validate(value)
    except ValidationError as error:
        raise ValueError(describe(error)) from None
    return check_case(decode_case({**value, "files": valid.files, "fixture": valid.fixture}))


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    table: dict[str, Any] = {}
    for key, value in pairs:
        if key in table:
            raise ValueError(f"the key {key!r:.60} stands twice: remove one")
        table[key] = value
    return table


def _parse_line(line: str) -> Case:
    if len(line) > MAX_LINE:
        raise ValueError(f"a line may hold at most {MAX_LINE >> 20} MiB")
    if line.count(",") > MAX_JSON_VALUES and re.sub(r'"(?:[^"\\]++|\\.)*+"?', "", line).count(",") > MAX_JSON_VALUES:
        raise ValueError(f"a line may hold at most {MAX_JSON_VALUES:,} values")
    try:
        return parse_case(json.loads(line, object_pairs_hook=_unique_keys))
    except json.JSONDecodeError as error:
        advice = "write each case as one JSON object on one line, with straight double quotes and no comma after it"
        raise ValueError(f"column {error.colno}: {error.msg}: {advice}") from None
    except RecursionError:
        raise ValueError("lists or objects are nested too deeply") from None


def read_cases(path: Path) -> Iterator[Case]:
    """Yields the cases of a JSON Lines file, one at a time."""
    number = 0
    try:
        with path.open(encoding="utf-8-sig") as file:
            while line := file.readline(MAX_LINE + 1):
                number += 1
                if line.strip() or len(line) > MAX_LINE:
                    yield _parse_line(line)
    except OSError as error:
        raise InputError(f"{path}: cannot read the cases file: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(
            f'{path}: this is not UTF-8 text: save it as UTF-8, with bytes as {{"base64": ...}}'
        ) from error
    except ValueError as error:
        raise InputError(f"{path}:{number}: {error}") from error
