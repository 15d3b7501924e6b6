"""Validates a step's terminal and actions, as people and models write them."""

from typing import Any

from fuzzgen.harness import KEY_NAMES, MAX_SIZE, MOUSE_BUTTONS, SIGNALS, Keys

MAX_ACTIONS = 64
MAX_KEYS = 1_000  # of one action
MAX_PASTE = 100_000  # characters

_TEXT = {"type": "string"}
SIZE_SCHEMA = {"type": "array", "items": {"type": "integer"}}
ACTIONS_SCHEMA = {
    "type": "array",
    "items": {
        "type": "object",
        "properties": {
            "keys": _TEXT,
            "paste": _TEXT,
            "mouse": {"type": "array", "items": {"anyOf": [_TEXT, {"type": "integer"}]}},
            "resize": SIZE_SCHEMA,
            "signal": _TEXT,
        },
    },
}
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


def _validate_text(value: Any) -> str:
    if not isinstance(value, str) or not 0 < len(value) <= MAX_PASTE:
        raise ValueError(f"should be text of 1 to {MAX_PASTE:,} characters")
    if value.encode(errors="ignore").decode() != value:
        raise ValueError("holds half of a surrogate pair")
    return value


def _validate_keys(value: Any) -> None:
    if len(Keys.parse(_validate_text(value)).keys) > MAX_KEYS:
        raise ValueError(f"may hold {MAX_KEYS:,} keys: use paste for a long text")


def _validate_mouse(value: Any) -> None:
    is_triple = isinstance(value, list) and len(value) == 3 and isinstance(value[0], str)
    if not (is_triple and value[0] in MOUSE_BUTTONS and all(_is_within(each, 0, MAX_SIZE) for each in value[1:])):
        raise ValueError(f'should be like ["left", 10, 3]: one of {", ".join(MOUSE_BUTTONS)}, a column and a row')


def _validate_signal(value: Any) -> None:
    if value not in SIGNALS:
        raise ValueError(f"should be one of {', '.join(SIGNALS)}")


_VALIDATORS = {
    "keys": _validate_keys,
    "paste": _validate_text,
    "mouse": _validate_mouse,
    "resize": validate_size,
    "signal": _validate_signal,
}
