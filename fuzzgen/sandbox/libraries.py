"""Mounts some of fuzzgen's own installed Python libraries in a sandbox."""

from collections.abc import Iterator
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path

from fuzzgen.sandbox.spec import Mount

LIBRARIES = "/opt/libraries"


def library_mounts(*distributions: str) -> Iterator[Mount]:
    """Yields mounts for the distributions, below LIBRARIES.

    Any that is not installed is skipped, because a library's dependencies vary.
    """
    for name in distributions:
        try:
            installed = distribution(name)
        except PackageNotFoundError:
            continue
        for top in sorted({file.parts[0] for file in installed.files or ()} - {"..", "__pycache__"}):
            yield Mount(Path(str(installed.locate_file(top))), f"{LIBRARIES}/{top}")
