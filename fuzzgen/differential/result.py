"""The result of `fuzzgen challenge`."""

from dataclasses import asdict, dataclass

from fuzzgen.harness import Json


@dataclass(frozen=True)
class Difference:
    """The cases on which a rewrite differs for what seems to be one cause."""

    title: str
    kind: str  # how it differs, in a few fixed words
    documented: bool  # whether its example uses only what the docs mention
    cases: int  # how many were found
    case: Json  # the example, as a cases file has it
    command: str
    diff: str
    tests: tuple[str, ...]  # the ids of the tests that were added for it, or would be without `dry_run`
    caught: bool  # whether a test that the suite already had is among its cases


@dataclass(frozen=True)
class RewriteResult:
    name: str
    passed: int  # of the suite as it was before
    total: int
    compared: int  # the cases that it was run on, apart from those that minimizing made
    differences: tuple[Difference, ...]  # documented, successful use first, and the wording of errors last

    def __str__(self) -> str:
        ways = len(self.differences)
        found = f"differs in {ways} way{'s' if ways > 1 else ''}" if ways else "no difference found"
        return f"passed {self.passed:,} of {self.total:,}; {found}"


@dataclass(frozen=True)
class TestOutcomes:
    __test__ = False  # or pytest would collect this class

    id: str
    name: str
    passed_by: tuple[str, ...]


@dataclass(frozen=True)
class ChallengeResult:
    task: str
    rewrites: tuple[RewriteResult, ...]
    added: int  # tests
    dry_run: bool
    seconds: float
    executions: int  # the cases that were run on the original
    # With several rewrites: the tests, old and new, that only some of them pass, and those that none passes.
    distinguishing: tuple[TestOutcomes, ...] = ()
    passed_by_none: tuple[TestOutcomes, ...] = ()
    tokens: int = 0
    cost: float | None = 0.0  # None if the model's price is unknown

    def as_json(self) -> dict[str, Json]:
        return asdict(self)
