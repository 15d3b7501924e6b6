"""Sandboxes, and the workers that run programs inside them."""

import shutil
import subprocess
from collections.abc import Callable

from fuzzgen.errors import FuzzgenError, InputError
from fuzzgen.sandbox.bwrap import Bubblewrap
from fuzzgen.sandbox.client import Worker
from fuzzgen.sandbox.messages import Command, Counters, Finished, Replay, Run
from fuzzgen.sandbox.none import NoSandbox
from fuzzgen.sandbox.room import BUILD_LIMITS, SCRATCH, Mount, Room, Sandbox
from fuzzgen.task import BuildSettings

__all__ = [
    "BUILD_LIMITS",
    "SCRATCH",
    "Command",
    "Counters",
    "Finished",
    "Mount",
    "NoSandboxWorks",
    "Replay",
    "Room",
    "Run",
    "Sandbox",
    "Worker",
    "open_sandbox",
]

SANDBOXES: dict[str, Callable[[BuildSettings | None], Sandbox]] = {
    "bwrap": lambda _: Bubblewrap(),
    "none": lambda _: NoSandbox(),
}


class NoSandboxWorks(InputError):
    pass


def open_sandbox(choice: str = "auto", needs: BuildSettings | None = None) -> Sandbox:
    """The first sandbox that fits the choice and can start a worker. "auto" never means "none"."""
    if choice != "auto" and choice not in SANDBOXES:
        raise InputError(f"there is no sandbox {choice!r}: choose from auto, {', '.join(SANDBOXES)}")
    failures = []
    for name in [name for name in SANDBOXES if name != "none"] if choice == "auto" else [choice]:
        try:
            sandbox = SANDBOXES[name](needs)
            with Worker(sandbox, Room()) as worker:
                worker.run(Command(["true"]))
        except FuzzgenError as error:
            failures.append(f"  {name}: {error}")
            continue
        if needs and sandbox.uses_host:
            _require_on_host(needs.packages)
        return sandbox
    raise NoSandboxWorks(
        "no sandbox works here:\n" + "\n".join(failures) + "\nInstall bubblewrap, and allow unprivileged user "
        "namespaces (on Ubuntu: sysctl kernel.apparmor_restrict_unprivileged_userns=0). "
        "For a program that you trust with your files, pass --sandbox none."
    )


def _require_on_host(packages: tuple[str, ...]) -> None:
    if not packages or not shutil.which("dpkg-query"):
        return
    query = ["dpkg-query", "--show", "--showformat=${db:Status-Status} ${Package} ${Provides}\n"]
    rows = subprocess.run(query, capture_output=True, text=True, check=False).stdout.replace(",", " ").splitlines()
    installed = {word for row in rows if row.startswith("installed ") for word in row.split()[1:]}
    if missing := [package for package in packages if package.partition(":")[0] not in installed]:
        raise InputError(f"the build needs packages that are not installed: apt-get install {' '.join(missing)}")
