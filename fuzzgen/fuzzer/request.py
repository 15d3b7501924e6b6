"""Everything that one run is given, in a form that can be sent to another process or machine."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from fuzzgen.case import read_cases
from fuzzgen.corpus import KeepReason
from fuzzgen.fuzzer.budget import Spent
from fuzzgen.fuzzer.settings import Settings
from fuzzgen.harness import Case
from fuzzgen.suite.folder import MANIFEST, SUITE, read_suite
from fuzzgen.task import Task

GivenCase = tuple[Case, KeepReason]


@dataclass(frozen=True)
class CampaignRequest:
    task: Task
    settings: Settings
    given: Sequence[GivenCase]
    cost_limit: float | None = None  # the task's part of a batch's --total-cost, in dollars
    spent: Spent | None = None  # what a cluster worker had spent when it died. It counts even if the build differs.

    verbose: bool = field(default_factory=lambda: logging.getLogger("fuzzgen").isEnabledFor(logging.DEBUG))

    @classmethod
    def of(cls, task: Task, settings: Settings) -> Self:
        paths = (part for path in settings.corpus for part in corpus_parts(path, [task.name]) or [path])
        return cls(task, settings, [case for path in paths for case in read_given_cases(path)])


def corpus_parts(path: Path, names: Iterable[str]) -> list[Path]:
    """A folder that is no suite may hold a corpus for each task: NAME/suite, as in an --out, or NAME.jsonl."""
    if not path.is_dir() or (path / MANIFEST).exists():
        return []
    return [part for name in names for part in (path / name / SUITE, path / f"{name}.jsonl") if part.exists()]


def read_given_cases(path: Path, pin: bool = False) -> list[GivenCase]:
    """The cases of a cases file, or of an earlier suite, whose tests are inherited. With `pin`, none needs a gain."""
    if not path.is_dir():
        reason: KeepReason = "pinned" if pin else "coverage"
        return [(replace(case, origin=case.origin or "given"), reason) for case in read_cases(path)]
    suite = read_suite(path)
    tests: list[GivenCase] = [
        (test.case, "challenge" if test.reason == "challenge" else "inherited") for test in suite.tests
    ]
    return [*tests, *((case, "inherited") for case in suite.retired)]
