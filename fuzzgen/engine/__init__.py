"""The gate: runs a case, judges its novelty, triages it, shrinks it and stores it."""

from fuzzgen.engine.gate import Gate
from fuzzgen.engine.subject import Subject
from fuzzgen.engine.verdict import FINDINGS, Refusal, Verdict, Why

__all__ = ["FINDINGS", "Gate", "Refusal", "Subject", "Verdict", "Why"]
