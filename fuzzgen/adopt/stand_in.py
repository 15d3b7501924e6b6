"""Stands in for the program under an existing suite: runs the instrumented one, and notes all that it was given.

This file is only ever run in the sandbox, on Python 3.10 or later.

usage: python THIS_FILE SETTINGS ARGV0 [ARGUMENT...]
"""

import contextlib
import hashlib
import itertools
import json
import os
import re
import signal
import stat
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from typing import Any

MAX_BYTES = (16 << 20) + 1  # a case may hold one less, so what is cut here is refused later
MAX_NAMED, MAX_AROUND = 1_001, 100  # entries noted beforehand: of a folder that an argument names, and of the current
STRACE = ["strace", "-f", "--seccomp-bpf", "-qq", "-y", "-xx", "-s4096", "--signal=none", "--trace=%file,getdents64"]
_PATH = re.compile(r'(?:<([\\x0-9a-f]*)>, )?"([\\x0-9a-f]*)"')
_LISTS = re.compile(r"getdents64\(\d+<([\\x0-9a-f]*)>")
_WRITES = re.compile(r"O_WRONLY|O_RDWR|O_CREAT| (mkdir|rename|link|symlink|f?chmod|creat|mknod)\w*\(")


class Notes:
    def __init__(self, settings: dict[str, Any]) -> None:
        self.folder, self.areas = settings["records"], tuple(area + "/" for area in settings["areas"])
        self.name = f"{self.folder}/{time.time_ns()}-{os.getpid()}"

    def write(self, record: dict[str, Any]) -> None:
        with open(f"{self.name}.part", "w") as file:
            json.dump(record, file)
        os.replace(f"{self.name}.part", f"{self.name}.json")

    def store(self, data: bytes) -> str:
        name = hashlib.sha256(data).hexdigest()
        with contextlib.suppress(FileExistsError), open(f"{self.folder}/{name}", "xb") as file:
            file.write(data)
        return name

    def entries(self, paths: "Iterator[str] | list[str]") -> Iterator[tuple[str, list[Any]]]:
        """The kind, mode and content of each path that is the tests' own and not the system's."""
        for path in paths:
            with contextlib.suppress(OSError, ValueError):
                if not (path + "/").startswith(self.areas):
                    continue
                mode = os.lstat(path).st_mode
                if stat.S_ISLNK(mode):
                    yield path, ["symlink", 0o644, self.store(os.fsencode(os.readlink(path)))]
                elif stat.S_ISDIR(mode):
                    yield path, ["folder", stat.S_IMODE(mode), self.store(b"")]
                elif stat.S_ISREG(mode):
                    data = b""
                    with contextlib.suppress(PermissionError), open(path, "rb") as file:
                        data = file.read(MAX_BYTES)
                    yield path, ["file", stat.S_IMODE(mode), self.store(data)]


def below(top: str) -> Iterator[str]:
    yield top
    for folder, folders, files in os.walk(top):
        yield from (os.path.join(folder, name) for name in folders + files)


def at_risk(words: list[str], areas: tuple[str, ...]) -> Iterator[str]:
    """What the program may well change or remove, and so must be noted before it runs."""
    for part in {part for word in words for part in (word, word[2:], *re.split("[=:,@]", word)) if part}:
        if ((path := os.path.abspath(part)) + "/").startswith(areas):
            yield from itertools.islice(below(path), MAX_NAMED)
    if len(around := list(itertools.islice(below(os.getcwd()), MAX_AROUND + 1))) <= MAX_AROUND:
        yield from around


def read_trace(path: str) -> tuple[set[str], set[str]]:
    """The paths that the program looked at, with their folders, and those among them that it wrote."""

    def unhex(text: str) -> str:
        return os.fsdecode(bytes.fromhex(text.replace("\\x", "")))

    seen, written = set(), set()
    with open(path) as trace:
        for line in trace:
            paths = {os.path.abspath(os.path.join(unhex(base), unhex(name))) for base, name in _PATH.findall(line)}
            if "execve(" in line:
                continue
            if listed := _LISTS.search(line):
                with contextlib.suppress(OSError):
                    paths = {entry.path for entry in os.scandir(unhex(listed[1]))}
                seen.add(unhex(listed[1]) + "/")
            seen |= paths | {os.path.dirname(each) for each in paths} | {os.path.realpath(each) for each in paths}
            written |= paths if _WRITES.search(line) and " = -1 " not in line else set()
    os.unlink(path)
    return seen, written


def pass_on(descriptor: int, given: bytearray) -> None:
    with contextlib.suppress(OSError):
        while chunk := os.read(0, 1 << 16):
            given += chunk[: MAX_BYTES - len(given)]
            while chunk:
                chunk = chunk[os.write(descriptor, chunk) :]
    os.close(descriptor)


def run(command: list[str], env: dict[str, str]) -> tuple[int, bytes]:
    """The exit status, and what standard input held."""
    mode, given = os.fstat(0).st_mode, bytearray()
    if not (stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)):
        given += os.pread(0, MAX_BYTES, os.lseek(0, 0, os.SEEK_CUR)) if stat.S_ISREG(mode) else b""
        return subprocess.call(command, env=env, close_fds=False), bytes(given)
    theirs, ours = os.pipe()
    threading.Thread(target=pass_on, args=(ours, given), daemon=True).start()
    return subprocess.call(command, env=env, stdin=theirs, close_fds=False), bytes(given)


def main(settings_json: str, argv0: str, *args: str) -> None:
    notes = Notes(settings := json.loads(settings_json))
    with open("/proc/self/environ", "rb") as file:  # as it was before Python added to it
        env = dict(os.fsdecode(pair).partition("=")[::2] for pair in file.read().split(b"\0") if pair)
    own = {name: value for name, value in env.items() if settings["env"].get(name) != value}
    tty = [name for number, name in enumerate(("stdin", "stdout", "stderr")) if os.isatty(number)]
    record = {"argv0": argv0, "args": args, "env": own, "cwd": os.getcwd(), "home": env.get("HOME", ""), "tty": tty}
    notes.write(record)

    named = [*args, *(value for name, value in own.items() if name not in ("PWD", "OLDPWD", "_"))]
    before = dict(notes.entries(at_risk(named, notes.areas)))
    launcher = [*STRACE, "-o", f"{notes.name}.trace", "bash", "-pc", 'exec -a "$0" "$@"']
    status, given = run([*launcher, argv0, settings["program"], *args], env | settings["counting"])
    seen, written = read_trace(f"{notes.name}.trace")
    files = dict(notes.entries(sorted(path for path in seen - written if not path.endswith("/"))))
    files |= {path: entry for path, entry in before.items() if path in seen or os.path.dirname(path) + "/" in seen}
    notes.write({**record, "stdin": notes.store(given), "files": files})

    if status < 0:
        with contextlib.suppress(OSError):
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    os._exit(status)  # the thread that feeds it may still be reading


if __name__ == "__main__":
    main(*sys.argv[1:])
