"""Sandboxes, and the workers that run programs inside them."""

import sys
from collections.abc import Callable

from fuzzgen.cpus import cores
from fuzzgen.errors import FuzzgenError, InputError
from fuzzgen.sandbox.bwrap import Bubblewrap
from fuzzgen.sandbox.client import Worker
from fuzzgen.sandbox.messages import (
    Alteration,
    Command,
    CommandResult,
    CounterRegion,
    Counters,
    Fact,
    ForkedRun,
    ForkRequest,
    ForkSetup,
    ReplayRequest,
    Run,
    SparseCounts,
)
from fuzzgen.sandbox.none import NoSandbox
from fuzzgen.sandbox.packages import require_on_host
from fuzzgen.sandbox.spec import BUILD_LIMITS, SCRATCH, Mount, Sandbox, SandboxSpec, SystemRequirements

__all__ = [
    "BUILD_LIMITS",
    "SCRATCH",
    "Alteration",
    "Command",
    "CommandResult",
    "CounterRegion",
    "Counters",
    "Fact",
    "ForkRequest",
    "ForkSetup",
    "ForkedRun",
    "Mount",
    "NoSandboxAvailable",
    "ReplayRequest",
    "Run",
    "Sandbox",
    "SandboxSpec",
    "SparseCounts",
    "SystemRequirements",
    "Worker",
    "cores",
    "open_sandbox",
]

Logger = Callable[[str], None]


def _docker(requirements: SystemRequirements, say: Logger) -> Sandbox:
    from fuzzgen.sandbox.docker import Docker  # its SDK is slow to import

    return Docker(requirements, say)


SANDBOXES: dict[str, Callable[[SystemRequirements, Logger], Sandbox]] = {
    "bwrap": lambda *_: Bubblewrap(),
    "docker": _docker,
    "none": lambda *_: NoSandbox(),
}
INSTALL_ADVICE = (
    "Install bubblewrap, and allow unprivileged user namespaces (on Ubuntu: sysctl "
    "kernel.apparmor_restrict_unprivileged_userns=0), or use Docker. A container must allow them too: see "
    "docs/sandbox.md.\nFor a program that you trust with your files, pass --sandbox none."
)


class NoSandboxAvailable(InputError):
    pass


def _to_stderr(message: str) -> None:
    print(message, file=sys.stderr)


def open_sandbox(
    choice: str = "auto",
    requirements: SystemRequirements | None = None,
    say: Logger = _to_stderr,
    require_packages: bool = True,
) -> Sandbox:
    """Returns the first sandbox that matches `choice` and can start a worker.

    "auto" means Docker for a task with an image, and otherwise bubblewrap before Docker. It never means "none". With
    `require_packages`, it is an error if the sandbox uses the host and the host lacks the required packages.
    """
    if choice != "auto" and choice not in SANDBOXES:
        raise InputError(f"there is no sandbox {choice!r}: choose from auto, {', '.join(SANDBOXES)}")
    requirements = requirements or SystemRequirements()
    automatic = ["docker"] if requirements.image else ["bwrap", "docker"]
    names = automatic if choice == "auto" else [choice]
    failures = []
    for name in names:
        try:
            sandbox = SANDBOXES[name](requirements, say)
            with Worker(sandbox, SandboxSpec()) as worker:
                worker.run(Command(["true"]))
        except FuzzgenError as error:
            failures.append(f"  {name}: {error}")
            continue
        if sandbox.uses_host:
            if requirements.image:
                say(f"--sandbox {name} ignores build.image, and uses this machine's programs and libraries instead")
            require_on_host(requirements.packages if require_packages else ())
        return sandbox
    if "bwrap" in names:
        failures.append(INSTALL_ADVICE)
    elif requirements.image:
        failures.append("To do without build.image, pass --sandbox bwrap.")
    raise NoSandboxAvailable("\n".join(["no sandbox works here:", *failures]))
