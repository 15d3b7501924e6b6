"""Lets a runner that is root do part of its work as `nobody`, who cannot read, change or signal the runner."""

from __future__ import annotations

import ctypes
import json
import multiprocessing
import os
import tempfile
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

from . import WORKSPACE

NOBODY = 65534
PR_SET_DUMPABLE = 4
PR_SET_NO_NEW_PRIVS = 38
PROBE_SECONDS = 600


class NoResult(Exception):
    """The child process raised an error, was killed or ran out of time."""


def call_as_nobody(function: Callable[[], object], seconds: float) -> Any:
    """Calls `function` in a child process that runs as `nobody`, and returns its result, which must fit JSON.

    The whole harness belongs in the child, not only the program: a program cannot open another user's pipe as
    /dev/stdin, and root must not clean up folders in which a program may still be replacing files with symlinks.
    """
    context = multiprocessing.get_context("fork")
    reader, writer = context.Pipe(duplex=False)
    child = context.Process(target=_reply, args=(function, writer))
    child.start()
    writer.close()
    try:
        if not reader.poll(seconds):
            raise NoResult("the process that runs the program was stopped, or ran out of time")
        reply = json.loads(reader.recv_bytes())
    except (EOFError, OSError) as error:
        raise NoResult("the process that runs the program was killed") from error
    finally:
        child.kill()
        child.join()
        reader.close()
    if "error" in reply:
        raise NoResult(reply["error"])
    return reply["result"]


def _reply(function: Callable[[], object], writer: Connection) -> None:
    try:
        _become_nobody()
        reply = {"result": function()}
    except Exception as error:
        reply = {"error": f"{type(error).__name__}: {error}"}
    writer.send_bytes(json.dumps(reply).encode())


def _become_nobody() -> None:
    """Gives up root for good. Programs that are started later can neither regain it nor read this process's memory."""
    os.setgroups([])
    os.setgid(NOBODY)
    os.setuid(NOBODY)
    libc = ctypes.CDLL(None, use_errno=True)
    for option, value in ((PR_SET_NO_NEW_PRIVS, 1), (PR_SET_DUMPABLE, 0)):
        if libc.prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0))) != 0:
            raise OSError(ctypes.get_errno(), "prctl failed")


def obstacle(workspace: str, runner: str) -> str | None:
    """Says why the submission in `workspace` cannot be run as `nobody`. Returns None if it can.

    In ProgramBench's workspace, run.sh has made the files readable. They are not checked there, so that a submission
    cannot keep root by hiding one. `runner` is the runner's own folder.
    """
    if os.geteuid() != 0:
        return "the runner is not root"
    temporary = tempfile.gettempdir()

    def probe() -> str | None:
        if workspace == WORKSPACE:
            return None
        if not os.access(temporary, os.W_OK | os.X_OK):
            return f"the user nobody cannot write to {temporary}"
        closed = _first_closed(workspace, runner)
        return closed and f"the user nobody cannot use {closed}"

    try:
        reason: str | None = call_as_nobody(probe, PROBE_SECONDS)
    except NoResult as error:
        return f"the runner cannot become the user nobody ({error})"
    return reason


def _first_closed(root: str, skipped: str) -> str | None:
    """Returns a path at or below `root` that its owner can read or execute, and this process cannot."""
    pending = [root]
    while pending:
        path = pending.pop()
        if path == skipped or (path != root and os.path.islink(path)):
            continue
        if not os.access(path, os.R_OK):
            return path
        if os.stat(path).st_mode & 0o100 and not os.access(path, os.X_OK):
            return path
        if os.path.isdir(path):
            pending += [os.path.join(path, name) for name in os.listdir(path)]
    return None
