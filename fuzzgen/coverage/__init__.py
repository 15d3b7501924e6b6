"""Toolchains, which instrument a build, read its counters and report its coverage."""

from collections.abc import Callable
from contextlib import suppress

from fuzzgen.coverage.gcc import Gcc
from fuzzgen.coverage.go import Go, find_go
from fuzzgen.coverage.llvm import Clang, Rust
from fuzzgen.coverage.llvm.rust import find_rust
from fuzzgen.coverage.toolchain import SYSTEM_PATH, BuildContext, InstrumentedBuild, Recipe, Toolchain
from fuzzgen.errors import InputError
from fuzzgen.sandbox import Mount, Sandbox
from fuzzgen.task import Task

__all__ = [
    "SYSTEM_PATH",
    "BuildContext",
    "InstrumentedBuild",
    "Recipe",
    "Toolchain",
    "every_compiler",
    "find_toolchain",
]

# By compiler for C and C++, and otherwise by language.
TOOLCHAINS: dict[str, Callable[[Sandbox], Toolchain]] = {
    "gcc": Gcc,
    "clang": Clang,
    "rust": Rust,
    "go": Go,
}


def find_toolchain(task: Task, sandbox: Sandbox) -> Toolchain:
    return TOOLCHAINS[task.build.compiler if task.language in ("c", "cpp") else task.language](sandbox)


def offline_build_environment(sandbox: Sandbox) -> tuple[tuple[Mount, ...], dict[str, str]]:
    """Returns the mounts and variables for building offline in every language that has a compiler installed."""
    mounts: tuple[Mount, ...] = ()
    env = {"PATH": SYSTEM_PATH, "CARGO_NET_OFFLINE": "true", "GOPROXY": "off", "GOTOOLCHAIN": "local"}
    with suppress(InputError):
        mounts, folder = find_rust(sandbox)
        env["PATH"] = f"{folder}:{env['PATH']}"
    with suppress(InputError):
        go_mounts, root = find_go(sandbox)
        mounts = mounts + go_mounts
        env["PATH"] = f"{root}/bin:{env['PATH']}"
    return mounts, env
