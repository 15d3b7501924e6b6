"""Cases as a model writes them: the shape that it is asked for, and the slips that are forgiven."""

import re
import shlex
from collections.abc import Collection
from dataclasses import replace
from typing import Any

from fuzzgen.case import parse_case
from fuzzgen.harness import Case, printable

MAX_NAME = 100

_TEXT = {"type": "string"}
_BYTES = {"type": "object", "properties": {"base64": _TEXT}, "required": ["base64"], "additionalProperties": False}
_STEP = {
    "args": {"type": "array", "items": _TEXT},
    "stdin": {"anyOf": [_TEXT, _BYTES]},
    "env": {"type": "object", "additionalProperties": _TEXT},
    "argv0": _TEXT,
    "tty": {"type": "array", "items": {"type": "string", "enum": ["stdin", "stdout", "stderr"]}},
}
# A guide for the model, without references, which not every provider follows. `parse_case` is the judge.
CASE_SCHEMA = {
    "type": "object",
    "properties": {
        "name": _TEXT,
        **_STEP,
        "files": {"type": "object", "additionalProperties": {"anyOf": [_TEXT, {"type": "object"}]}},
        "steps": {"type": "array", "items": {"type": "object", "properties": _STEP, "additionalProperties": False}},
    },
    "required": ["name"],
    "additionalProperties": False,
}
CASE_KEYS = frozenset({*_STEP, "files", "steps"})

# Expectations come from the gold binary and labels from fuzzgen, so a model's own are dropped with its commentary.
_IGNORED = re.compile(r"expect.*|stdout|stderr|status|exit.*|origin|tags|description|comment|reason|why")


def read_draft(draft: Any, program_names: Collection[str]) -> Case:
    """Raises ValueError with what to change. `program_names` are dropped from the front of the arguments."""
    case = parse_case(_tidy(draft, program_names))
    return replace(case, name=printable(" ".join(case.name.split()))[:MAX_NAME], origin="agent")


def _tidy(draft: Any, program_names: Collection[str]) -> Any:
    if not isinstance(draft, dict):
        return draft
    tidy = {key: value for key, value in draft.items() if value is not None and not _IGNORED.fullmatch(key)}
    if isinstance(args := tidy.get("args"), str):
        args = shlex.split(args)
    if isinstance(args, list):
        words = [str(arg) if type(arg) in (int, float) else arg for arg in args]
        tidy["args"] = words[1:] if words and isinstance(words[0], str) and words[0] in program_names else words
    if (steps := tidy.get("steps")) and isinstance(steps, list):
        defaults = {key: tidy.pop(key) for key in _STEP if key in tidy}  # what stands beside the steps is for each
        steps = [_tidy(step, program_names) for step in steps]
        tidy["steps"] = [defaults | step if isinstance(step, dict) else step for step in steps]
    return tidy
