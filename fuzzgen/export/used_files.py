"""Prints, as JSON, the system's files that a binary links and that a traced build used.

This file is only ever run in the sandbox, on Python 3.10 or later.

usage: python -c THIS_FILE BINARY TRACE [PATH...]

TRACE is what `strace -y` wrote of successful calls, and need not exist. Each PATH is one that tests rely on.
"""

import contextlib
import json
import os
import re
import subprocess
import sys
from collections.abc import Iterable, Iterator

_SYSTEM = re.compile(r"/(usr|lib\w*|s?bin|opt)/")
_CALL = re.compile(r'(execve|open|openat)\([^"]*"([^"]*)".* = \d+(?:<(.*)>)?$')
_INTERPRETER = re.compile(rb"#!\s*(/\S+)")


def linked(binary: str) -> list[str]:
    listing = subprocess.run(["ldd", binary], capture_output=True, check=False).stdout
    return re.findall(r"=> (/\S+)", os.fsdecode(listing))


def traced(trace: str) -> set[str]:
    """Returns the files that were opened or executed, and the interpreters of the scripts among the latter."""
    paths = set()
    executed = set()
    with contextlib.suppress(FileNotFoundError), open(trace, errors="replace") as lines:
        for call in filter(None, map(_CALL.search, lines)):
            paths |= {call[2], call[3] or ""}
            if call[1] == "execve":
                executed.add(os.path.basename(call[2]))
    files = {path for path in paths if path.startswith("/") and os.path.isfile(path)}
    return files | set(interpreters(path for path in files if os.path.basename(path) in executed))


def interpreters(programs: Iterable[str]) -> Iterator[str]:
    """The kernel opens a script's interpreter itself, so a trace does not show it."""
    for program in programs:
        with contextlib.suppress(OSError), open(program, "rb") as file:
            if found := _INTERPRETER.match(file.read(256)):
                yield os.fsdecode(found[1])


def with_targets(paths: Iterable[str]) -> list[str]:
    """Returns the paths, and their symlinks' targets.

    Both count, as a link and its target are often in different packages: libz.so and libz.so.1, say.
    """
    found = set()
    for path in paths:
        folder, name = os.path.split(path)
        found |= {os.path.join(os.path.realpath(folder), name), os.path.realpath(path)}
    return sorted(found)


def main(binary: str, trace: str, *needed: str) -> None:
    run = list(filter(_SYSTEM.match, with_targets(linked(binary))))
    build = list(filter(_SYSTEM.match, with_targets(traced(trace))))
    tests = with_targets([*needed, *interpreters(path for path in needed if os.access(path, os.X_OK))])
    print(json.dumps({"run": run, "build": build, "tests": tests}))


if __name__ == "__main__":
    main(*sys.argv[1:])
