"""The harness of each suite format. A released harness is never edited: a fix wraps it, or starts a new format."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from fuzzgen.harness import Case, Observation, Program, explain
from fuzzgen.harness.v1 import replay as v1_replay


@dataclass(frozen=True)
class Harness:
    format: int
    normalize: Callable[[Case, Observation, Program], Observation]  # removes differences that a test must ignore

    def files(self) -> dict[str, bytes]:
        """The files that let a suite run under plain pytest, by their paths in the suite."""
        folder = Path(__file__).parent / f"v{self.format}"
        templates = {path.stem: path.read_bytes() for path in folder.glob("template/*.txt")}
        modules = {f"fuzzgen_harness/{path.name}": path.read_bytes() for path in folder.glob("*.py")}
        return templates | modules

    def failure(self, case: Case, expected: Observation, actual: Observation, program: Program) -> str | None:
        """Describes how `actual` fails the test. Returns None if it passes."""
        expected = self.normalize(case, expected, program)
        actual = self.normalize(case, actual, program)
        return None if actual == expected else explain(case, expected, actual, program.invoked_as)


HARNESSES: Mapping[int, Harness] = {1: Harness(1, v1_replay.comparable)}
DEFAULT_HARNESS = HARNESSES[1]  # the one that records new tests
