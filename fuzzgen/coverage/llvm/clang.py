"""The clang toolchain for C and C++."""

import posixpath
import re
from collections.abc import Callable
from pathlib import Path

from fuzzgen.coverage.llvm.calibration import calibrate
from fuzzgen.coverage.llvm.reader import LlvmCoverageReader, build_environment, profile_pattern
from fuzzgen.coverage.llvm.sources import every_file
from fuzzgen.coverage.llvm.tools import find_tools
from fuzzgen.coverage.model import CoverageReader
from fuzzgen.coverage.shims import AUTO_INIT_FLAGS, clock_flags, compiler_shim, counter_flags
from fuzzgen.coverage.tool_runner import script_output
from fuzzgen.coverage.toolchain import BuildContext, InstrumentedBuild, Recipe
from fuzzgen.errors import InputError
from fuzzgen.sandbox import Mount, Sandbox

INSTRUMENT_FLAGS = (
    *("-fcoverage-mapping", "-O0", "-fno-lto"),
    *("-mllvm", "-runtime-counter-relocation"),  # lets the counters be mapped to their file
    "-Wno-unused-command-line-argument",  # -mllvm is unused when linking
    "-Wp,-U_FORTIFY_SOURCE",  # which needs the optimiser
)
PATH_REMAPPING_FLAGS = ("-ffile-prefix-map=*", "-fcoverage-prefix-map=*", "-f*-compilation-dir=*")
STRIP_FLAGS = ("-s", "-Wl,-s", "-Wl,--strip-all")
ADVICE = "compiles it with cc, clang, c++ or clang++ from PATH, not by an absolute path"

# Prints the path and version of `clang`, or else of the newest versioned one, and whether it has its profile runtime.
DESCRIBE_CLANG = """
clang=$(command -v clang || ls -v /usr/bin/clang-[0-9]* | tail -n 1)
runtime=$("$clang" -### -fprofile-instr-generate -x c /dev/null 2>&1 | grep -o '/[^"]*libclang_rt.profile[^"]*')
echo "$clang" "$(readlink -f "$clang")" "$("$clang" -dumpversion)" "$([ -f "$runtime" ] && echo whole || echo bare)"
"""


class Clang:
    mounts: tuple[Mount, ...] = ()
    supports_auto_init = True

    def __init__(self, sandbox: Sandbox) -> None:
        found = re.match(r"(\S+) (\S+) ((\d+)[\d.]*) (\w+)", script_output(sandbox, DESCRIBE_CLANG))
        if not found:
            raise InputError("clang is not installed: apt-get install clang libclang-rt-dev llvm")
        self._path, real_path, version, self._major, runtime = found.groups()
        if runtime != "whole":
            raise InputError(f"clang lacks its coverage runtime: apt-get install libclang-rt-{self._major}-dev")
        self.version = f"clang {version}"
        install = f"apt-get install llvm-{self._major}"
        self._tools = find_tools(sandbox, self._major, posixpath.dirname(real_path), (), install)

    def fetch(self, command: str, source: Path) -> None:
        return None

    def vendor(self, command: str, source: Path) -> None:
        return None

    def recipe(self, context: BuildContext) -> Recipe:
        """Returns a recipe whose shims also replace gcc and g++, which many Makefiles hard-code."""
        generate = f"-fprofile-instr-generate={profile_pattern(context.counters)}"  # if the environment names no file
        flags = (generate, *INSTRUMENT_FLAGS, *counter_flags(context.threaded)) if context.instrumented else ()
        without = PATH_REMAPPING_FLAGS + STRIP_FLAGS if context.instrumented else ()
        appended = [*flags, *(AUTO_INIT_FLAGS if context.filled else ()), *clock_flags(context.build_time)]
        c, cpp = (compiler_shim(self._path, [*mode, *appended], without) for mode in ((), ("--driver-mode=g++",)))
        shims = dict.fromkeys(("cc", "gcc", "clang", f"clang-{self._major}"), c)
        shims |= dict.fromkeys(("c++", "g++", "clang++", f"clang++-{self._major}"), cpp)
        return Recipe(shims, build_environment(context))

    def calibrate(self, build: InstrumentedBuild) -> None:
        calibrate(build, self._tools, every_file, ADVICE)

    def reader(self, build: InstrumentedBuild, say: Callable[[str], None]) -> CoverageReader:
        return LlvmCoverageReader(build, self._tools).warn_if_slow(say)
