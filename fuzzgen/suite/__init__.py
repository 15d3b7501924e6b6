"""Suites: freezing one from the corpus, and checking a program against one."""
