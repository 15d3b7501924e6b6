"""A task's headline figures, which are all that the index needs of it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ValidationError

from fuzzgen.build.cache import digest
from fuzzgen.corpus.history import Moment, read_history
from fuzzgen.engine import FINDINGS, Gate
from fuzzgen.engine.upkeep import SUITE_NOTE
from fuzzgen.errors import InputError
from fuzzgen.records import Json
from fuzzgen.suite.folder import Suite
from fuzzgen.toolchains.coverage import Share

REPORT, SUMMARY = "report", "summary.json"
SCORE_NOTE = "score"  # the last mutation result, under a hash of the suite that it is of


class Summary(BaseModel):
    task: str
    language: str
    tests: int
    tool: str
    lines: Share
    branches: Share | None
    functions: Share | None
    statements: Share | None
    mutants: Share | None  # those killed
    findings: int
    seconds: float
    tokens: int
    cost: float | None  # None where the model's price is unknown

    @classmethod
    def of(cls, gate: Gate, suite: Suite) -> Self:
        score, last = recall_score(gate), (read_history(gate.corpus) or [Moment(0, 0, 0, {})])[-1]
        return cls(
            task=suite.manifest["task"],
            language=suite.manifest["language"],
            tests=len(suite.tests),
            **suite.manifest["coverage"],
            mutants=Share(score["killed"], score["killed"] + score["survived"]) if score else None,
            findings=sum(row.reason in FINDINGS for row in gate.corpus.rejected()),
            seconds=last.seconds,
            tokens=last.tokens,
            cost=None if last.tokens and not last.dollars else last.dollars,
        )

    @property
    def shares(self) -> dict[str, Share]:
        """Those that were measured, by a name for people."""
        names = {"Lines": self.lines, "Branches": self.branches, "Statements": self.statements}
        names |= {"Functions": self.functions, "Mutants killed": self.mutants}
        return {name: share for name, share in names.items() if share and share.total}

    def save(self, report: Path) -> None:
        (report / SUMMARY).write_text(self.model_dump_json(indent=1) + "\n", encoding="utf-8")

    @classmethod
    def load(cls, report: Path) -> Self:
        try:
            return cls.model_validate_json((report / SUMMARY).read_bytes())
        except ValidationError as error:
            raise InputError(f"{report / SUMMARY} is damaged: `fuzzgen report TASK` writes it again") from error


def read_summaries(out: Path) -> dict[Path, Summary]:
    """Of all tasks below `out`, by the folder of each one's report."""
    return {path.parent: Summary.load(path.parent) for path in sorted(out.glob(f"*/{REPORT}/{SUMMARY}"))}


def remember_score(gate: Gate, score: Mapping[str, Json]) -> None:
    gate.corpus.set_note(SCORE_NOTE, {_suite_key(gate): score})


def recall_score(gate: Gate) -> Json:
    """None unless it is of the suite as it now stands."""
    return gate.corpus.note(SCORE_NOTE, {}).get(_suite_key(gate))


def _suite_key(gate: Gate) -> str:
    return digest(gate.subject.key, sorted(gate.corpus.note(SUITE_NOTE, ())))
