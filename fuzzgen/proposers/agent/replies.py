"""Finds the tool calls in a reply, however the model chose to write them."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

from fuzzgen.proposers.agent.drafts import CASE_KEYS
from fuzzgen.proposers.agent.model import Message

MAX_OPENINGS = 1_000  # brackets in one text at which JSON is looked for

_decode = json.JSONDecoder(strict=False).raw_decode  # not strict: models leave real newlines in strings
_OPENING = re.compile(r"[\[{]")
_LIST_OF_CASES = re.compile(r'(?:\{[^\[\]{}]*"cases"\s*:\s*)?\[(?=\s*\{)')
_BETWEEN_CASES = re.compile(r"[\s,]*(?=\{)")


@dataclass(frozen=True)
class Call:
    tool: str
    arguments: Any  # not yet validated
    id: str | None = None  # the provider's, if it came as a real tool call


def find_calls(message: Message) -> list[Call]:
    """Real tool calls if there are any, and otherwise whatever JSON the text holds."""
    if real := message.get("tool_calls"):
        functions = [(call.get("function", {}), call["id"]) for call in real]
        return [_call(function.get("name"), function.get("arguments"), id) for function, id in functions]
    text = str(message.get("content") or "").rpartition("</think>")[2]
    return _calls_among(list(_values(text)))


def _call(tool: Any, arguments: Any, id: str | None = None) -> Call:
    if tool == "try_cases":
        return Call(tool, {"cases": _cases(arguments)}, id)
    if isinstance(arguments, str):
        arguments = next(_values(arguments), None)
    return Call(str(tool), arguments if isinstance(arguments, dict) else {}, id)


def _calls_among(values: list[Any]) -> list[Call]:
    """All loose cases make one batch, which goes first."""
    calls = [Call("try_cases", {"cases": cases})] if (cases := [c for value in values for c in _cases(value)]) else []
    for value in values:
        listed = value.get("calls", [value]) if isinstance(value, dict) else value
        for call in listed if isinstance(listed, list) else [listed]:
            if isinstance(call, dict) and ("tool" in call or {"name", "arguments"} <= call.keys()):
                calls.append(_call(call.get("tool", call.get("name")), call.get("arguments")))
    return calls


def _cases(value: Any) -> list[Any]:
    """Of {"cases": ...}, a bare list, a bare case, or any of them in a string."""
    match value:
        case str():
            return [case for inner in _values(value) for case in _cases(inner)]
        case {"cases": list(cases)}:
            return cases
        case {"cases": other}:
            return _cases(other)
        case list():
            return [case for case in value if isinstance(case, dict) and not CASE_KEYS.isdisjoint(case)]
        case dict():
            return _cases([value])
    return []


def _values(text: str) -> Iterator[Any]:
    """The objects and lists in a text, whatever prose or fences surround them."""
    position = 0
    for opening in islice(_OPENING.finditer(text), MAX_OPENINGS):
        if opening.start() < position:
            continue
        try:
            value, position = _decode(text, opening.start())
            yield value
        except json.JSONDecodeError as error:
            if broken := _LIST_OF_CASES.match(text, opening.start()):
                yield list(_whole_items(text, broken.end()))
                return
            position = error.pos
        except (ValueError, RecursionError):  # a number too long, or nesting too deep
            return


def _whole_items(text: str, position: int) -> Iterator[Any]:
    """The objects of a list up to where it is cut off or malformed."""
    while gap := _BETWEEN_CASES.match(text, position):
        try:
            item, position = _decode(text, gap.end())
        except (ValueError, RecursionError):
            return
        yield item
