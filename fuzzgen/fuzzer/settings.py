"""What a user asks of a run."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, ValidationError, model_validator

from fuzzgen.errors import InputError
from fuzzgen.sandbox import cores
from fuzzgen.schema import Table, describe
from fuzzgen.suite.select import DEFAULT_TESTS

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "": 1}
_AMOUNT = r"(\d+(?:\.\d*)?|\.\d+) *(ms|s|m|h|$) *"


def _seconds(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if not re.fullmatch(f"(?:{_AMOUNT})+", text := value.strip().lower()):
        raise ValueError(f"{value!r} is not a duration such as 90s, 5m or 1h30m")
    return sum(float(amount) * _UNITS[unit] for amount, unit in re.findall(_AMOUNT, text))


def _price(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if value.count(",") != 1:
        raise ValueError(f"{value!r} is not two amounts, such as 3,15: dollars for a million tokens in, and out")
    return value.split(",")


_Dollars = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Settings(Table):
    """The flags of `fuzzgen run`, by the same names. docs/commands.md explains each."""

    out: Path = Path("fuzzgen-out")
    model: str | None = None
    api_base: str | None = None
    effort: Literal["none", "low", "medium", "high"] | None = None
    price: Annotated[tuple[_Dollars, _Dollars], BeforeValidator(_price)] | None = None
    time: Annotated[float, Field(ge=0), BeforeValidator(_seconds)] | None = None
    runs: Annotated[int, Field(ge=0)] | None = None
    cost: Annotated[float, Field(ge=0)] = 3.0
    total_cost: Annotated[float, Field(ge=0)] | None = None
    tokens: Annotated[int, Field(ge=0)] | None = None
    target: Annotated[float, Field(gt=0, le=100)] | None = None
    jobs: Annotated[int, Field(ge=1, le=1024)] = Field(default_factory=cores)
    seed: int | None = None
    corpus: tuple[Path, ...] = ()
    examples: bool = True
    sandbox: str = "auto"
    cluster: str | None = None
    fresh: bool = False
    tests: Annotated[int, Field(ge=1)] | None = None
    minimal: bool = False

    @model_validator(mode="after")
    def _one_size(self) -> Self:
        if self.minimal and self.tests is not None:
            raise ValueError("give --tests or --minimal, not both")
        return self

    @property
    def suite_size(self) -> int | None:
        """The number of tests that selection aims at, or None for only those that coverage needs."""
        return None if self.minimal else self.tests or DEFAULT_TESTS

    @property
    def limits(self) -> dict[str, Any]:
        """The settings that bound exploring. A finished run goes on only if one of them has changed."""
        names = {"model", "time", "runs", "cost", "total_cost", "tokens", "target", "examples"}
        # These are left out unless given, so that the limits that an earlier release stored still compare equal.
        optional = self.model_dump(mode="json", include={"effort", "price"}, exclude_none=True)
        return self.model_dump(include=names) | optional

    @property
    def deterministic(self) -> bool:
        """Whether the run must repeat exactly, and so may not let the clock decide anything."""
        return self.seed is not None and self.runs is not None and self.jobs == 1


def parse_settings(**given: Any) -> Settings:
    """None stands for a setting's default."""
    try:
        return Settings.model_validate({key: value for key, value in given.items() if value is not None})
    except ValidationError as error:
        raise InputError(describe(error)) from error
