"""The sweep: runs each command's interface over its bases, to make tests that a wrong rewrite fails.

It covers every option, spelling and value, each class of input, each option on those inputs, and pairs of options.
"""

from fuzzgen.proposers.search.sweep.driver import RUNS_PER_TEST, Sweep

__all__ = ["RUNS_PER_TEST", "Sweep"]
