"""The runner of exported tests. It wraps a suite's harness, and compares digests in place of expectations.

Every test archive carries a copy, so this package uses only the standard library of Python 3.10.
"""

VERSION = 1  # of the archive's layout and of the digest. It is independent of the suite's format.
WORKSPACE = "/workspace"  # where ProgramBench's harness puts the submission and the tests
