"""Turns the host paths behind refusals into entries for a task's `program.reads`."""

import os
import posixpath
import re
import stat
from collections.abc import Iterable, Sequence
from pathlib import Path

import tomli_w

# Matches the entry at the start of a path that a package would install: one program, or one package's folder.
_ENTRY = re.compile(
    r"""(
        (/usr(/local)?)?/(s?bin|games)/[^/]+
        | /usr(/local)?/include
        | /usr(/local)?/(share|libexec)/[^/]+
        | (/usr(/local)?)?/lib(32|64)?(/[^/]+-linux-[^/]+)?+/[^/]+
        | /usr/local/go
        | /etc/(terminfo|inputrc|magic(\.mime)?|mime\.types|fonts|services|protocols|perl|python3[\d.]*|ssl/certs)
    )(?=/|$)""",
    re.VERBOSE,
)
# Installed files and programs whose purpose is to describe the machine or the moment.
_DESCRIBES_MACHINE = re.compile(
    r".*/(os-release|localtime)|.*/lib/(modules|firmware)(/.*)?"
    r"|.*/s?bin/(date|df|dpkg.*|free|hostname|id|ip|lsb_release|lscpu|mount|nproc|ps|su|sudo|uname|uptime|who|whoami)"
)
_LINKED_INTO_USR = re.compile(r"^(?=/(s?bin|lib(32|64)?)(/|$))")


def within(path: str, folders: Iterable[str]) -> bool:
    return any(f"{path}/".startswith(folder.rstrip("/") + "/") for folder in folders)


def is_listed(path: str, reads: Iterable[str]) -> bool:
    """Whether `program.reads` allows the path. /bin and /lib count as the folders of /usr that they link to."""
    return within(_below_usr(path), map(_below_usr, reads))


def is_installed(path: str) -> bool:
    """Whether the path is of the kind that a package provides, and so is alike on every machine with that package."""
    return bool(_ENTRY.match(path)) and not _DESCRIBES_MACHINE.fullmatch(path)


def suggested_reads(paths: Iterable[str], listed: Sequence[str] = ()) -> tuple[str, ...]:
    """Returns `listed`, and then an entry for each path that it lacks.

    A path gets no entry if it is private, or belongs to this machine or this moment.
    """
    entries = list(listed)
    matches = (_ENTRY.match(path) for path in map(posixpath.normpath, paths) if _may_suggest(path))
    for entry in sorted({match[0] for match in matches if match}):
        if not is_listed(entry, entries):
            entries.append(entry)
    return tuple(entries)


def reads_line(entries: Sequence[str]) -> str:
    """The line of TOML that sets `reads` in a task's [program] table."""
    strings = (tomli_w.dumps({"path": entry}).removeprefix("path = ").rstrip() for entry in entries)
    return f"reads = [{', '.join(strings)}]"


def is_public(path: str) -> bool:
    """Whether every user of this machine may read the path, if it exists."""
    target = Path(os.path.realpath(path))
    return all(each.stat().st_mode & stat.S_IROTH for each in (target, *target.parents) if os.path.exists(each))


def _may_suggest(path: str) -> bool:
    return path.isprintable() and is_installed(path) and is_installed(os.path.realpath(path)) and is_public(path)


def _below_usr(path: str) -> str:
    return _LINKED_INTO_USR.sub("/usr", path)
