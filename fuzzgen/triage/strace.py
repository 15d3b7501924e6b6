"""Reads what `strace -f -y -xx` wrote. Every string is in hex there, so no file name can pass for syntax."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from fuzzgen.case import WORKING_FOLDER, resolve_symlinks
from fuzzgen.harness import to_name

_CALL = re.compile(r"^(\d+) +(\w+)\((.*)\) += (\S+)(?: (E[A-Z0-9]+))?", re.MULTILINE)
_HEX = r"(?:\\x[0-9a-f]{2})*"
_OPERAND = re.compile(rf'(?:<({_HEX})>(?:\(deleted\))?, )?"({_HEX})"|<({_HEX})>')

_TWO_PATHS = {"rename", "renameat", "renameat2", "link", "linkat"}
_SYMLINKS = {"symlink", "symlinkat"}
_NO_PATHS = {
    "getcwd",
    "uname",
    "send",
    "recv",
    "sendmsg",
    "sendmmsg",
    "recvmsg",
    "recvfrom",
    "setsockopt",
    "getsockopt",
    "sethostname",
}
_BY_DESCRIPTOR = {"mmap", "fchdir", "fchmod", "fchown", "fsetxattr", "getdents64"}


@dataclass(frozen=True)
class PathOperand:
    written: str  # as the program gave it; empty for an open file
    path: str  # absolute, past any of the case's own symlinks


@dataclass(frozen=True)
class Syscall:
    pid: int
    name: str
    arguments: str
    result: str
    error: str | None
    operands: tuple[PathOperand, ...]


def unhex(hexadecimal: str) -> str:
    return to_name(bytes.fromhex(hexadecimal.replace("\\x", "")))


def read_trace(trace: bytes, program: set[str], work: str, links: Mapping[str, str]) -> Iterator[Syscall]:
    """Yields the calls of every step, without those of the shell that starts it. `program` has the binary's paths."""
    lines = _CALL.findall(trace.decode("ascii", "replace"))
    links = dict(links)
    folders: dict[str, str] = {}  # the working folder of each process
    last_folder = work
    launcher = next((arguments.partition(",")[0] for _, _, arguments, _, _ in lines), "")
    launching: set[str] = set()  # the shells that have yet to start the program
    pids = {result for _, name, _, result, _ in lines if name.startswith(("clone", "fork", "vfork"))}
    for pid, name, arguments, result, error in lines:
        if name == "execve" and pid not in pids and pid not in folders and arguments.startswith(launcher):
            launching.add(pid)
            last_folder = work
        if pid in launching and name != "execve":
            continue
        folder = folders.setdefault(pid, last_folder)
        links[to_name(WORKING_FOLDER)] = folder
        raw_operands = [] if name in _NO_PATHS else _OPERAND.findall(arguments)
        if name in _BY_DESCRIPTOR:
            raw_operands = [("", "", file) for file in re.findall(rf"<({_HEX})>", arguments)[:1]]
        chosen = raw_operands[-1:] if name in _SYMLINKS else raw_operands[: 2 if name in _TWO_PATHS else 1]
        if name in ("connect", "bind", "sendto"):
            chosen = [("", path, "") for path in re.findall(rf'sun_path="({_HEX})"', arguments)]
        operands = tuple(_resolve(raw, folder, links) for raw in chosen)
        if pid in launching:
            launching -= {pid} if operands and operands[0].written in program else set()
            continue
        if not error and operands:
            if name in ("chdir", "fchdir"):
                folders[pid] = last_folder = operands[0].path
            elif name in _SYMLINKS:
                links[operands[0].path] = unhex(raw_operands[0][1])
            elif name in _TWO_PATHS and len(operands) == 2:
                links |= _moved(links, _resolve(chosen[0], folder, {}).path, operands[1].path)
        yield Syscall(int(pid), name, arguments, result, error or None, operands)


def _resolve(raw: tuple[str, str, str], folder: str, links: Mapping[str, str]) -> PathOperand:
    base, written, file = map(unhex, raw)
    path = posixpath.join(file or base or folder, written)
    return PathOperand(
        written, resolve_symlinks(path, links) if path.startswith("/") else ""
    )  # a pipe or a socket has no path


def _moved(links: Mapping[str, str], old: str, new: str) -> dict[str, str]:
    return {new + link[len(old) :]: operand for link, operand in links.items() if f"{link}/".startswith(f"{old}/")}
