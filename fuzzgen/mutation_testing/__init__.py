"""Mutation testing: mutates the source, scores a suite by the mutants it kills, and adds tests for the survivors."""
