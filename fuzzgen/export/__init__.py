"""A task as ProgramBench's harness wants it."""
