"""A task's summary statistics, which are all that the index page needs."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ValidationError

from fuzzgen.build.cache import digest
from fuzzgen.corpus import MetadataKey
from fuzzgen.corpus.history import HISTORY, Moment
from fuzzgen.coverage.model import Share, left_out_lines
from fuzzgen.errors import InputError
from fuzzgen.harness import Json
from fuzzgen.suite.folder import SUITE, Suite, read_suite
from fuzzgen.suite.freeze import SUITE_IDS, frozen_health
from fuzzgen.suite.health import Health
from fuzzgen.triage import FINDINGS
from fuzzgen.view import TaskView

REPORT = "report"
SUMMARY = "summary.json"
# The last `MutationResult.as_json`, under a hash of the suite that was scored.
SCORE = MetadataKey[dict[str, Mapping[str, Json]]]("score", dict[str, Mapping[str, Json]], "{}")
# The last `ChallengeResult.as_json`, under the key of the target.
CHALLENGE = MetadataKey[dict[str, Mapping[str, Json]]]("challenge", dict[str, Mapping[str, Json]], "{}")


class Summary(BaseModel):
    task: str
    language: str
    tests: int
    tool: str
    lines: Share
    branches: Share | None
    functions: Share | None
    statements: Share | None
    mutants: Share | None  # the mutants that were killed
    findings: int
    seconds: float
    tokens: int
    cost: float | None  # None where the model's price is unknown
    health: Health | None = None  # None only if an earlier release wrote the summary, and its suite is gone
    left_out: dict[str, int] = {}  # lines that are in no figure, by file

    @classmethod
    def of(cls, view: TaskView, suite: Suite) -> Self:
        score = load_score(view)
        last = (view.corpus.metadata.get(HISTORY) or [Moment(0, 0, 0, {})])[-1]
        return cls(
            task=suite.manifest["task"],
            language=suite.manifest["language"],
            tests=len(suite.tests),
            **suite.manifest["coverage"],
            mutants=Share(score["killed"], score["killed"] + score["survived"]) if score else None,
            findings=sum(row.reason in FINDINGS for row in view.corpus.refusals()),
            seconds=last.seconds,
            tokens=last.tokens,
            cost=None if last.tokens and not last.dollars else last.dollars,
            health=frozen_health(suite),
            left_out=left_out_lines(view.target.build.points),
        )

    @property
    def shares(self) -> dict[str, Share]:
        """The shares that were measured, by display name."""
        names = {"Lines": self.lines, "Branches": self.branches, "Statements": self.statements}
        names |= {"Functions": self.functions, "Mutants killed": self.mutants}
        return {name: share for name, share in names.items() if share and share.total}

    def save(self, report: Path) -> None:
        (report / SUMMARY).write_text(self.model_dump_json(indent=1) + "\n", encoding="utf-8")

    @classmethod
    def load(cls, report: Path) -> Self:
        try:
            summary = cls.model_validate_json((report / SUMMARY).read_bytes())
        except ValidationError as error:
            raise InputError(f"{report / SUMMARY} is damaged: `fuzzgen report TASK` writes it again") from error
        if summary.health is None:
            with suppress(InputError):
                summary.health = frozen_health(read_suite(report.parent / SUITE))
        return summary


def read_summaries(out: Path) -> dict[Path, Summary]:
    """Returns the summaries of all tasks below `out`, by report folder."""
    return {path.parent: Summary.load(path.parent) for path in sorted(out.glob(f"*/{REPORT}/{SUMMARY}"))}


def save_score(view: TaskView, score: Mapping[str, Json]) -> None:
    view.corpus.metadata.set(SCORE, {_suite_key(view): score})


def load_score(view: TaskView) -> Json:
    """Returns the stored mutation score, or None if the current suite has not been scored."""
    return view.corpus.metadata.get(SCORE).get(_suite_key(view))


def save_challenge(view: TaskView, result: Mapping[str, Json]) -> None:
    view.corpus.metadata.set(CHALLENGE, {view.target.key: result})


def load_challenge(view: TaskView) -> Json:
    """Returns the result of the last challenge, or None if there has been none since the task changed."""
    return view.corpus.metadata.get(CHALLENGE).get(view.target.key)


def _suite_key(view: TaskView) -> str:
    return digest(view.target.key, sorted(view.corpus.metadata.get(SUITE_IDS)))
