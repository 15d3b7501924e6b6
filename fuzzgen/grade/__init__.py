"""Grades programs and submissions against suites."""
