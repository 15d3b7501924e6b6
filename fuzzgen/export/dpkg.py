"""Asks a sandbox's Debian package database which packages hold a file, and which others a package brings with it."""

import re
from collections.abc import Collection, Iterable
from functools import cached_property
from pathlib import Path

from fuzzgen.sandbox import Command, Worker

DATABASE = Path("/var/lib/dpkg")
PATHS_PER_QUERY = 4000  # keeps a command line well below the kernel's limit
_NAME = r"[a-z0-9][a-z0-9.+-]+"
_SOLE_OWNER = re.compile(rf"^({_NAME})(?::[\w-]+)?: (/.*)$", re.MULTILINE)
_SOLE_DEPENDENCY = re.compile(rf"(?:^|,)\s*({_NAME})[^,|]*(?=,|$)")


class PackageDatabase:
    """It is empty on a system without dpkg. On the host, the worker must mount DATABASE."""

    def __init__(self, worker: Worker) -> None:
        self._worker = worker

    def owners(self, paths: Iterable[str]) -> dict[str, str]:
        """Returns the package of each path that exactly one package holds."""
        spellings = {path: path for path in paths}
        # /bin and /lib are links into /usr, and dpkg knows a file only by the path that its package gave.
        spellings = {path.removeprefix("/usr"): path for path in spellings} | spellings
        names = sorted(spellings)
        found: dict[str, str] = {}
        for start in range(0, len(names), PATHS_PER_QUERY):
            listing = self._query("--search", "--", *names[start : start + PATHS_PER_QUERY])
            found |= {spellings[path]: name for name, path in _SOLE_OWNER.findall(listing) if path in spellings}
        return found

    @property
    def essential(self) -> set[str]:
        """The packages that every installation has."""
        return {name for name, essential, _ in self._rows if essential == "yes"}

    def with_dependencies(self, packages: Iterable[str]) -> set[str]:
        """Returns the packages and all that installing them is sure to install. A choice of packages is not sure."""
        found = set[str]()
        pending = list(packages)
        while pending:
            name = pending.pop()
            if name not in found:
                found.add(name)
                pending += self._dependencies.get(name, ())
        return found

    def without_implied(self, packages: Collection[str]) -> set[str]:
        """Leaves out each package that another of the result depends on."""
        kept = set(packages)
        for name in sorted(packages):
            if name in self.with_dependencies(kept - {name}):
                kept.remove(name)
        return kept

    @cached_property
    def _dependencies(self) -> dict[str, list[str]]:
        return {name: _SOLE_DEPENDENCY.findall(relations) for name, _, relations in self._rows}

    @cached_property
    def _rows(self) -> list[list[str]]:
        listing = self._query("--show", "--showformat=${Package}\t${Essential}\t${Pre-Depends},${Depends}\n")
        return [row.split("\t") for row in listing.splitlines()]

    def _query(self, *arguments: str) -> str:
        return self._worker.run(Command(["dpkg-query", *arguments])).stdout.decode(errors="replace")
