"""The types that describe the stock."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Sample:
    """One well-formed input."""

    name: str  # a short noun phrase for a test's name, unique in its format
    data: bytes


@dataclass(frozen=True)
class Format:
    """A file format and its samples."""

    name: str
    suffixes: tuple[bytes, ...]  # the usual one first
    keywords: tuple[str, ...]  # lower-case words by which a manual names this format
    samples: tuple[Sample, ...]  # the first is the typical, rich one


def make_format(name: str, suffixes: str, keywords: list[str], samples: dict[str, str | bytes]) -> Format:
    """Builds a format from space-separated suffixes and samples by name. Text is encoded as UTF-8."""
    return Format(
        name,
        tuple(suffixes.encode().split()),
        tuple(keywords),
        tuple(Sample(title, data.encode() if isinstance(data, str) else data) for title, data in samples.items()),
    )
