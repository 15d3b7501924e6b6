"""Differential fuzzing: finds the cases on which a rewrite differs from the gold binary, and adds tests for them."""
