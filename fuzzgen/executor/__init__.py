"""Runs cases on the target's binaries, and reports what they did. It judges nothing."""

from fuzzgen.executor.execution import Execution, Executor

__all__ = ["Execution", "Executor"]
