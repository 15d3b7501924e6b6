"""The command line. This package only parses arguments, calls the library and prints results."""

import signal

from fuzzgen.cli.commands import app
from fuzzgen.cli.errors import exit_on_error
from fuzzgen.process import tune


def main() -> None:
    tune()
    for number in (signal.SIGINT, signal.SIGTERM):  # a scheduler's SIGTERM freezes the suite, like Ctrl-C
        signal.signal(number, signal.default_int_handler)
    with exit_on_error():
        app(prog_name="fuzzgen")
