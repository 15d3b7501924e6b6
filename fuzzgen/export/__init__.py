"""Exports a task in the format of ProgramBench's harness."""
