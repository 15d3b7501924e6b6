"""Checks that the machines of a cluster run the same software, as they exchange pickles."""

import platform
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

from distributed import Client

from fuzzgen.errors import InputError

Versions = Mapping[str, str | None]  # by name, in the form of Dask's own report; None if it is not installed

CHECKED = ("python", "distributed", "fuzzgen")


def local_versions() -> Versions:
    return {name: platform.python_version() if name == "python" else version(name) for name in CHECKED}


def check_cluster(client: Client) -> None:
    """Checks the scheduler and the workers that have joined it.

    It uses Dask's own report, which sends no code: another Python's bytecode can crash the process that runs it.
    """
    report: Any = client.get_versions(packages=["fuzzgen"])
    check_machine("the scheduler", report["scheduler"]["packages"])
    for address, worker in report["workers"].items():
        check_machine(f"the worker {address}", worker["packages"])


def check_machine(machine: str, versions: Versions) -> None:
    """Raises InputError unless `versions` match this machine's. Python may differ in its patch release."""
    for name, ours in local_versions().items():
        theirs = versions.get(name)
        wanted = f"{name}=={ours}"
        if name == "python":
            name = "Python"
            ours = _minor_release(ours)
            theirs = _minor_release(theirs)
            wanted = f"Python {ours}"
        if theirs != ours:
            has = f"{name} {theirs}" if theirs else f"no {name}"
            raise InputError(f"{machine} has {has}, and this machine has {ours}: restart it with {wanted}")


def _minor_release(python: str | None) -> str | None:
    return python and ".".join(python.split(".")[:2])
