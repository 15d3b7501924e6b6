"""Coverage-guided behavioural test suites for command-line programs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fuzzgen.campaign.mutating import mutate
    from fuzzgen.campaign.progress import Status, Watcher
    from fuzzgen.campaign.result import RunResult
    from fuzzgen.campaign.start import run
    from fuzzgen.corpus.history import Moment
    from fuzzgen.errors import FuzzgenError, InputError
    from fuzzgen.mutation.score import MutationResult, Score, Survivor
    from fuzzgen.suite.behaviours import FailureGroup
    from fuzzgen.suite.check import check
    from fuzzgen.suite.grade import Grade, TestResult
    from fuzzgen.toolchains.coverage import Share

__all__ = [
    "FailureGroup",
    "FuzzgenError",
    "Grade",
    "InputError",
    "Moment",
    "MutationResult",
    "RunResult",
    "Score",
    "Share",
    "Status",
    "Survivor",
    "TestResult",
    "Watcher",
    "check",
    "mutate",
    "run",
]

_MODULES = {
    "campaign.mutating": ("mutate",),
    "campaign.progress": ("Status", "Watcher"),
    "campaign.result": ("RunResult",),
    "campaign.start": ("run",),
    "corpus.history": ("Moment",),
    "errors": ("FuzzgenError", "InputError"),
    "mutation.score": ("MutationResult", "Score", "Survivor"),
    "suite.behaviours": ("FailureGroup",),
    "suite.check": ("check",),
    "suite.grade": ("Grade", "TestResult"),
    "toolchains.coverage": ("Share",),
}


def __getattr__(name: str) -> Any:
    """Imports on first use, so that `fuzzgen --help` loads nothing heavy."""
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"fuzzgen.{module}"), name)
    raise AttributeError(f"module 'fuzzgen' has no attribute {name!r}")
