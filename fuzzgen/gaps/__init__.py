"""Finds and ranks gaps, the code that no kept case reaches, for a person or an agent to target."""

from fuzzgen.gaps.finder import GapFinder
from fuzzgen.gaps.gap import Gap, SourceLine
from fuzzgen.gaps.rendering import render_gap, render_gaps

__all__ = ["Gap", "GapFinder", "SourceLine", "render_gap", "render_gaps"]
