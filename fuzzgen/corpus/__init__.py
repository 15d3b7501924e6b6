"""The cases that a task has kept. Search mutates them, and a selection of them becomes the suite."""

from fuzzgen.corpus.corpus import Corpus, CorpusView
from fuzzgen.corpus.entries import CorpusEntry, KeepReason, RefusedCase, RetiredCase, StaleCase
from fuzzgen.corpus.metadata import Metadata, MetadataKey
from fuzzgen.corpus.store import CorpusStore

__all__ = [
    "Corpus",
    "CorpusEntry",
    "CorpusStore",
    "CorpusView",
    "KeepReason",
    "Metadata",
    "MetadataKey",
    "RefusedCase",
    "RetiredCase",
    "StaleCase",
]
