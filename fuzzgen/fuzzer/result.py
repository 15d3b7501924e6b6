"""The result of a run, and the part of it that is stored for the next run."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path

from fuzzgen.corpus import Metadata, MetadataKey
from fuzzgen.corpus.blocked import RefusalCause
from fuzzgen.corpus.history import Moment
from fuzzgen.coverage.model import Share
from fuzzgen.fuzzer.budget import StopReason
from fuzzgen.harness import Json


@dataclass(frozen=True)
class RunSummary:
    """Why exploring stopped, and which seed and model it used."""

    stop_reason: str = "frozen"
    seed: int = 0
    model: str | None = None
    model_stop_reason: str | None = None
    priced: bool = True  # whether the model's price is known
    model_stop_detail: str | None = None  # what came back from the model, if that made the agent finish

    @property
    def was_cut_short(self) -> bool:
        """Whether the user or the model's provider ended it, so that the same command should go on."""
        return self.stop_reason == StopReason.INTERRUPTED or (self.model_stop_reason or "").startswith("provider-")


@dataclass(frozen=True)
class LastRun:
    """The field names are part of the corpus format."""

    asked: dict[str, Json]  # the run's `Settings.limits`
    ending: RunSummary


LAST_RUN = MetadataKey[LastRun | None]("finished", LastRun | None)


def last_summary(metadata: Metadata) -> RunSummary:
    last_run = metadata.get(LAST_RUN)
    return last_run.ending if last_run else RunSummary()


@dataclass(frozen=True)
class RunResult:
    """Coverage is the official tool's, from replaying the suite. What was spent adds up over the task's runs."""

    task: str
    suite: Path
    tests: int
    lines: Share
    branches: Share | None
    functions: Share | None
    statements: Share | None
    executions: int  # cases tried while exploring
    stop_reason: str
    seconds: float  # of exploring
    freezing_seconds: float
    origins: Mapping[str, int]  # tests, by who proposed them
    refusals: Mapping[str, int]  # those stored in refusals.jsonl, by reason
    findings: Mapping[str, int]  # those stored in findings.jsonl, by kind
    gold: Path
    sandbox: str
    model: str | None
    model_stop_reason: str | None
    input_tokens: int
    output_tokens: int
    cost: float | None  # in dollars; None where the model's price is unknown
    report: Path
    history: tuple[Moment, ...]
    health: Mapping[str, Json] = field(default_factory=dict)  # as in the manifest
    passed_over: int = 0  # cases of --corpus that were not kept, as they gained nothing
    refusal_causes: tuple[RefusalCause, ...] = ()  # of all refusals and findings, stored or not
    left_out: Mapping[str, int] = field(default_factory=dict)  # lines that are in no figure, by file
    model_stop_detail: str | None = None  # what came back from the model, if that made the agent finish

    def as_json(self) -> dict[str, Json]:
        """Leaves out the history, which is long."""
        paths = {key: str(getattr(self, key)) for key in ("suite", "gold", "report")}
        return {key: value for key, value in asdict(self).items() if key != "history"} | paths
