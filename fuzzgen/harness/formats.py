"""The harness of each suite format. A released harness is never edited: a fix wraps it, or starts a new format."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from fuzzgen.harness import Case, Observation, Program, explain
from fuzzgen.harness.v2.replay import comparable

FOLDER = Path(__file__).parent


@dataclass(frozen=True)
class Harness:
    format: int
    normalize: Callable[[Case, Observation, Program], Observation]  # removes differences that a test must ignore
    packages: Mapping[str, str]  # the folders here that a suite needs, each with its place in the suite's package

    def files(self) -> dict[str, bytes]:
        """The files that let a suite run under plain pytest, by their paths in the suite."""
        files = {path.stem: path.read_bytes() for path in FOLDER.glob(f"v{self.format}/template/*.txt")}
        files["fuzzgen_harness/__init__.py"] = b""
        for folder, place in self.packages.items():
            files |= {
                f"fuzzgen_harness/{place}{path.name}": path.read_bytes() for path in FOLDER.glob(f"{folder}/*.py")
            }
        return files

    def failure(self, case: Case, expected: Observation, actual: Observation, program: Program) -> str | None:
        """Describes how `actual` fails the test. Returns None if it passes."""
        expected = self.normalize(case, expected, program)
        actual = self.normalize(case, actual, program)
        return None if actual == expected else explain(case, expected, actual, program.invoked_as)


# Format 2 hands whatever format 1 can express to that format's code, so both normalize alike.
HARNESSES: Mapping[int, Harness] = {
    1: Harness(1, comparable, {"v1": ""}),
    2: Harness(2, comparable, {"v1": "v1/", "v2": "v2/"}),
}
DEFAULT_HARNESS = HARNESSES[2]  # the one that records new tests


def harness_for(cases: Iterable[Case]) -> Harness:
    """The oldest format that can express all of the cases. Those of tests must have their guidance."""
    return HARNESSES[1 if all(case.fits_format_1 for case in cases) else 2]
