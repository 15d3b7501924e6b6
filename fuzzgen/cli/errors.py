"""Reports a command's error as a message and an exit status, without a traceback."""

import errno
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from fuzzgen.errors import FuzzgenError


def print_error(message: str) -> None:
    from fuzzgen.harness import printable

    print("fuzzgen:", printable(message, keep="\n\t"), file=sys.stderr)


@contextmanager
def exit_on_error() -> Iterator[None]:
    try:
        yield
    except FuzzgenError as error:
        print_error(str(error))
        sys.exit(error.exit_status)
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        print_error(
            str(error) + (". Free some space on the disk and run again: every kept case is safe" if full else "")
        )
        sys.exit(1)
