"""Keeps a batch within its limit on total spend."""

from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from fuzzgen.corpus.salvage import open_verified
from fuzzgen.errors import FuzzgenError
from fuzzgen.fuzzer.budget import SPENT
from fuzzgen.fuzzer.repair import CORPUS
from fuzzgen.fuzzer.settings import Settings


class CostAllocator:
    """Divides the total budget among the tasks.

    A task gets an equal share of what is left when it starts, and returns the unused part when it ends. So tasks need
    not coordinate before each call. Not thread-safe.
    """

    def __init__(self, names: Iterable[str], settings: Settings) -> None:
        self._settings = settings
        self._waiting = set(names)
        include_earlier_runs = settings.total_cost is not None and not settings.fresh
        self._allocated = {name: _spent(settings.out / name) if include_earlier_runs else 0.0 for name in self._waiting}

    def grant(self, name: str) -> float | None:
        """Returns the limit on a task's spend, summed over all its runs. Repeated calls return the same limit."""
        if self._settings.total_cost is None:
            return None
        if name in self._waiting:
            share = max(self._settings.total_cost - sum(self._allocated.values()), 0) / len(self._waiting)
            self._allocated[name] += min(share, max(self._settings.cost - self._allocated[name], 0))
            self._waiting.remove(name)
        return self._allocated[name]

    def settle(self, name: str) -> None:
        """Replaces the task's grant with what it actually spent, which frees the rest for other tasks."""
        self._waiting.discard(name)
        if self._settings.total_cost is not None:
            self._allocated[name] = _spent(self._settings.out / name, if_unknown=self._allocated[name])


def _spent(folder: Path, if_unknown: float = 0.0) -> float:
    if not (folder / CORPUS).exists():
        return 0.0
    try:
        with closing(open_verified(folder / CORPUS)) as corpus:
            return corpus.metadata.get(SPENT).dollars
    except FuzzgenError:  # the task's own run will say what is wrong with its corpus
        return if_unknown
