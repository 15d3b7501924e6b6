"""Settings for the processes that are fuzzgen's own. A program that imports fuzzgen keeps its own."""

import atexit
import gc
import logging
import os
import sys


def tune() -> None:
    """Call this before numpy is imported."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # numpy's threads would only compete with the jobs
    gc.set_threshold(50_000)  # by default, a fifth of the time that imports take is spent looking for garbage
    atexit.register(gc.freeze)


def enable_verbose_logging() -> None:
    """Sends everything that the `fuzzgen` logger receives to stderr."""
    log_to(_StderrHandler(), "%(relativeCreated)7.0f ms  %(message)s")


def log_to(handler: logging.Handler, format: str = "%(message)s") -> None:
    handler.setFormatter(logging.Formatter(format))
    logger = logging.getLogger("fuzzgen")
    logger.addHandler(handler)
    logger.setLevel(logging.DEBUG)


class _StderrHandler(logging.Handler):
    """Looks `sys.stderr` up for each record, as the live progress table replaces it while it is shown."""

    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr)
