"""The most rewarding code that no kept case reaches, for a person or an agent."""

from fuzzgen.gaps.gap import Gap, SourceLine
from fuzzgen.gaps.ranking import find_gaps
from fuzzgen.gaps.rendering import render_gaps

__all__ = ["Gap", "SourceLine", "find_gaps", "render_gaps"]
