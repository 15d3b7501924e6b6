"""Well-formed inputs in the formats that command-line tools commonly read.

Text samples are in the TOML files of this package, one file for each family. The others are generated.
"""

import tomllib
from functools import cache
from importlib.resources import files

from fuzzgen.proposers.search.stock.archives import archive_formats
from fuzzgen.proposers.search.stock.binary import binary_formats
from fuzzgen.proposers.search.stock.genomics import genomics_formats
from fuzzgen.proposers.search.stock.images import image_formats
from fuzzgen.proposers.search.stock.model import Format, Sample, make_format

__all__ = ["Format", "Sample", "formats"]

FAMILIES = ("text", "data", "markup", "compiled", "scripts")


@cache
def formats() -> tuple[Format, ...]:
    """Returns every format. The order and the bytes are the same on every run with the same libraries."""
    written = [entry for family in FAMILIES for entry in _read_family(family)]
    typical = {entry.name: entry.samples[0].data for entry in written}
    return (
        *written,
        *genomics_formats(),
        *image_formats(),
        *archive_formats(typical["plain text"], typical["CSV"]),
        *binary_formats(typical["SQL"].decode()),
    )


def _read_family(family: str) -> list[Format]:
    tables = tomllib.loads(files(__name__).joinpath(f"{family}.toml").read_text(encoding="utf-8"))
    return [make_format(name, table["suffixes"], table["keywords"], table["samples"]) for name, table in tables.items()]
