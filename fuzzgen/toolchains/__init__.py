"""Toolchains: how to instrument a build, read its counters and report its coverage."""

from collections.abc import Callable

from fuzzgen.errors import InputError
from fuzzgen.sandbox import Sandbox
from fuzzgen.task import Task
from fuzzgen.toolchains.gcc import Gcc
from fuzzgen.toolchains.toolchain import Recipe, Site, Toolchain

__all__ = ["Recipe", "Site", "Toolchain", "find_toolchain"]

# By compiler for C and C++, and otherwise by language.
TOOLCHAINS: dict[str, Callable[[Sandbox], Toolchain]] = {
    "gcc": Gcc,
}


def find_toolchain(task: Task, sandbox: Sandbox) -> Toolchain:
    name = task.build.compiler if task.language in ("c", "cpp") else task.language
    if name not in TOOLCHAINS:
        raise InputError(f"this fuzzgen cannot measure a {name} build: it knows {', '.join(TOOLCHAINS)}")
    return TOOLCHAINS[name](sandbox)
