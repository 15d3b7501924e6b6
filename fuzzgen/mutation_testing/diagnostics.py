"""Reads the places of errors from the output of gcc, clang, rustc and go."""

import re
from collections.abc import Iterator

_PLACE = re.compile(r"(?:^|--> )([^\s:][^:]*):(\d+):\d+")
_SEVERITY = re.compile(r"(?:^|: )(?:fatal )?(error|warning)(?:\[\w+\])?:")
_COLOUR = re.compile(r"\x1b\[[\d;]*[mK]")


def error_places(log: bytes, language: str) -> Iterator[tuple[str, int]]:
    """Yields each error's file, as the compiler names it, and its line. For one in a macro, its use is yielded too."""
    in_error = language == "go"  # which has no warnings
    for line in _COLOUR.sub("", log.decode(errors="replace")).splitlines():
        severity = _SEVERITY.search(line)
        if severity:
            in_error = severity[1] == "error"
        elif language == "rust" and line.startswith(("note", "help")):
            in_error = False
        is_remark = ": note:" in line and "in expansion of macro" not in line
        place = _PLACE.search(line)
        if place and in_error and not is_remark:
            yield place[1], int(place[2])
