"""Suites: selecting their tests, and writing, reading, replaying and comparing them."""
