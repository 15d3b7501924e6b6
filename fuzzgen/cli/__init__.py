"""The command line: parsing and wiring only."""

import os
import signal

from fuzzgen.cli.commands import app
from fuzzgen.cli.failure import explained


def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # numpy's threads would only compete with the jobs
    for number in (signal.SIGINT, signal.SIGTERM):  # a scheduler's SIGTERM freezes what there is, like Ctrl-C
        signal.signal(number, signal.default_int_handler)
    with explained():
        app(prog_name="fuzzgen")
