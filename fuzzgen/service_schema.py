"""Validates HTTP requests and what a case serves, as people and models write them."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from fuzzgen.text_schema import validate_string, validate_text

MAX_ROUTES = 200  # also of the turns of a script, and of datagrams
_TOKEN = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)

Validator = Callable[[Any], object]


def validate_fields(value: Any, validators: Mapping[str, Validator]) -> None:
    """Every field is optional."""
    if not isinstance(value, dict):
        raise ValueError(f"should be an object with any of {', '.join(validators)}")
    for key, field in value.items():
        if key not in validators:
            raise ValueError(f"unknown key {key!r:.60}: the keys are {', '.join(validators)}")
        try:
            validators[key](field)
        except ValueError as error:
            raise ValueError(f"{key} {error}") from None


def validate_list(value: Any, validate_item: Validator) -> None:
    if not isinstance(value, list) or len(value) > MAX_ROUTES:
        raise ValueError(f"should be a list of up to {MAX_ROUTES} items")
    for item in value:
        validate_item(item)


def validate_request(value: Any) -> None:
    fields = {"method": _validate_method, "path": _validate_path, "headers": _validate_headers, "body": validate_text}
    validate_fields(value, fields)


def validate_service(value: Any) -> Any:
    if not isinstance(value, dict) or not 0 < len(value) <= MAX_ROUTES:
        raise ValueError('should map paths to responses, such as {"/a": {"status": 200, "body": "hello"}}')
    if value.get("tcp") and value.keys() - {"tcp", "udp"}:
        raise ValueError("tcp cannot stand beside paths, as they share one port: remove one")
    for key, field in value.items():
        try:
            _validate_entry(validate_string(key), field)
        except ValueError as error:
            raise ValueError(f"{key!r:.60}: {error}") from None
    return value


def _validate_entry(key: str, value: Any) -> None:
    if key in ("tcp", "udp"):
        validate_list(value, _validate_turn if key == "tcp" else validate_text)
        if not value:
            raise ValueError("should have at least one item")
    elif re.fullmatch(r"([A-Z]+ )?/\S*|\*", key):
        validate_fields(value, _RESPONSE)
    else:
        raise ValueError('should be a path such as "/a" or "POST /a", or "*", "tcp" or "udp"')


def _validate_turn(value: Any) -> None:
    validate_fields(value, {"until": validate_text, "read": _number(0, 1 << 20), "send": validate_text})


def _validate_method(value: Any) -> None:
    if not _TOKEN.fullmatch(validate_string(value)):
        raise ValueError("should be one word, such as POST")


def _validate_path(value: Any) -> None:
    if not re.fullmatch(r"[^\0- ]+", validate_string(value)):
        raise ValueError("should be like /a.txt, with %20 for a space")


def _validate_headers(value: Any, allow_lists: bool = False) -> None:
    if not isinstance(value, dict):
        raise ValueError('should map names to values, such as {"Accept": "text/html"}')
    for name, given in value.items():
        texts = given if allow_lists and isinstance(given, list) else [given]
        if not _TOKEN.fullmatch(name) or any(re.search(r"[\0\r\n]", validate_string(text)) for text in texts):
            raise ValueError(f"{name!r:.60} should be one word, with a value of one line")


def _number(least: int, most: int) -> Validator:
    def validate(value: Any) -> None:
        if type(value) is not int or not least <= value <= most:
            raise ValueError(f"should be a number from {least} to {most:,}, without quotes")

    return validate


def _validate_switch(value: Any) -> None:
    if not isinstance(value, bool):
        raise ValueError("should be true or false, without quotes")


_RESPONSE: Mapping[str, Validator] = {
    "status": _number(200, 599),
    "headers": lambda value: _validate_headers(value, allow_lists=True),
    "body": validate_text,
    "gzip": _validate_switch,
    "chunked": _validate_switch,
}
