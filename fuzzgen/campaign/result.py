"""What a run comes to."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

from fuzzgen.corpus.history import Moment
from fuzzgen.records import Json
from fuzzgen.toolchains.coverage import Share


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

    def as_json(self) -> dict[str, Json]:
        """Without the history, which is long."""
        paths = {key: str(getattr(self, key)) for key in ("suite", "gold", "report")}
        return {key: value for key, value in asdict(self).items() if key != "history"} | paths
