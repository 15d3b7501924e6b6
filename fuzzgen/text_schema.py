"""Validates the texts, names and files of a case, as people and models write them."""

import base64
import binascii
import re
from typing import Any

from fuzzgen.harness import FOLDER, decode_time, from_name, with_parents

MAX_TIME = 4_000_000_000  # seconds since 1970


def validate_string(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError("should be text: put it in quotes")
    try:
        from_name(value)
    except UnicodeEncodeError:
        raise ValueError('holds half of a surrogate pair: write bytes as {"base64": ...}') from None
    return value


def validate_text(value: Any) -> Any:
    if not isinstance(value, dict):
        return validate_string(value)
    if value.keys() != {"base64"}:
        raise ValueError('should be text or {"base64": "..."}')
    try:
        base64.b64decode("".join(validate_string(value["base64"]).split()), validate=True)
    except (binascii.Error, ValueError) as error:
        raise ValueError(f"is not valid base64 ({error})") from None
    return value


def validate_content(value: Any) -> Any:
    return [validate_string(line) for line in value] if isinstance(value, list) else validate_text(value)


def validate_files(value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ValueError('should map names to contents, such as {"a.txt": "hello"}')
    files: dict[str, Any] = {}
    for written, entry in value.items():
        name = re.sub(r"^(\./)+(?!~(/|$))", "", validate_string(written))
        try:
            if name in files or name.removesuffix("/") in files or f"{name}/" in files:
                raise ValueError("is listed twice")
            files[name] = _validate_entry(entry, folder=name.endswith("/"))
        except ValueError as error:
            raise ValueError(f"{written!r:.60} {error}") from None
    return files


def _validate_entry(entry: Any, folder: bool) -> Any:
    if folder and not (isinstance(entry, dict) and entry.keys() <= {"mode"}):
        raise ValueError('ends in / and so is a folder: give it {} or {"mode": "755"}')
    if not isinstance(entry, dict):
        return validate_content(entry)
    mode = entry.get("mode", "644")
    if not isinstance(mode, str) or not re.fullmatch("[0-7]{1,4}", mode):
        raise ValueError('needs its mode as octal digits in quotes, such as "755"')
    match sorted(entry.keys() - {"mode"}):
        case ["text"]:
            validate_content(entry["text"])
        case ["base64"]:
            validate_text({"base64": entry["base64"]})
        case ["symlink"] if "mode" not in entry:
            validate_text(entry["symlink"])
        case [] if folder or entry:
            pass
        case _:
            raise ValueError("needs one of text, base64 and symlink; to make a folder, end its name in /")
    return entry


def validate_name(value: Any) -> str:
    """That of a file in the case's folders."""
    name = validate_string(value)
    with_parents({from_name(name): FOLDER})
    return name


def validate_times(value: Any) -> Any:
    advice = 'should map names to times from 1970 to 2096, such as {"a.txt": "2021-03-04T10:30:00"}'
    if not isinstance(value, dict):
        raise ValueError(advice)
    for name, text in value.items():
        validate_name(name)
        try:
            seconds = decode_time(validate_string(text))
        except (ValueError, OverflowError):
            seconds = -1
        if not 0 <= seconds <= MAX_TIME:
            raise ValueError(advice)
    return value
