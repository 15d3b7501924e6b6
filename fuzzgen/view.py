"""Read access to a task's output folder. It needs no sandbox, and cannot run or admit a case."""

from dataclasses import dataclass
from pathlib import Path

from fuzzgen.corpus import CorpusView
from fuzzgen.manual import Manual
from fuzzgen.target import TargetInfo


@dataclass(frozen=True)
class TaskView:
    """What reports, gaps and proposers read."""

    folder: Path
    target: TargetInfo
    corpus: CorpusView

    @property
    def manual(self) -> Manual:
        return self.target.manual
