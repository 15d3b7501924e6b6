"""The mutation score of a sample, and the result of `fuzzgen mutate`."""

from collections import Counter
from collections.abc import Container, Iterable, Mapping
from dataclasses import asdict, dataclass
from typing import Self

from fuzzgen.harness import Json
from fuzzgen.mutation_testing.mutants import Mutant
from fuzzgen.mutation_testing.scoring import KILLED, SURVIVED


@dataclass(frozen=True)
class Score:
    killed: int
    survived: int
    score: float  # from 0 to 1
    interval: tuple[float, float]  # the 95% Wilson confidence interval

    @classmethod
    def of(cls, fates: Iterable[str]) -> Self:
        from scipy.stats import binomtest  # scipy is slow to import

        counts = Counter(fates)
        killed = counts[KILLED]
        total = counts[KILLED] + counts[SURVIVED]
        low, high = binomtest(killed, total).proportion_ci(method="wilson") if total else (0, 1)
        return cls(killed, total - killed, killed / (total or 1), (round(float(low), 4), round(float(high), 4)))

    def __str__(self) -> str:
        low, high = self.interval
        return (
            f"{self.score:.1%} ({self.killed} of {self.killed + self.survived}; 95% interval {low:.1%} to {high:.1%})"
        )


@dataclass(frozen=True)
class Survivor:
    file: str
    line: int
    operator: str
    diff: str
    likely_equivalent: bool = False  # whether a search after strengthening found no input that tells it from gold


@dataclass(frozen=True)
class MutationResult(Score):
    task: str
    tests: int
    sites: int  # the number of mutation sites on covered lines, from which the sample was drawn
    operators: Mapping[str, Score]
    uncounted: Mapping[str, int]  # the number of mutants that were not scored, by reason
    survivors: tuple[Survivor, ...]
    before: "MutationResult | None" = None  # the result before strengthening, on the same sample
    tokens: int = 0  # the tokens that a model used for strengthening
    cost: float | None = 0.0  # None if the model's price is unknown

    def as_json(self) -> dict[str, Json]:
        return asdict(self)


def summarize(
    task: str, tests: int, sites: int, statuses: Mapping[Mutant, str], equivalent: Container[Mutant] = ()
) -> MutationResult:
    counted = {mutant: status for mutant, status in statuses.items() if status in (KILLED, SURVIVED)}
    survivors = sorted((mutant for mutant in statuses if statuses[mutant] == SURVIVED), key=lambda m: (m.file, m.start))
    return MutationResult(
        **vars(Score.of(statuses.values())),
        task=task,
        tests=tests,
        sites=sites,
        operators={
            operator: Score.of(status for mutant, status in counted.items() if mutant.operator == operator)
            for operator in sorted({mutant.operator for mutant in counted})
        },
        uncounted=dict(Counter(status for mutant, status in statuses.items() if mutant not in counted)),
        survivors=tuple(
            Survivor(mutant.file, mutant.line, mutant.operator, mutant.diff(), mutant in equivalent)
            for mutant in survivors
        ),
    )
