"""Shows a model the rewrites' source, and tells it which of its cases found a difference."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from fuzzgen.differential.challenger import is_comparable
from fuzzgen.differential.comparison import Comparison
from fuzzgen.differential.profile import Profile
from fuzzgen.executor import Execution
from fuzzgen.proposers.agent import Agent
from fuzzgen.proposers.agent.file_index import FileIndex
from fuzzgen.proposers.candidate import Verdict
from fuzzgen.proposers.observing import observe_only
from fuzzgen.proposers.proposer import Proposals

LINES_PER_PART = 80
MAX_LINE_CHARS = 200
MAX_TIMES_SHOWN = 2
MAX_KNOWN = 30  # differences that a briefing lists


class SourceReview:
    """A model's `SurvivorSource`, in which the survivors are rewrites."""

    subject = "rewrites"

    def __init__(self, comparisons: Sequence[Comparison], profile: Callable[[Execution], Profile]) -> None:
        self._comparisons = comparisons
        self._profile = profile
        self.files: Mapping[str, Path] = {
            f"rewrite-{number}/{name}": path
            for number, comparison in enumerate(comparisons, 1)
            for name, path in comparison.rewrite.sources.items()
        }
        self._parts = list(_parts(FileIndex(self.files)))
        self._times_shown = Counter[str]()

    def wait(self) -> bool:
        """Returns at once. Without any source, the model works from the original alone."""
        return not self._parts or any(self._times_shown[part] < MAX_TIMES_SHOWN for part in self._parts)

    def describe(self) -> Iterator[str]:
        known = [str(group.first.symptom) for each in self._comparisons for group in each.groups()]
        yield f"Differences that are known already: {'; '.join(list(dict.fromkeys(known))[:MAX_KNOWN]) or 'none'}."
        for part in sorted(self._parts, key=self._times_shown.__getitem__):
            yield part
            self._times_shown[part] += 1

    def follow_up(self, verdict: Verdict) -> Proposals[Verdict]:
        """Runs the case on every rewrite. It counts as kept if it shows a new difference."""
        yield from ()
        if not is_comparable(verdict):
            return verdict
        profile = self._profile(verdict.execution)
        results = [comparison.examine(verdict.execution, profile) for comparison in self._comparisons]
        found = [f"rewrite-{number} {symptom}" for number, (symptom, _) in enumerate(results, 1) if symptom]
        if any(is_new for _, is_new in results):
            return replace(verdict, reason=None, detail="; ".join(found))
        return replace(verdict, detail=f"known already: {'; '.join(found)}" if found else "no rewrite differs")


class ReviewingAgent:
    """The agent, with none of its cases stored for their coverage."""

    name = Agent.name
    parallel = False
    uses_model = True

    def __init__(self, agent: Agent) -> None:
        self._agent = agent

    def propose(self) -> Proposals[str | None]:
        return (yield from observe_only(self._agent.propose()))


def _parts(index: FileIndex) -> Iterator[str]:
    for name in index.entries:
        lines = [line[:MAX_LINE_CHARS] for line in index.lines(name)]
        for start in range(0, len(lines), LINES_PER_PART):
            yield "\n".join([f"== {name}, from line {start + 1} ==", *lines[start : start + LINES_PER_PART]])
