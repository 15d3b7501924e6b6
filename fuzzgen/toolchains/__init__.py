"""Toolchains: how to instrument a build, read its counters and report its coverage."""

from collections.abc import Callable

from fuzzgen.sandbox import Sandbox
from fuzzgen.task import Task
from fuzzgen.toolchains.gcc import Gcc
from fuzzgen.toolchains.go import Go
from fuzzgen.toolchains.llvm import Clang, Rust
from fuzzgen.toolchains.toolchain import SYSTEM_PATH, Occasion, Recipe, Site, Toolchain

__all__ = ["SYSTEM_PATH", "Occasion", "Recipe", "Site", "Toolchain", "find_toolchain"]

# By compiler for C and C++, and otherwise by language.
TOOLCHAINS: dict[str, Callable[[Sandbox], Toolchain]] = {
    "gcc": Gcc,
    "clang": Clang,
    "rust": Rust,
    "go": Go,
}


def find_toolchain(task: Task, sandbox: Sandbox) -> Toolchain:
    return TOOLCHAINS[task.build.compiler if task.language in ("c", "cpp") else task.language](sandbox)
