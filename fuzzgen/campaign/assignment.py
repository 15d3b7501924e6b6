"""All that one run is given, in a form that can travel to another process or machine."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from fuzzgen.campaign.budget import Spent
from fuzzgen.campaign.settings import Settings
from fuzzgen.case import read_cases
from fuzzgen.corpus import Reason
from fuzzgen.replay import Case
from fuzzgen.suite.folder import MANIFEST, SUITE, read_suite
from fuzzgen.task import Task

Offer = tuple[Case, Reason]


@dataclass(frozen=True)
class Assignment:
    task: Task
    settings: Settings
    given: Sequence[Offer]
    ceiling: float | None = None  # on the task's dollars: its part of a batch's total
    spent: Spent | None = None  # by a worker that died. It stands even if this machine's build is another.

    @classmethod
    def of(cls, task: Task, settings: Settings) -> Self:
        paths = (part for path in settings.corpus for part in corpus_parts(path, [task.name]) or [path])
        return cls(task, settings, [offer for path in paths for offer in read_corpus(path)])


def corpus_parts(path: Path, names: Iterable[str]) -> list[Path]:
    """A folder that is no suite may hold a corpus for each task: NAME/suite, as in an --out, or NAME.jsonl."""
    if not path.is_dir() or (path / MANIFEST).exists():
        return []
    return [part for name in names for part in (path / name / SUITE, path / f"{name}.jsonl") if part.exists()]


def read_corpus(path: Path) -> list[Offer]:
    """The cases of a cases file, or of an earlier suite, whose tests are inherited."""
    if not path.is_dir():
        return [(replace(case, origin=case.origin or "given"), "coverage") for case in read_cases(path)]
    suite = read_suite(path)
    return [(case, "inherited") for case in (*(test.case for test in suite.tests), *suite.retired)]
