"""How a command ends when something goes wrong: with a sentence, not a traceback."""

import errno
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from fuzzgen.errors import FuzzgenError


def complain(message: str) -> None:
    from fuzzgen.harness import printable

    print("fuzzgen:", printable(message, keep="\n\t"), file=sys.stderr)


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except FuzzgenError as error:
        complain(str(error))
        sys.exit(error.exit_status)
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        complain(str(error) + (". Free some space on the disk and run again: every kept case is safe" if full else ""))
        sys.exit(1)
