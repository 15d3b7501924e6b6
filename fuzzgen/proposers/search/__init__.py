"""Search that needs no model: it learns a program's interface, and mutates the cases that were kept."""

from fuzzgen.proposers.search.proposer import Search

__all__ = ["Search"]
