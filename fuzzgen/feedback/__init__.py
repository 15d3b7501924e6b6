"""Turns an execution into features, and tracks which features the corpus has. A case is kept for a new feature."""

from fuzzgen.feedback.coverage_map import CoverageMap
from fuzzgen.feedback.features import CoverageFeedback, Features, Feedback, to_bitmap, to_features

__all__ = ["CoverageFeedback", "CoverageMap", "Features", "Feedback", "to_bitmap", "to_features"]
