"""What `fuzzgen doctor` found."""

from dataclasses import asdict, dataclass
from typing import Literal

from fuzzgen.harness import Json
from fuzzgen.proposers.agent.model import Usage

# Only "failed" makes the command fail. "warning" is for a part that is optional, or that works with a limit.
CheckStatus = Literal["ok", "warning", "failed", "skipped"]


@dataclass(frozen=True)
class Check:
    name: str
    status: CheckStatus
    detail: str  # what works, or else what went wrong and how to fix it


@dataclass(frozen=True)
class ModelCost:
    usage: Usage
    priced: bool  # whether the dollars are known
    estimated: bool  # whether a call that reported no usage is counted at its worst case


@dataclass(frozen=True)
class DoctorResult:
    checks: tuple[Check, ...]
    cost: ModelCost | None  # None if no model was reached

    @property
    def failed(self) -> list[str]:
        return [check.name for check in self.checks if check.status == "failed"]

    def as_json(self) -> Json:
        cost = self.cost or ModelCost(Usage(), priced=True, estimated=False)
        return {
            "ok": not self.failed,
            "checks": [asdict(check) for check in self.checks],
            "input_tokens": cost.usage.input_tokens,
            "output_tokens": cost.usage.output_tokens,
            "cost": cost.usage.dollars if cost.priced else None,
            "estimated": cost.estimated,
        }
