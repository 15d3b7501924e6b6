"""Sandboxes, and the workers that run programs inside them."""

import os
import sys
from collections.abc import Callable

from fuzzgen.errors import FuzzgenError, InputError
from fuzzgen.sandbox.bwrap import Bubblewrap
from fuzzgen.sandbox.client import Worker
from fuzzgen.sandbox.messages import Command, CommandResult, Counters, ReplayRequest, Run
from fuzzgen.sandbox.none import NoSandbox
from fuzzgen.sandbox.packages import require_on_host
from fuzzgen.sandbox.spec import BUILD_LIMITS, SCRATCH, Mount, Sandbox, SandboxSpec, SystemRequirements

__all__ = [
    "BUILD_LIMITS",
    "SCRATCH",
    "Command",
    "CommandResult",
    "Counters",
    "Mount",
    "NoSandboxWorks",
    "ReplayRequest",
    "Run",
    "Sandbox",
    "SandboxSpec",
    "SystemRequirements",
    "Worker",
    "cores",
    "open_sandbox",
]

Say = Callable[[str], None]


def _docker(needs: SystemRequirements, say: Say) -> Sandbox:
    from fuzzgen.sandbox.docker import Docker  # its SDK is slow to import

    return Docker(needs, say)


SANDBOXES: dict[str, Callable[[SystemRequirements, Say], Sandbox]] = {
    "bwrap": lambda *_: Bubblewrap(),
    "docker": _docker,
    "none": lambda *_: NoSandbox(),
}
ADVICE = (
    "Install bubblewrap, and allow unprivileged user namespaces (on Ubuntu: sysctl "
    "kernel.apparmor_restrict_unprivileged_userns=0), or use Docker. A container must allow them too: see "
    "docs/sandbox.md.\nFor a program that you trust with your files, pass --sandbox none."
)


class NoSandboxWorks(InputError):
    pass


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _to_stderr(message: str) -> None:
    print(message, file=sys.stderr)


def open_sandbox(
    choice: str = "auto", needs: SystemRequirements | None = None, say: Say = _to_stderr, insist: bool = True
) -> Sandbox:
    """The first sandbox that fits the choice and can start a worker.

    "auto" means Docker for a task with an image, and otherwise bubblewrap before Docker. It never means "none".
    Unless told to `insist`, a host that lacks the packages will do.
    """
    if choice != "auto" and choice not in SANDBOXES:
        raise InputError(f"there is no sandbox {choice!r}: choose from auto, {', '.join(SANDBOXES)}")
    needs = needs or SystemRequirements()
    names = [choice] if choice != "auto" else ["docker"] if needs.image else ["bwrap", "docker"]
    failures = []
    for name in names:
        try:
            sandbox = SANDBOXES[name](needs, say)
            with Worker(sandbox, SandboxSpec()) as worker:
                worker.run(Command(["true"]))
        except FuzzgenError as error:
            failures.append(f"  {name}: {error}")
            continue
        if sandbox.uses_host:
            if needs.image:
                say(f"--sandbox {name} ignores build.image, and uses this machine's programs and libraries instead")
            require_on_host(needs.packages if insist else ())
        return sandbox
    if "bwrap" in names:
        failures.append(ADVICE)
    elif needs.image:
        failures.append("To do without build.image, pass --sandbox bwrap.")
    raise NoSandboxWorks("\n".join(["no sandbox works here:", *failures]))
