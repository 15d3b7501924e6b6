"""Merges ranked groups, so that each gets its first try before any gets a second."""

from collections.abc import Iterable, Iterator
from itertools import chain, zip_longest
from typing import TypeVar

T = TypeVar("T")


def interleave(*groups: Iterable[T]) -> Iterator[T]:
    """Yields the first item of each group, then the second, and so on. Empty items are left out."""
    return filter(None, chain.from_iterable(zip_longest(*groups)))
