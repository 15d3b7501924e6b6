"""What is known of one gap."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

from fuzzgen.records import encode_case
from fuzzgen.replay import Case

State = Literal["uncovered", "partial", "context"]  # a partial line has run, but not every way out of it


@dataclass(frozen=True)
class SourceLine:
    number: int
    text: str
    state: State


@dataclass(frozen=True)
class Gap:
    """What is left to reach in one function. One that was never entered is only a name and a size."""

    file: str
    line: int  # where its longest uncovered stretch begins
    function: str
    lines: int  # uncovered lines at stake
    branches: int
    entered: bool
    excerpt: tuple[SourceLine, ...] = ()
    nearest: Case | None = None  # the smallest kept case among those that come nearest to `line`

    def as_json(self) -> dict[str, Any]:
        return {
            "file": self.file,
            "line": self.line,
            "function": self.function,
            "lines": self.lines,
            "branches": self.branches,
            "entered": self.entered,
            "excerpt": [asdict(line) for line in self.excerpt],
            "nearest": encode_case(self.nearest) if self.nearest else None,
        }
