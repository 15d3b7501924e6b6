"""Groups differences by cause: by their symptom, the options that they need, and their most suspicious feature."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from fuzzgen.case import case_id, case_size
from fuzzgen.differential.profile import Profile
from fuzzgen.differential.spectrum import Spectrum
from fuzzgen.differential.symptom import SELF_EXPLANATORY, Symptom
from fuzzgen.executor import Execution
from fuzzgen.harness import Observation

MAX_EXAMPLES = 6  # of a group, as triage may refuse some


@dataclass(frozen=True)
class Mismatch:
    """A case on which a rewrite differs."""

    execution: Execution  # of the original
    profile: Profile
    actual: Observation
    symptom: Symptom


@dataclass(eq=False)
class Group:
    examples: list[Mismatch]  # the first was minimized, and defines the group
    cases: int = 1
    ids: set[str] = field(default_factory=set)  # of all its cases

    @property
    def first(self) -> Mismatch:
        return self.examples[0]

    def add_example(self, mismatch: Mismatch) -> None:
        """Keeps the smallest examples that expect different results."""
        if all(mismatch.execution.observation != each.execution.observation for each in self.examples):
            others = sorted([*self.examples[1:], mismatch], key=lambda each: case_size(each.execution.case))
            self.examples[1:] = others[: MAX_EXAMPLES - 1]


class Groups:
    """Not thread-safe."""

    def __init__(self, spectrum: Spectrum) -> None:
        self._spectrum = spectrum
        self._groups: list[Group] = []

    def __len__(self) -> int:
        return len(self._groups)

    def find(self, mismatch: Mismatch) -> Group | None:
        return self._find(self._groups, mismatch)

    def add(self, mismatch: Mismatch, minimized: Mismatch) -> bool:
        """Adds a case to the group of its minimized form. Returns whether that group is new."""
        group = self.find(minimized)
        ids = {case_id(mismatch.execution.case), case_id(minimized.execution.case)}
        if group is None:
            self._groups.append(Group([minimized], ids=ids))
            return True
        group.add_example(minimized)
        group.cases += 1
        group.ids |= ids
        return False

    def merged(self) -> list[Group]:
        """Returns copies of the groups. Those that later runs have shown to have one cause are joined."""
        merged: list[Group] = []
        for group in sorted(self._groups, key=lambda each: (len(each.first.profile.terms), -each.cases)):
            same = self._find(merged, group.first)
            if same is None:
                merged.append(Group(list(group.examples), group.cases, set(group.ids)))
                continue
            same.cases += group.cases
            same.ids |= group.ids
            same.examples.insert(1, group.first)
        return merged

    def _find(self, groups: Iterable[Group], mismatch: Mismatch) -> Group | None:
        return next((group for group in groups if self._explains(group.first, mismatch)), None)

    def _explains(self, known: Mismatch, other: Mismatch) -> bool:
        if known.symptom != other.symptom:
            return False
        if known.symptom.kind in SELF_EXPLANATORY:
            return True
        has_terms = known.profile.terms <= other.profile.terms
        return has_terms and self._spectrum.most_suspicious(known.profile) in other.profile.causes
