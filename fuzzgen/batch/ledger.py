"""Keeps a batch within its limit on total spend."""

from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from fuzzgen.corpus import CorpusStore
from fuzzgen.errors import FuzzgenError
from fuzzgen.fuzzer.budget import SPENT
from fuzzgen.fuzzer.settings import Settings
from fuzzgen.fuzzer.workspace import CORPUS


class Ledger:
    """A task that begins is granted an even share of what is left, and gives back what it has not used when it ends.

    So tasks need not ask one another before each call. Not thread-safe.
    """

    def __init__(self, names: Iterable[str], settings: Settings) -> None:
        self._settings, self._waiting = settings, set(names)
        counts_earlier = settings.total_cost is not None and not settings.fresh
        self._claims = {name: _spent(settings.out / name) if counts_earlier else 0.0 for name in self._waiting}

    def grant(self, name: str) -> float | None:
        """The most that a task may have spent by its end, over all its runs. Asking again changes nothing."""
        if self._settings.total_cost is None:
            return None
        if name in self._waiting:
            share = max(self._settings.total_cost - sum(self._claims.values()), 0) / len(self._waiting)
            self._claims[name] += min(share, max(self._settings.cost - self._claims[name], 0))
            self._waiting.remove(name)
        return self._claims[name]

    def settle(self, name: str) -> None:
        self._waiting.discard(name)
        if self._settings.total_cost is not None:
            self._claims[name] = _spent(self._settings.out / name, if_unknown=self._claims[name])


def _spent(folder: Path, if_unknown: float = 0.0) -> float:
    if not (folder / CORPUS).exists():
        return 0.0
    try:
        with closing(CorpusStore(folder / CORPUS)) as corpus:
            return corpus.metadata.get(SPENT).dollars
    except FuzzgenError:  # the task's own run will say what is wrong with its corpus
        return if_unknown
