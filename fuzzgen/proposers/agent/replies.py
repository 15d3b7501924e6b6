"""Parses the tool calls in a reply, in any of the forms that models write them."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

from fuzzgen.proposers.agent.drafts import CASE_KEYS
from fuzzgen.proposers.agent.model import Message

MAX_JSON_STARTS = 1_000  # opening brackets in one text at which JSON parsing is tried

_decode = json.JSONDecoder(strict=False).raw_decode  # not strict: models leave real newlines in strings
_JSON_START = re.compile(r"[\[{]")
_LIST_OF_CASES = re.compile(r'(?:\{(?:"(?:[^"\\]|\\.)*+"|[^\[\]{}"])*?"cases"\s*:\s*)?\[(?=\s*\{)')
_BETWEEN_CASES = re.compile(r"[\s,]*(?=\{)")


@dataclass(frozen=True)
class ToolCall:
    tool: str
    arguments: Any  # not yet validated
    id: str | None = None  # the provider's id, if this was a native tool call


def find_calls(message: Message) -> list[ToolCall]:
    """Returns the native tool calls if there are any, and otherwise the calls found as JSON in the text."""
    if native := message.get("tool_calls"):
        functions = [(call.get("function", {}), call["id"]) for call in native]
        return [_parse_call(function.get("name"), function.get("arguments"), id) for function, id in functions]
    return _extract_calls(list(_json_values(visible_text(message))))


def find_note(message: Message) -> str:
    """Returns what the model wants to remember: its `note` arguments, or else the text beside its native calls."""
    native = message.get("tool_calls") or ()
    sources = [str(call.get("function", {}).get("arguments")) for call in native] or [visible_text(message)]
    notes = [value.get("note") for source in sources for value in _json_values(source) if isinstance(value, dict)]
    return " ".join(note for note in notes if isinstance(note, str)) or (visible_text(message) if native else "")


def visible_text(message: Message) -> str:
    """Returns the reply's text, without any thinking that the server left in it."""
    return str(message.get("content") or "").rpartition("</think>")[2].strip()


def _parse_call(tool: Any, arguments: Any, id: str | None = None) -> ToolCall:
    if tool == "try_cases":
        return ToolCall(tool, {"cases": _extract_cases(arguments)}, id)
    if isinstance(arguments, str):
        arguments = next(_json_values(arguments), None)
    return ToolCall(str(tool), arguments if isinstance(arguments, dict) else {}, id)


def _extract_calls(values: list[Any]) -> list[ToolCall]:
    """Returns the calls in the JSON values. Cases outside any call become one `try_cases` call, which comes first."""
    cases = [case for value in values for case in _extract_cases(value)]
    calls = [ToolCall("try_cases", {"cases": cases})] if cases else []
    for value in values:
        listed = value.get("calls", [value]) if isinstance(value, dict) else value
        for call in listed if isinstance(listed, list) else [listed]:
            if isinstance(call, dict) and ("tool" in call or {"name", "arguments"} <= call.keys()):
                calls.append(_parse_call(call.get("tool", call.get("name")), call.get("arguments")))
    return calls


def _extract_cases(value: Any) -> list[Any]:
    """Extracts the cases from {"cases": ...}, a bare list, a bare case, or a string that contains any of these."""
    match value:
        case str():
            return [case for inner in _json_values(value) for case in _extract_cases(inner)]
        case {"cases": list(cases)}:
            return cases
        case {"cases": other}:
            return _extract_cases(other)
        case list():
            return [case for case in value if isinstance(case, dict) and not CASE_KEYS.isdisjoint(case)]
        case dict():
            return _extract_cases([value])
    return []


def _json_values(text: str) -> Iterator[Any]:
    """Yields the JSON objects and lists in a text, ignoring any prose or code fences around them."""
    position = 0
    for bracket in islice(_JSON_START.finditer(text), MAX_JSON_STARTS):
        if bracket.start() < position:
            continue
        try:
            value, position = _decode(text, bracket.start())
            yield value
        except json.JSONDecodeError as error:
            if broken := _LIST_OF_CASES.match(text, bracket.start()):
                yield list(_complete_items(text, broken.end()))
                return
            position = error.pos
        except (ValueError, RecursionError):  # a number too long, or nesting too deep
            return


def _complete_items(text: str, position: int) -> Iterator[Any]:
    """Yields the objects of a JSON list, up to the point where it is truncated or malformed."""
    while separator := _BETWEEN_CASES.match(text, position):
        try:
            item, position = _decode(text, separator.end())
        except (ValueError, RecursionError):
            return
        yield item
