"""Where a task starts from: a task file that is written for a source, and proved by building it."""
