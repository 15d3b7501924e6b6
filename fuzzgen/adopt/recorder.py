"""Replaces the program under an existing suite: runs the instrumented binary, and records all its inputs.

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

MAX_BYTES = (16 << 20) + 1  # one more than a case may hold, so truncated data is refused later
# How many entries are saved before the run: of a folder that an argument names, and of the current folder.
MAX_ARGUMENT_ENTRIES = 1_001
MAX_CWD_ENTRIES = 100
STRACE = ["strace", "-f", "--seccomp-bpf", "-qq", "-y", "-xx", "--signal=none", "--status=!detached"]
FILE_CALLS = ["-s4096", "--trace=%file,getdents64"]
FILE_AND_SOCKET_CALLS = ["-s1048576", "--trace=%file,getdents64,%network,read,readv,write,writev"]
ENDS_WITH_PARENT = ["setpriv", "--pdeathsig=KILL"]  # or a server that a test kills would keep its port
PASSED_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_SOCKET = "<" + "".join(f"\\x{byte:02x}" for byte in b"socket:")
_MOVES_DATA = re.compile(r"\d+ +(read|write|send|recv)(v|to|from|msg)?\(")
_PATH = re.compile(r'(?:<([\\x0-9a-f]*)>, )?"([\\x0-9a-f]*)"')
_LISTS = re.compile(r"getdents64\(\d+<([\\x0-9a-f]*)>")
_WRITES = re.compile(r"O_WRONLY|O_RDWR|O_CREAT| (mkdir|rename|link|symlink|f?chmod|creat|mknod)\w*\(")


class Recorder:
    def __init__(self, settings: dict[str, Any]) -> None:
        self.folder = settings["records"]
        self.test_folders = tuple(area + "/" for area in settings["test_folders"])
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
        """Yields the kind, mode and content hash of each path that belongs to the tests and not to the system."""
        for path in paths:
            with contextlib.suppress(OSError, ValueError):
                if not (path + "/").startswith(self.test_folders):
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


def walk(top: str) -> Iterator[str]:
    yield top
    for folder, folders, files in os.walk(top):
        yield from (os.path.join(folder, name) for name in folders + files)


def paths_at_risk(words: list[str], test_folders: tuple[str, ...]) -> Iterator[str]:
    """Yields the paths that the program is likely to change or remove, which must be saved before it runs."""
    for part in {part for word in words for part in (word, word[2:], *re.split("[=:,@]", word)) if part}:
        path = os.path.abspath(part)
        if (path + "/").startswith(test_folders):
            yield from itertools.islice(walk(path), MAX_ARGUMENT_ENTRIES)
    cwd_entries = list(itertools.islice(walk(os.getcwd()), MAX_CWD_ENTRIES + 1))
    if len(cwd_entries) <= MAX_CWD_ENTRIES:
        yield from cwd_entries


def read_trace(path: str) -> tuple[set[str], set[str]]:
    """Returns the paths that the program accessed, with their folders, and those of them that it wrote."""

    def unhex(text: str) -> str:
        return os.fsdecode(bytes.fromhex(text.replace("\\x", "")))

    seen = set()
    written = set()
    with open(path) as trace:
        for line in itertools.filterfalse(_MOVES_DATA.match, trace):
            paths = {os.path.abspath(os.path.join(unhex(base), unhex(name))) for base, name in _PATH.findall(line)}
            if "execve(" in line:
                continue
            if listed := _LISTS.search(line):
                with contextlib.suppress(OSError):
                    paths = {entry.path for entry in os.scandir(unhex(listed[1]))}
                seen.add(unhex(listed[1]) + "/")
            seen |= paths | {os.path.dirname(each) for each in paths} | {os.path.realpath(each) for each in paths}
            if _WRITES.search(line) and " = -1 " not in line:
                written |= paths
    return seen, written


def keep_only_sockets(path: str) -> None:
    """The other lines hold all that the program read and wrote, and would fill the disk."""
    with open(path) as trace, open(f"{path}.part", "w") as kept:
        kept.writelines(line for line in trace if _SOCKET in line and kept.tell() < 4 * MAX_BYTES)
    os.replace(f"{path}.part", path)


def tee_stdin(descriptor: int, captured: bytearray) -> None:
    """Copies standard input to `descriptor`, and keeps a copy in `captured`."""
    with contextlib.suppress(OSError):
        while chunk := os.read(0, 1 << 16):
            captured += chunk[: MAX_BYTES - len(captured)]
            while chunk:
                chunk = chunk[os.write(descriptor, chunk) :]
    os.close(descriptor)


def run(command: list[str], env: dict[str, str]) -> tuple[int, bytes]:
    """Runs the command. Returns its exit status, and the contents of standard input."""
    mode = os.fstat(0).st_mode
    captured = bytearray()
    if not (stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)):
        captured += os.pread(0, MAX_BYTES, os.lseek(0, 0, os.SEEK_CUR)) if stat.S_ISREG(mode) else b""
        return subprocess.call(command, env=env, close_fds=False), bytes(captured)
    read_end, write_end = os.pipe()
    threading.Thread(target=tee_stdin, args=(write_end, captured), daemon=True).start()
    return subprocess.call(command, env=env, stdin=read_end, close_fds=False), bytes(captured)


def main(settings_json: str, argv0: str, *args: str) -> None:
    settings = json.loads(settings_json)
    recorder = Recorder(settings)
    with open("/proc/self/environ", "rb") as file:  # as it was before Python added to it
        env = dict(os.fsdecode(pair).partition("=")[::2] for pair in file.read().split(b"\0") if pair)
    test_env = {name: value for name, value in env.items() if settings["env"].get(name) != value}
    tty = [name for number, name in enumerate(("stdin", "stdout", "stderr")) if os.isatty(number)]
    record: dict[str, Any] = {
        "signals": [],
        "argv0": argv0,
        "args": args,
        "env": test_env,
        "cwd": os.getcwd(),
        "home": env.get("HOME", ""),
        "tty": tty,
    }
    trace = f"{recorder.name}.trace"
    named = [*args, *(value for name, value in test_env.items() if name not in ("PWD", "OLDPWD", "_"))]
    before = dict(recorder.entries(paths_at_risk(named, recorder.test_folders)))
    recorder.write({**record, "files": before})  # all that is left if a test kills the recorder

    def pass_on(number: int, _: object) -> None:
        """The trace starts with the program's process id."""
        record["signals"].append(signal.Signals(number).name.removeprefix("SIG"))
        with contextlib.suppress(OSError, IndexError), open(trace) as file:
            os.kill(int(file.readline().split()[0]), number)
            return
        os._exit(128 + number)  # the program has not started yet

    for number in PASSED_SIGNALS:
        signal.signal(number, pass_on)
    calls = FILE_AND_SOCKET_CALLS if settings["network"] else FILE_CALLS
    launcher = [*ENDS_WITH_PARENT, *STRACE, *calls, "-o", trace, *ENDS_WITH_PARENT, "bash", "-pc", 'exec -a "$0" "$@"']
    status, captured = run([*launcher, argv0, settings["program"], *args], env | settings["coverage_env"])
    seen, written = read_trace(trace)
    keep_only_sockets(trace)
    files = dict(recorder.entries(sorted(path for path in seen - written if not path.endswith("/"))))
    files |= {path: entry for path, entry in before.items() if path in seen or os.path.dirname(path) + "/" in seen}
    recorder.write({**record, "stdin": recorder.store(captured), "files": files})

    if status < 0:
        with contextlib.suppress(OSError):
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    os._exit(status)  # the thread that feeds it may still be reading


if __name__ == "__main__":
    main(*sys.argv[1:])
