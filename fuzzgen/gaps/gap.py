"""The data that describes one gap."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

from fuzzgen.harness import Case, encode_case

State = Literal["uncovered", "partial", "context"]  # a partial line has run, but has an untaken branch


@dataclass(frozen=True)
class SourceLine:
    file: str
    number: int
    text: str
    state: State


@dataclass(frozen=True)
class Gap:
    """The uncovered code of one function."""

    file: str
    line: int  # the start of its best uncovered range
    function: str
    lines: int  # the number of uncovered lines in the function itself
    branches: int
    guarded: int  # uncovered lines in the functions that it leads to, and that no better gap does
    entered: bool
    # The line that decides whether `line` runs, or a reference to an unentered function.
    condition: SourceLine | None
    way: tuple[str, ...]  # the call path from main, or empty if none is known
    excerpt: tuple[SourceLine, ...]
    nearest: Case | None  # the kept case that comes nearest to `line`
    starts: tuple[int, ...] = ()  # the first line of each uncovered range that is shown
    unreachable: str = ""  # why no input is thought to reach it, if that is so

    def as_json(self) -> dict[str, Any]:
        shown = {key: value for key, value in vars(self).items() if key not in ("condition", "excerpt", "nearest")}
        return shown | {
            "condition": asdict(self.condition) if self.condition else None,
            "excerpt": [asdict(line) for line in self.excerpt],
            "nearest": encode_case(self.nearest) if self.nearest else None,
        }
