"""Decides whether a case is a fair test, and minimizes it."""

from fuzzgen.triage.refusal import FINDINGS, Refusal, RefusalReason

__all__ = ["FINDINGS", "Refusal", "RefusalReason"]
