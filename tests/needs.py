"""What a test does about a tool that this machine lacks."""

import os

import pytest


def need(available: bool, what: str) -> None:
    """Skip the test unless `what` is available. In CI, where a skip would go unseen, fail it."""
    if available:
        return
    if os.environ.get("CI") == "true":
        pytest.fail(f"needs {what}, which CI must provide", pytrace=False)
    pytest.skip(f"needs {what}")
