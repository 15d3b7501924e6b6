"""`fuzzgen init`, which writes a task file for a source and verifies it by building it."""
