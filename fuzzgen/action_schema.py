"""Validates a step's terminal and actions, as people and models write them."""

import re
from typing import Any

from fuzzgen.harness import KEY_NAMES, MAX_SIZE, MOUSE_BUTTONS, SIGNALS, Keys
from fuzzgen.service_schema import Validator, validate_fields, validate_list, validate_request
from fuzzgen.text_schema import validate_name, validate_text

MAX_ACTIONS = 64
MAX_KEYS = 1_000  # of one action
MAX_PASTE = 100_000  # characters

OBJECT_ACTIONS = ("write", "http", "run")  # whose argument is an object

_TEXT = {"type": "string"}
SIZE_SCHEMA = {"type": "array", "items": {"type": "integer"}}
ACTION_PROPERTIES = {
    "keys": _TEXT,
    "paste": _TEXT,
    "mouse": {"type": "array", "items": {"anyOf": [_TEXT, {"type": "integer"}]}},
    "resize": SIZE_SCHEMA,
    **dict.fromkeys(("signal", "stdin", "send", "datagram", "remove"), _TEXT),
    **{key: {"type": "array", "items": _TEXT} for key in ("rename", "chmod")},
    **{key: {"type": "object"} for key in OBJECT_ACTIONS},
}
ACTIONS_SCHEMA = {"type": "array", "items": {"type": "object", "properties": ACTION_PROPERTIES}}
KEYS_HELP = ", ".join(f"<{name}>" for name in KEY_NAMES if not name[1:].isdigit())


def validate_size(value: Any) -> Any:
    if not (isinstance(value, list) and len(value) == 2 and all(_is_within(each, 2, MAX_SIZE) for each in value)):
        raise ValueError(f"should be columns and rows, such as [80, 24], each from 2 to {MAX_SIZE:,}")
    return value


def validate_actions(value: Any) -> Any:
    if not isinstance(value, list) or len(value) > MAX_ACTIONS:
        raise ValueError(f'should be a list of up to {MAX_ACTIONS} actions, such as [{{"keys": "j<Enter>"}}]')
    for number, action in enumerate(value, 1):
        if not isinstance(action, dict) or len(action) != 1 or not action.keys() <= _VALIDATORS.keys():
            raise ValueError(f"action {number} should be an object with exactly one of {', '.join(_VALIDATORS)}")
        ((kind, argument),) = action.items()
        try:
            _VALIDATORS[kind](argument)
        except ValueError as error:
            raise ValueError(f"{kind} in action {number}: {error}") from None
    return value


def _is_within(value: Any, least: int, most: int) -> bool:
    return type(value) is int and least <= value <= most


def _validate_typed_text(value: Any) -> str:
    if not isinstance(value, str) or not 0 < len(value) <= MAX_PASTE:
        raise ValueError(f"should be text of 1 to {MAX_PASTE:,} characters")
    if value.encode(errors="ignore").decode() != value:
        raise ValueError("holds half of a surrogate pair")
    return value


def _validate_keys(value: Any) -> None:
    if len(Keys.parse(_validate_typed_text(value)).keys) > MAX_KEYS:
        raise ValueError(f"may hold {MAX_KEYS:,} keys: use paste for a long text")


def _validate_mouse(value: Any) -> None:
    is_triple = isinstance(value, list) and len(value) == 3 and isinstance(value[0], str)
    if not (is_triple and value[0] in MOUSE_BUTTONS and all(_is_within(each, 0, MAX_SIZE) for each in value[1:])):
        raise ValueError(f'should be like ["left", 10, 3]: one of {", ".join(MOUSE_BUTTONS)}, a column and a row')


def _validate_signal(value: Any) -> None:
    if value not in SIGNALS:
        raise ValueError(f"should be one of {', '.join(SIGNALS)}")


def _validate_write(value: Any) -> None:
    if not isinstance(value, dict) or not value:
        raise ValueError('should map names to contents, such as {"a.txt": "hello"}')
    for name, content in value.items():
        validate_name(name)
        validate_text(content)


def _validate_rename(value: Any) -> None:
    if not isinstance(value, list) or len(value) != 2:
        raise ValueError('should be the old name and the new, such as ["a", "b"]')
    validate_list(value, validate_name)


def _validate_chmod(value: Any) -> None:
    if not (isinstance(value, list) and len(value) == 2 and re.fullmatch("'[0-7]{3}'", repr(value[1]))):
        raise ValueError('should be a name and three octal digits in quotes, such as ["a", "755"]')
    validate_name(value[0])


def _validate_run(value: Any) -> None:
    validate_fields(value, {"args": lambda args: validate_list(args, validate_text), "stdin": validate_text})


_VALIDATORS: dict[str, Validator] = {
    "keys": _validate_keys,
    "paste": _validate_typed_text,
    "mouse": _validate_mouse,
    "resize": validate_size,
    "signal": _validate_signal,
    "write": _validate_write,
    "remove": validate_name,
    "rename": _validate_rename,
    "chmod": _validate_chmod,
    "stdin": validate_text,
    "http": validate_request,
    "send": validate_text,
    "datagram": validate_text,
    "run": _validate_run,
}
