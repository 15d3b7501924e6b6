"""Checks that this machine, and a model, can do what a run needs."""
