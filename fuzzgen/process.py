"""Settings for the processes that are fuzzgen's own. A program that imports fuzzgen keeps its own."""

import atexit
import gc
import os


def tune() -> None:
    """Call this before numpy is imported."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # numpy's threads would only compete with the jobs
    gc.set_threshold(50_000)  # by default, a fifth of the time that imports take is spent looking for garbage
    atexit.register(gc.freeze)
