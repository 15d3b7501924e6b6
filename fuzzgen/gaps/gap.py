"""What is known of one gap."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

from fuzzgen.harness import Case, encode_case

State = Literal["uncovered", "partial", "context"]  # a partial line has run, but not every way out of it


@dataclass(frozen=True)
class SourceLine:
    file: str
    number: int
    text: str
    state: State


@dataclass(frozen=True)
class Gap:
    """What is left to reach in one function."""

    file: str
    line: int  # where its most rewarding uncovered stretch begins
    function: str
    lines: int  # that are uncovered in the function itself
    branches: int
    guarded: int  # uncovered lines of the functions that it leads to, and that no better gap does
    entered: bool
    condition: SourceLine | None  # that decides whether `line` runs; for a function never entered, where it is named
    way: tuple[str, ...]  # the functions that lead here, from main. Empty if none is known.
    excerpt: tuple[SourceLine, ...]
    nearest: Case | None  # the smallest kept case among those that come nearest to `line`

    def as_json(self) -> dict[str, Any]:
        shown = {key: value for key, value in vars(self).items() if key not in ("condition", "excerpt", "nearest")}
        return shown | {
            "condition": asdict(self.condition) if self.condition else None,
            "excerpt": [asdict(line) for line in self.excerpt],
            "nearest": encode_case(self.nearest) if self.nearest else None,
        }
