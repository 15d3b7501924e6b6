"""Validation shared by task files and cases files: strict tables, and readable error messages."""

import difflib
import re
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError, model_validator

# The loader's variables, and those through which fuzzgen measures coverage and shifts the clock.
RESERVED_VARIABLE = re.compile(r"(LD_|DYLD_|GCOV_|LLVM_PROFILE_|FAKETIME).*|GLIBC_TUNABLES|GOCOVERDIR|FUZZGEN_COUNTERS")


class Table(BaseModel):
    """A TOML table or JSON object that rejects unknown keys, and suggests the closest known one."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        for key in data if isinstance(data, dict) else ():
            if key not in cls.model_fields:
                close = difflib.get_close_matches(str(key).strip().lower(), cls.model_fields, n=1)
                advice = f"did you mean {close[0]!r}?" if close else f"the keys are {', '.join(cls.model_fields)}"
                raise ValueError(f"unknown key {key!r:.60}: {advice}")
        return data


def check_variable(name: str) -> str:
    if not name or "=" in name or "\0" in name:
        raise ValueError(f"{name!r:.60} is not a variable's name")
    if RESERVED_VARIABLE.fullmatch(name):
        raise ValueError(f"{name} belongs to the loader or the coverage tools, and cannot be set: remove it")
    return name


Variable = Annotated[str, AfterValidator(check_variable)]

_ADVICE = {
    "missing": "is missing: add it",
    "model_type": "should be a table of keys and values",
    "dict_type": "should be a table of keys and values",
    "list_type": 'should be a list, such as ["a", "b"]',
    "tuple_type": 'should be a list, such as ["a", "b"]',
    "string_type": "should be text: put it in quotes",
}


def describe(error: ValidationError) -> str:
    """Formats the first few validation errors, each as its key and what to do about it."""
    problems = []
    for problem in error.errors(include_input=False, include_url=False)[:3]:
        path = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in problem["loc"])
        key = path.removeprefix(".").removesuffix(".[key]")[:120]
        message = problem["msg"].removeprefix("Value error, ").replace("Input should", "should")
        problems.append(f"{key}{': ' if key else ''}{_ADVICE.get(problem['type'], message)}")
    return "; ".join(problems)
