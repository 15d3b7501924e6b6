"""A task's run from start to finish: its budgets, its loop, and resuming it."""
