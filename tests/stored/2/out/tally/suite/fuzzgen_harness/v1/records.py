"""Cases and observations as JSON. Suites carry a copy, so this too needs only the standard library of Python 3.10.

Decoding trusts the shape of what it is given: `fuzzgen.case` validates what people and models write.
"""

from __future__ import annotations

import base64
import json
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from .replay import FOLDER, Case, Entry, Observation, Outcome, Program, Step

Json = Any


def to_name(data: bytes) -> str:
    """A byte that is not UTF-8 becomes the lone surrogate U+DC00 plus that byte, which no real text holds."""
    return data.decode("utf-8", "surrogateescape")


def from_name(name: str) -> bytes:
    return name.encode("utf-8", "surrogateescape")


def dumps(value: Json, indent: int | None = None) -> bytes:
    """UTF-8 JSON, in which the surrogates of `to_name` are written as JSON's own escapes."""
    return json.dumps(value, ensure_ascii=False, indent=indent).encode("utf-8", "backslashreplace")


def encode_text(data: bytes, by_line: bool = False) -> Json:
    """A string, or base64 for what is not UTF-8. `by_line` makes a list of several lines, which diffs well."""
    try:
        text = data.decode()
    except UnicodeDecodeError:
        return {"base64": base64.b64encode(data).decode()}
    lines = text.splitlines(keepends=True) if by_line else []
    return lines if len(lines) > 1 else text


def decode_text(value: Json) -> bytes:
    if isinstance(value, dict):
        return base64.b64decode(value["base64"])
    return from_name(value if isinstance(value, str) else "".join(value))


def encode_files(files: Mapping[bytes, Entry | None], by_line: bool = False) -> dict[str, Json]:
    encoded: dict[str, Json] = {}
    for name, entry in sorted(files.items()):
        key = to_name(name)
        if entry is None:
            encoded[key] = None
        elif entry.kind == "folder":
            encoded[key + "/"] = {} if entry == FOLDER else {"mode": f"{entry.mode:03o}"}
        elif entry.kind == "symlink":
            encoded[key] = {"symlink": encode_text(entry.data)}
        elif entry.kind == "file" and entry.mode == Entry().mode:
            encoded[key] = encode_text(entry.data, by_line)
        else:
            content = "text" if entry.kind == "file" else "special"
            encoded[key] = {content: encode_text(entry.data, by_line), "mode": f"{entry.mode:03o}"}
    return encoded


def decode_entry(key: str, value: Json) -> Entry:
    if not isinstance(value, dict):
        return Entry(data=decode_text(value))
    if key.endswith("/"):
        return Entry("folder", mode=int(value.get("mode", "755"), 8))
    if "symlink" in value:
        return Entry("symlink", decode_text(value["symlink"]))
    mode = int(value.get("mode", "644"), 8)
    if "special" in value:
        return Entry("special", decode_text(value["special"]), mode)
    return Entry("file", decode_text(value if "base64" in value else value.get("text", "")), mode)


def decode_files(value: Mapping[str, Json]) -> dict[bytes, Entry]:
    return {from_name(key.removesuffix("/")): decode_entry(key, entry) for key, entry in value.items()}


def _present(**fields: Json) -> dict[str, Json]:
    return {key: value for key, value in fields.items() if value}


def encode_inputs(case: Case, by_line: bool = False) -> dict[str, Json]:
    """What a case feeds the program, with every default left out."""
    steps = [
        _present(
            args=[encode_text(arg) for arg in step.args],
            stdin=encode_text(step.stdin, by_line),
            env={to_name(name): encode_text(value) for name, value in sorted(step.env.items())},
            argv0=step.argv0 and encode_text(step.argv0),
            tty=sorted(set(step.tty)),
        )
        for step in case.steps
    ]
    files = _present(files=encode_files(case.files, by_line))
    return {**steps[0], **files} if len(steps) == 1 else {**files, "steps": steps}


def encode_case(case: Case, by_line: bool = False) -> dict[str, Json]:
    labels = _present(origin=case.origin, tags=list(case.tags))
    return {**_present(name=case.name), **encode_inputs(case, by_line), **labels}


def decode_case(value: Mapping[str, Json]) -> Case:
    steps = tuple(
        Step(
            args=tuple(map(decode_text, step.get("args", ()))),
            stdin=decode_text(step.get("stdin", "")),
            env={from_name(name): decode_text(text) for name, text in step.get("env", {}).items()},
            argv0=decode_text(step.get("argv0", "")) or None,
            tty=tuple(sorted(set(step.get("tty", ())))),
        )
        for step in value.get("steps") or [value]
    )
    labels = (value.get("name", ""), value.get("origin", ""), tuple(value.get("tags", ())))
    return Case(steps, decode_files(value.get("files", {})), *labels)


def encode_observation(observation: Observation) -> list[Json]:
    """Every field is written, even when empty: nothing in an expectation means "unchecked"."""
    return [
        {
            "status": outcome.status,
            "stdout": encode_text(outcome.stdout, by_line=True),
            "stderr": encode_text(outcome.stderr, by_line=True),
            "effects": encode_files(outcome.effects, by_line=True),
        }
        for outcome in observation
    ]


def decode_observation(value: list[Json]) -> Observation:
    def effects(changes: Mapping[str, Json]) -> dict[bytes, Entry | None]:
        removed = {from_name(key): None for key, entry in changes.items() if entry is None}
        return {**removed, **decode_files({key: entry for key, entry in changes.items() if entry is not None})}

    return tuple(
        Outcome(step["status"], decode_text(step["stdout"]), decode_text(step["stderr"]), effects(step["effects"]))
        for step in value
    )


def decode_program(settings: Mapping[str, Json], path: str) -> Program:
    """A manifest's `program`, for the executable at `path`."""
    env = {from_name(name): from_name(value) for name, value in settings["env"].items()}
    return Program(os.fsencode(path), from_name(settings["invoked_as"]), settings["timeout"], env)


def read_assets(listing: Mapping[str, Json], folder: Path) -> dict[bytes, Entry]:
    """A manifest's `assets`, which give each entry's kind and mode, with the contents that lie in `folder`."""
    return {
        name: replace(entry, data=(folder / os.fsdecode(name)).read_bytes()) if entry.kind == "file" else entry
        for name, entry in decode_files(listing).items()
    }
