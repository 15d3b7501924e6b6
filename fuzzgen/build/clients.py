"""Runs git, cargo, apt and tar on the host, in such a way that none of them can wait for the user."""

import contextlib
import errno
import os
import shutil
import signal
import subprocess
from collections.abc import Mapping
from pathlib import Path

from fuzzgen.errors import FuzzgenError, InputError
from fuzzgen.harness import printable

INSTALL = {
    "git": "apt-get install git",
    "tar": "apt-get install tar",
    "cargo": "apt-get install cargo, or see rustup",
    "dpkg-source": "apt-get install dpkg-dev",
    "apt-get": "a debian source needs Debian or a system derived from it",
}
# In a git hook, these would make every command act on the user's own repository.
HOOK_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
# Credential helpers and ssh-agent still work.
NO_PROMPTS = {"GIT_TERMINAL_PROMPT": "0", "GIT_ASKPASS": "", "SSH_ASKPASS_REQUIRE": "never", "GCM_INTERACTIVE": "never"}
LOGIN_FAILURES = (b"terminal prompts disabled", b"Permission denied (", b"Host key verification failed")
LOGIN_ADVICE = (
    "fuzzgen never asks for a password or about a host's key. Check the address; for a private repository, set up "
    "a credential helper or ssh-agent and known_hosts, or clone it yourself and name that folder"
)


def require_tools(*tools: str) -> None:
    for tool in tools:
        if not shutil.which(tool):
            raise InputError(f"fetching this source needs {tool}, which is not installed: {INSTALL[tool]}")


def run_client(key: str, folder: Path, *argv: str, stdin: bytes = b"", env: Mapping[str, str] | None = None) -> bytes:
    """Returns a command's output. A failure raises FuzzgenError, which names the task file's `key`."""
    require_tools(argv[0])
    inherited = {name: value for name, value in os.environ.items() if name not in HOOK_VARIABLES}
    with subprocess.Popen(
        argv,
        cwd=folder,
        env={**inherited, **NO_PROMPTS, **(env or {})},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,  # which has no terminal for ssh to ask on
    ) as process:
        try:
            stdout, stderr = process.communicate(stdin)
        except BaseException:  # Ctrl-C does not reach another session
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            raise
    if not process.returncode:
        return stdout
    if os.strerror(errno.ENOSPC).encode() in stderr:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(folder))
    error_output = printable((stdout + stderr)[-2000:].strip(), keep="\n")
    advice = f"\n{LOGIN_ADVICE}" if any(failure in stderr for failure in LOGIN_FAILURES) else ""
    raise FuzzgenError(f"{key}: {argv[0]} could not get the source:\n{error_output}{advice}")
