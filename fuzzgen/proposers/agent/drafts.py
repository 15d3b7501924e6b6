"""Cases as a model writes them: the schema that it is given, and a parser that tolerates common mistakes."""

import json
import re
import shlex
from collections.abc import Collection
from dataclasses import replace
from typing import Any, TypeGuard

from fuzzgen.action_schema import ACTION_PROPERTIES, OBJECT_ACTIONS
from fuzzgen.case import STEP_PROPERTIES, parse_case
from fuzzgen.harness import Case, printable

MAX_NAME = 100

_TEXT = {"type": "string"}
_JSON_TEXT = {"type": "string", "description": "write this object as JSON text"}
_OBJECT_KEYS = ("serve", "times", "hardlinks")
_OTHER_PROPERTIES = {"setup": _TEXT, "fifos": {"type": "array", "items": _TEXT}}
# This only guides the model, and `parse_case` validates. It has no $ref, because some providers do not resolve them.
CASE_SCHEMA = {
    "type": "object",
    "properties": {
        "name": _TEXT,
        **STEP_PROPERTIES,
        "files": {"type": "object", "additionalProperties": {"anyOf": [_TEXT, {"type": "object"}]}},
        **{key: {"type": "object"} for key in _OBJECT_KEYS},
        **_OTHER_PROPERTIES,
        "steps": {
            "type": "array",
            "items": {"type": "object", "properties": STEP_PROPERTIES, "additionalProperties": False},
        },
    },
    "required": ["name"],
    "additionalProperties": False,
}


def _list_of_named(*fields: str) -> dict[str, Any]:
    item = {"type": "object", "properties": dict.fromkeys(("name", *fields), _TEXT), "required": ["name"]}
    return {"type": "array", "description": "write this as a list, with one item for each name", "items": item}


# For a model whose schemas cannot describe an object with free keys, and which would leave such an object empty.
_ACTION_WITH_TEXTS = {
    "type": "object",
    "properties": {**ACTION_PROPERTIES, **dict.fromkeys(OBJECT_ACTIONS, _JSON_TEXT)},
}
_STEP_WITH_LISTS = {
    **STEP_PROPERTIES,
    "env": _list_of_named("value"),
    "actions": {"type": "array", "items": _ACTION_WITH_TEXTS},
}
CASE_SCHEMA_WITH_LISTS = {
    "type": "object",
    "properties": {
        "name": _TEXT,
        **_STEP_WITH_LISTS,
        "files": _list_of_named("text", "base64", "symlink", "mode"),
        **dict.fromkeys(_OBJECT_KEYS, _JSON_TEXT),
        **_OTHER_PROPERTIES,
        "steps": {"type": "array", "items": {"type": "object", "properties": _STEP_WITH_LISTS}},
    },
    "required": ["name"],
}
CASE_KEYS = frozenset({*STEP_PROPERTIES, *_OBJECT_KEYS, *_OTHER_PROPERTIES, "files", "steps"})

# Expectations come from the gold binary and labels from fuzzgen, so the model's own are dropped, as are its comments.
_IGNORED_KEYS = re.compile(r"expect.*|stdout|stderr|status|exit.*|origin|tags|description|comment|reason|why")


def read_draft(draft: Any, program_names: Collection[str]) -> Case:
    """Parses a model's case.

    Raises ValueError with what to change. A first argument that is in `program_names` is dropped.
    """
    case = parse_case(_normalize(draft, program_names))
    return replace(case, name=printable(" ".join(case.name.split()))[:MAX_NAME], origin="agent")


def _is_list_of_named(value: Any) -> TypeGuard[list[dict[str, Any]]]:
    return isinstance(value, list) and all(isinstance(item, dict) and type(item.get("name")) is str for item in value)


def _file_entry(item: dict[str, Any]) -> Any:
    """Drops the name and the empty fields. With nothing left, it is a folder or an empty file."""
    entry = {key: value for key, value in item.items() if key != "name" and value}
    return entry if entry or item["name"].endswith("/") else ""


def _with_objects(table: Any, keys: Collection[str]) -> Any:
    """Reads the values of these keys, if they were written as JSON text."""
    if not isinstance(table, dict):
        return table
    return table | {key: json.loads(table[key]) for key in keys if table.get(key) and isinstance(table[key], str)}


def _normalize(draft: Any, program_names: Collection[str]) -> Any:
    if not isinstance(draft, dict):
        return draft
    normalized = {key: value for key, value in draft.items() if value is not None and not _IGNORED_KEYS.fullmatch(key)}
    normalized = _with_objects(normalized, _OBJECT_KEYS)
    if isinstance(normalized.get("actions"), list):
        normalized["actions"] = [_with_objects(action, OBJECT_ACTIONS) for action in normalized["actions"]]
    args = normalized.get("args")
    if isinstance(args, str):
        args = shlex.split(args)
    if isinstance(args, list):
        words = [str(arg) if type(arg) in (int, float) else arg for arg in args]
        normalized["args"] = words[1:] if words and isinstance(words[0], str) and words[0] in program_names else words
    if _is_list_of_named(variables := normalized.get("env")):
        normalized["env"] = {item["name"]: item.get("value", "") for item in variables}
    if _is_list_of_named(files := normalized.get("files")):
        normalized["files"] = {item["name"]: _file_entry(item) for item in files}
    steps = normalized.get("steps")
    if steps and isinstance(steps, list):
        # Step fields at the top level are defaults for every step.
        defaults = {key: normalized.pop(key) for key in STEP_PROPERTIES if key in normalized}
        steps = [_normalize(step, program_names) for step in steps]
        normalized["steps"] = [defaults | step if isinstance(step, dict) else step for step in steps]
    return normalized
