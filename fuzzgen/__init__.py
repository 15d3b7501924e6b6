"""Coverage-guided behavioural test suites for command-line programs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fuzzgen.api import run
    from fuzzgen.corpus.history import Moment
    from fuzzgen.coverage.model import Share
    from fuzzgen.differential.campaign import challenge
    from fuzzgen.differential.result import ChallengeResult, Difference, RewriteResult, TestOutcomes
    from fuzzgen.errors import FuzzgenError, InputError
    from fuzzgen.fuzzer.progress import Status, Watcher
    from fuzzgen.fuzzer.result import RunResult
    from fuzzgen.grade.behaviours import FailureGroup
    from fuzzgen.grade.check import check
    from fuzzgen.grade.result import Grade, TestResult
    from fuzzgen.mutation_testing.campaign import mutate
    from fuzzgen.mutation_testing.score import MutationResult, Score, Survivor

__all__ = [
    "ChallengeResult",
    "Difference",
    "FailureGroup",
    "FuzzgenError",
    "Grade",
    "InputError",
    "Moment",
    "MutationResult",
    "RewriteResult",
    "RunResult",
    "Score",
    "Share",
    "Status",
    "Survivor",
    "TestOutcomes",
    "TestResult",
    "Watcher",
    "challenge",
    "check",
    "mutate",
    "run",
]

_MODULES = {
    "mutation_testing.campaign": ("mutate",),
    "fuzzer.progress": ("Status", "Watcher"),
    "fuzzer.result": ("RunResult",),
    "api": ("run",),
    "differential.campaign": ("challenge",),
    "differential.result": ("ChallengeResult", "Difference", "RewriteResult", "TestOutcomes"),
    "corpus.history": ("Moment",),
    "errors": ("FuzzgenError", "InputError"),
    "mutation_testing.score": ("MutationResult", "Score", "Survivor"),
    "grade.behaviours": ("FailureGroup",),
    "grade.check": ("check",),
    "grade.result": ("Grade", "TestResult"),
    "coverage.model": ("Share",),
}


def __getattr__(name: str) -> Any:
    """Imports on first use, so that `fuzzgen --help` loads nothing heavy."""
    if name == "__version__":  # where older releases of Dask look for it
        return import_module("importlib.metadata").version("fuzzgen")
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"fuzzgen.{module}"), name)
    raise AttributeError(f"module 'fuzzgen' has no attribute {name!r}")
