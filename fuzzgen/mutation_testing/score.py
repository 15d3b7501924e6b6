"""What the fates of a sample come to."""

from collections import Counter
from collections.abc import Iterable, Mapping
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
    interval: tuple[float, float]  # Wilson's, at 95%

    @classmethod
    def of(cls, fates: Iterable[str]) -> Self:
        from scipy.stats import binomtest  # which is slow to import

        counts = Counter(fates)
        killed, total = counts[KILLED], counts[KILLED] + counts[SURVIVED]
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


@dataclass(frozen=True)
class MutationResult(Score):
    task: str
    tests: int
    sites: int  # on covered lines, from which the sample was drawn
    operators: Mapping[str, Score]
    uncounted: Mapping[str, int]  # by the reason
    survivors: tuple[Survivor, ...]
    before: "MutationResult | None" = None  # strengthening; this result is then from a fresh sample
    tokens: int = 0  # that a model took to strengthen
    cost: float | None = 0.0  # None where its price is unknown

    def as_json(self) -> dict[str, Json]:
        return asdict(self)


def summarise(task: str, tests: int, sites: int, fates: Mapping[Mutant, str]) -> MutationResult:
    counted = {mutant: fate for mutant, fate in fates.items() if fate in (KILLED, SURVIVED)}
    survivors = sorted((mutant for mutant in fates if fates[mutant] == SURVIVED), key=lambda m: (m.file, m.start))
    return MutationResult(
        **vars(Score.of(fates.values())),
        task=task,
        tests=tests,
        sites=sites,
        operators={
            operator: Score.of(fate for mutant, fate in counted.items() if mutant.operator == operator)
            for operator in sorted({mutant.operator for mutant in counted})
        },
        uncounted=dict(Counter(fate for mutant, fate in fates.items() if mutant not in counted)),
        survivors=tuple(Survivor(mutant.file, mutant.line, mutant.operator, mutant.diff()) for mutant in survivors),
    )
