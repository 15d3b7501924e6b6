"""Whether a suite would catch a wrong program: mutants of the source, a score, and tests for the survivors."""
