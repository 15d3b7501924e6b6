"""The cases that a task has kept, and the choice of those that make its suite."""

from fuzzgen.corpus.distil import distil
from fuzzgen.corpus.store import Corpus, Kept, Reason, Rejected, Retired

__all__ = ["Corpus", "Kept", "Reason", "Rejected", "Retired", "distil"]
