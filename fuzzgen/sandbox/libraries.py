"""Lends a room some of the Python libraries that fuzzgen is installed with."""

from collections.abc import Iterator
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path

from fuzzgen.sandbox.spec import Mount

LIBRARIES = "/opt/libraries"


def lend(*distributions: str) -> Iterator[Mount]:
    """Shows them below LIBRARIES. One that is not installed is passed over, as what a library needs varies."""
    for name in distributions:
        try:
            installed = distribution(name)
        except PackageNotFoundError:
            continue
        for top in sorted({file.parts[0] for file in installed.files or ()} - {"..", "__pycache__"}):
            yield Mount(Path(str(installed.locate_file(top))), f"{LIBRARIES}/{top}")
