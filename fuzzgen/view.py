"""Read access to a task's output folder. It needs no sandbox, and cannot run or admit a case."""

from dataclasses import dataclass
from pathlib import Path

from fuzzgen.corpus import CorpusView, MetadataKey
from fuzzgen.interface import Interface
from fuzzgen.manual import Manual
from fuzzgen.target import TargetInfo

# What the program and each of its subcommands print as help, by the words of the subcommand.
HELP_TEXTS = MetadataKey[dict[str, str]]("help", dict[str, str], "{}")
# The options that the manual seems to mention, and that the program says it does not have.
UNKNOWN_OPTIONS = MetadataKey[list[str]]("unknown options", list[str], "[]")


@dataclass(frozen=True)
class TaskView:
    """What reports, gaps and proposers read."""

    folder: Path
    target: TargetInfo
    corpus: CorpusView

    @property
    def manual(self) -> Manual:
        return self.target.manual

    @property
    def interface(self) -> Interface:
        """The program's subcommands and options, from the manual and from the help that search has stored."""
        return self.target.interface(self.corpus.metadata.get(HELP_TEXTS), self.corpus.metadata.get(UNKNOWN_OPTIONS))
